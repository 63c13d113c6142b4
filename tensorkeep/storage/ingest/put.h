// Small versions, made in one transaction with no upload.

#ifndef TENSORKEEP_STORAGE_INGEST_PUT_H_
#define TENSORKEEP_STORAGE_INGEST_PUT_H_

#include <span>
#include <vector>

#include "tensorkeep/base/turns.h"
#include "tensorkeep/storage/model/caller.h"
#include "tensorkeep/storage/store/store.h"
#include "tensorkeep/v1/upload.pb.h"

namespace tensorkeep {

// Implements the API's BatchPut: it makes all the versions or none. Loading
// them onto a device is left to the caller.
absl::StatusOr<std::vector<v1::PutResponse>> PutVersions(
    Store& store, std::span<const v1::PutRequest* const> requests,
    const Caller& caller = {});

struct StagedPut;

// Implements the API's Put. Small puts to one namespace that arrive together go
// in as one batch, though each succeeds or fails alone. Thread-safe.
class PutQueue {
 public:
  explicit PutQueue(Store& store) : store_(store) {}

  absl::StatusOr<v1::PutResponse> Put(const v1::PutRequest& request,
                                      const Caller& caller = {});

 private:
  struct Job {
    StagedPut& put;
    absl::Status status;
  };

  size_t RunSome(std::span<Job* const> jobs);

  Store& store_;
  Turns<Job> turns_{/*max_jobs=*/256};
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_INGEST_PUT_H_
