// A version seen as files: those that were pushed, or an export.

#ifndef TENSORKEEP_SERVER_FILE_VIEW_H_
#define TENSORKEEP_SERVER_FILE_VIEW_H_

#include <memory>
#include <string>
#include <vector>

#include "tensorkeep/serializers/registry.h"
#include "tensorkeep/server/selection.h"
#include "tensorkeep/storage/version_reader.h"
#include "tensorkeep/v1/read.pb.h"

namespace tensorkeep {

// Nothing is encoded ahead but headers, so any range of any file can be read.
// Not thread-safe. It outlives its sources, and the reader outlives it.
class FileView {
 public:
  struct File {
    v1::FileInfo info;
    const FileEntry* stored = nullptr;
    std::vector<EncodedFile::Part> parts;  // If it is not stored.
  };

  // As the API's Export. Fails as Select and Registry::Encode do.
  static absl::StatusOr<std::unique_ptr<FileView>> Create(
      VersionReader& reader, const Registry& registry, const v1::Export& view);

  // In order of path.
  const std::vector<File>& files() const { return files_; }

  // kFileNotFound.
  absl::StatusOr<const File*> Find(const std::string& path) const;

  std::unique_ptr<Source> Open(const File& file);

 private:
  explicit FileView(VersionReader& reader) : reader_(reader) {}

  void AddStored(const SetEntry* only, bool with_set_files);
  void AddEncoded(std::vector<EncodedFile> encoded, const std::string& format);

  VersionReader& reader_;
  std::vector<Selected> blobs_;
  std::vector<BlobSpec> specs_;
  std::vector<File> files_;
};

v1::FileInfo InfoOf(const FileEntry& file);

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_FILE_VIEW_H_
