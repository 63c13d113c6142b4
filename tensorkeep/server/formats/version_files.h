// A version seen as files: those that were pushed, or an export.

#ifndef TENSORKEEP_SERVER_FORMATS_VERSION_FILES_H_
#define TENSORKEEP_SERVER_FORMATS_VERSION_FILES_H_

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/call_once.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/serializers/registry.h"
#include "tensorkeep/server/core/object_cache.h"
#include "tensorkeep/server/formats/stored_blobs.h"
#include "tensorkeep/storage/versions/version_reader.h"
#include "tensorkeep/v1/read.pb.h"

namespace tensorkeep {

// An encoded file is a recipe, so any range of any file can be read.
// Immutable and thread-safe.
class VersionFiles {
 public:
  // The input of an encoder. `specs` has an entry for each of `blobs`.
  struct Input {
    std::vector<Selected> blobs;
    std::vector<BlobSpec> specs;
  };

  struct File {
    v1::FileInfo info;
    const FileEntry* stored = nullptr;
    // These two are used if `stored` is null.
    Recipe recipe;
    std::shared_ptr<const Input> input;
  };

  // `files` must be sorted by path, and point into `indexed`.
  VersionFiles(std::shared_ptr<const ManifestIndex> indexed,
               std::vector<File> files, std::vector<std::string> notices)
      : indexed_(std::move(indexed)),
        files_(std::move(files)),
        notices_(std::move(notices)) {}

  const std::vector<File>& files() const { return files_; }

  // Notices of what was left out or not converted.
  const std::vector<std::string>& notices() const { return notices_; }

  // Fails with kFileNotFound.
  absl::StatusOr<const File*> Find(const std::string& path) const;

  // Stands for the bytes of one of files(), without reading them: files with
  // equal keys are equal. Equal files mostly have equal keys. It is only for
  // the view with no options.
  const Digest& KeyOf(const File& file) const;

  // `reader` must be of the same version. It and this must outlive the source.
  std::unique_ptr<Source> Open(const File& file, VersionReader& reader) const;

  const ManifestIndex& indexed() const { return *indexed_; }

 private:
  std::shared_ptr<const ManifestIndex> indexed_;
  std::vector<File> files_;
  std::vector<std::string> notices_;
  mutable absl::once_flag keys_once_;
  mutable std::vector<Digest> keys_;
};

// Works out the files that `view` asks for; see exporter.cc. Fails as Select
// and Registry::Encode do.
absl::StatusOr<std::shared_ptr<const VersionFiles>> BuildVersionFiles(
    VersionReader& reader, const Registry& registry, const v1::Export& view,
    const ReserveMemory& reserve);

// Caches recent views, since a client reads one in many calls. Thread-safe.
class VersionFilesCache {
 public:
  VersionFilesCache(const Registry& registry, DecodeMemory& memory)
      : registry_(registry), memory_(memory) {}

  absl::StatusOr<std::shared_ptr<const VersionFiles>> Get(
      VersionReader& reader, const v1::Export& view);

 private:
  const Registry& registry_;
  DecodeMemory& memory_;
  ObjectCache<std::pair<int64_t, Digest>, VersionFiles> views_{32 * kMiB};
};

v1::FileInfo InfoOf(const FileEntry& file);

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_FORMATS_VERSION_FILES_H_
