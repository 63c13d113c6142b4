// Removes what a committed upload leaves: its parts and pieces, and its holds
// on chunks that its version does not have.

#ifndef TENSORKEEP_STORAGE_VERSIONS_UPLOAD_TIDIER_H_
#define TENSORKEEP_STORAGE_VERSIONS_UPLOAD_TIDIER_H_

#include <cstdint>
#include <string>
#include <string_view>
#include "absl/container/flat_hash_set.h"
#include "tensorkeep/base/cancel_check.h"
#include "tensorkeep/storage/model/manifest.h"
#include "tensorkeep/storage/store/store.h"

namespace tensorkeep {

// It works in short steps, so that a version of a million blobs holds up no
// other write. Any step may be repeated, by any server. Not thread-safe.
class UploadTidier {
 public:
  struct Progress {
    int64_t chunk = 0;  // The holds up to this id are dealt with.
    bool done = false;
  };

  // Without a manifest, it leaves the holds alone.
  UploadTidier(int64_t upload, const Manifest* manifest);

  const absl::flat_hash_set<Digest>& needed() const { return needed_; }

  // One is enough for all but a large upload.
  Progress Step(Transaction& txn, Progress from) const;
  // Takes the remaining steps, each in a transaction of its own.
  absl::Status Finish(Store& store, std::string_view space, Progress from,
                      const CancelCheck& cancel_check) const;

 private:
  int64_t upload_;
  bool releases_holds_;
  absl::flat_hash_set<Digest> needed_;
};

// Finishes for the servers that stopped before they could.
absl::Status TidyUploads(Store& store, const CancelCheck& cancel_check);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_VERSIONS_UPLOAD_TIDIER_H_
