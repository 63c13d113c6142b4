// Works out the hashes of whole files, once, and away from any call. The Hub's
// clients list and verify files by them.

#ifndef TENSORKEEP_SERVER_API_FILE_HASH_KEEPER_H_
#define TENSORKEEP_SERVER_API_FILE_HASH_KEEPER_H_

#include <atomic>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "tensorkeep/base/executor.h"
#include "tensorkeep/base/file_hashes.h"
#include "tensorkeep/server/formats/version_files.h"
#include "tensorkeep/server/memory/version_opener.h"
#include "tensorkeep/storage/ingest/version_builder.h"

namespace tensorkeep {

using HashesByPath = std::map<std::string, FileHashes>;

// Reads back those files of a loaded `builder` that were declared with a hash,
// and returns their hashes. kDamagedFile if one does not match.
absl::StatusOr<HashesByPath> CheckDeclaredHashes(
    Store& store, VersionBuilder& builder, const CancelCheck& cancel_check);

// The files are those of the view with no options. Thread-safe.
class FileHashKeeper {
 public:
  // Unless it is `eager`, it hashes a version only once Find has missed it.
  FileHashKeeper(Store& store, VersionOpener& opener, VersionFilesCache& views,
                 bool eager)
      : store_(store), opener_(opener), views_(views), eager_(eager) {}
  ~FileHashKeeper() { stopping_ = true; }

  // Tells it of a new version, and of the hashes that its commit has checked.
  void Committed(const v1::Version& version, const HashesByPath& known = {});

  // One result for each of `files`, which are `view`'s. It reads no file: what
  // is not known yet is hashed next.
  absl::StatusOr<std::vector<std::optional<FileHashes>>> Find(
      const VersionFiles& view,
      std::span<const VersionFiles::File* const> files);

 private:
  void Enqueue(std::string ref, bool urgent);
  void HashNext();
  // The files that `known` lacks are read only if `reads`.
  absl::Status SaveHashes(const std::string& ref, const HashesByPath& known,
                          bool reads);

  Store& store_;
  VersionOpener& opener_;
  VersionFilesCache& views_;
  const bool eager_;
  std::atomic<bool> stopping_ = false;
  absl::Mutex mutex_;
  std::deque<std::string> waiting_ ABSL_GUARDED_BY(mutex_);  // Refs.
  std::vector<std::string> running_ ABSL_GUARDED_BY(mutex_);
  // Two, so that one huge model does not hold up all others.
  Executor pool_{2};
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_API_FILE_HASH_KEEPER_H_
