// A version seen as files: those that were pushed, or an export.

#ifndef TENSORKEEP_SERVER_FILE_VIEW_H_
#define TENSORKEEP_SERVER_FILE_VIEW_H_

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "tensorkeep/serializers/registry.h"
#include "tensorkeep/server/lru.h"
#include "tensorkeep/server/selection.h"
#include "tensorkeep/storage/version_reader.h"
#include "tensorkeep/v1/read.pb.h"

namespace tensorkeep {

// Nothing is encoded ahead but headers, so any range of any file can be read.
// Immutable and thread-safe.
class FileView : public std::enable_shared_from_this<FileView> {
 public:
  struct File {
    v1::FileInfo info;
    const FileEntry* stored = nullptr;
    std::vector<EncodedFile::Part> parts;  // If it is not stored.
  };

  // As the API's Export. Fails as Select and Registry::Encode do.
  static absl::StatusOr<std::shared_ptr<const FileView>> Create(
      std::shared_ptr<const Snapshot> version, const Registry& registry,
      const v1::Export& view);

  // In order of path.
  const std::vector<File>& files() const { return files_; }

  // kFileNotFound.
  absl::StatusOr<const File*> Find(const std::string& path) const;

  // `reader` is of the same version. It and the view outlive the source.
  std::unique_ptr<Source> Open(const File& file, VersionReader& reader) const;

  const Snapshot& snapshot() const { return *snapshot_; }

 private:
  explicit FileView(std::shared_ptr<const Snapshot> snapshot)
      : snapshot_(std::move(snapshot)) {}

  void AddStored(const SetEntry* only, bool with_set_files);
  void AddEncoded(std::vector<EncodedFile> encoded, const std::string& format);

  std::shared_ptr<const Snapshot> snapshot_;
  std::vector<Selected> blobs_;
  std::vector<BlobSpec> specs_;
  std::vector<File> files_;
};

// Keeps the latest views, since a client reads one in many calls. Thread-safe.
class FileViews {
 public:
  explicit FileViews(const Registry& registry) : registry_(registry) {}

  absl::StatusOr<std::shared_ptr<const FileView>> Get(
      const VersionReader& reader, const v1::Export& view);

 private:
  const Registry& registry_;
  absl::Mutex mutex_;
  Lru<std::pair<int64_t, Digest>, std::shared_ptr<const FileView>> views_
      ABSL_GUARDED_BY(mutex_);
};

v1::FileInfo InfoOf(const FileEntry& file);

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_FILE_VIEW_H_
