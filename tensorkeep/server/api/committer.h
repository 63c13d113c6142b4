// Commits uploads in the background, so that clients can poll for the result.

#ifndef TENSORKEEP_SERVER_API_COMMITTER_H_
#define TENSORKEEP_SERVER_API_COMMITTER_H_

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "tensorkeep/base/executor.h"
#include "tensorkeep/server/api/file_hash_keeper.h"
#include "tensorkeep/server/formats/decoder.h"
#include "tensorkeep/server/memory/residency.h"

namespace tensorkeep {

// Thread-safe. Callers for the same upload share one run, which continues if
// they leave. The destructor cancels the runs, and leaves their uploads open.
class Committer {
 public:
  Committer(Store& store, const Registry& registry, Decoder& decoder,
            DecodeMemory& memory, Residency& residency, FileHashKeeper& hashes)
      : store_(store),
        registry_(registry),
        decoder_(decoder),
        memory_(memory),
        residency_(residency),
        hashes_(hashes) {}
  ~Committer() { stopping_ = true; }

  // Implements the API's CommitUpload.
  absl::StatusOr<v1::CommitUploadResponse> Commit(
      const v1::CommitUploadRequest& request, const CancelCheck& cancel_check);

  // An upload that was made from the files of the model's newest version.
  struct Amendment {
    uint64_t parent = 0;  // That version's number; 0 if there was none.
    Leniency leniency;
  };
  // Commits on the caller's thread. kTagConflict if `parent` is no longer the
  // newest.
  absl::StatusOr<v1::CommitUploadResponse> Amend(
      const std::string& upload_id, Amendment amendment,
      const CancelCheck& cancel_check) {
    return Execute(upload_id, &amendment, cancel_check);
  }

 private:
  struct Run {
    absl::Notification done;
    absl::StatusOr<v1::CommitUploadResponse> result;
    absl::Time ended;
    uint64_t progress = 0;  // The upload's, when the run was requested.
  };

  absl::StatusOr<std::shared_ptr<Run>> Join(const std::string& upload_id,
                                            uint64_t progress);
  void Forget(const std::string& upload_id, const Run& run);
  absl::StatusOr<v1::CommitUploadResponse> Execute(
      const std::string& upload_id, Amendment* amendment,
      const CancelCheck& cancel_check);
  absl::StatusOr<v1::CommitUploadResponse> DecodeAndCommit(
      const UploadRow& upload, Amendment* amendment,
      std::optional<HashesByPath>& hashes, const CancelCheck& cancel_check);

  Store& store_;
  const Registry& registry_;
  Decoder& decoder_;
  DecodeMemory& memory_;
  Residency& residency_;
  FileHashKeeper& hashes_;
  std::atomic<bool> stopping_ = false;
  absl::Mutex mutex_;
  absl::flat_hash_map<std::string, std::shared_ptr<Run>> runs_
      ABSL_GUARDED_BY(mutex_);
  Executor pool_{8};
};

// Follows every put and commit: audits and evicts the versions that keep_last
// has `deleted`, and places the new one on a device if `options` ask for that.
// The write has succeeded, so a failure to place it only adds to `notices`.
void AfterWrite(Residency& residency, const v1::WriteOptions& options,
                const v1::Version& version,
                const google::protobuf::RepeatedField<uint64_t>& deleted,
                const CancelCheck& cancel_check,
                google::protobuf::RepeatedPtrField<std::string>& notices);

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_API_COMMITTER_H_
