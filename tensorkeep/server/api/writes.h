// The handlers that bring data in: puts, and uploads up to their commit.

#ifndef TENSORKEEP_SERVER_API_WRITES_H_
#define TENSORKEEP_SERVER_API_WRITES_H_

#include <memory>
#include <span>

#include "tensorkeep/server/core/method.h"
#include "tensorkeep/server/formats/decoder.h"
#include "tensorkeep/server/memory/residency.h"
#include "tensorkeep/server/memory/trays.h"
#include "tensorkeep/storage/ingest/put.h"
#include "tensorkeep/v1/upload.pb.h"

namespace tensorkeep {

// Implements the API's methods. Thread-safe. It must outlive its consumers.
class Writes {
 public:
  Writes(Store& store, Decoder& decoder, DecodeMemory& memory,
         Residency& residency, Trays& trays)
      : store_(store),
        decoder_(decoder),
        memory_(memory),
        residency_(residency),
        trays_(trays) {}

  absl::StatusOr<v1::PutResponse> Put(const v1::PutRequest& request,
                                      const Caller& caller);
  absl::StatusOr<v1::BatchPutResponse> BatchPut(
      const v1::BatchPutRequest& request, const Caller& caller);

  absl::StatusOr<v1::BeginUploadResponse> BeginUpload(
      const v1::BeginUploadRequest& request, const Caller& caller);
  std::unique_ptr<Consumer> ExtendUpload();
  absl::StatusOr<v1::PlanFilesResponse> PlanFiles(
      const v1::PlanFilesRequest& request);
  std::unique_ptr<Consumer> Write();

 private:
  absl::Status CheckPut(const v1::PutRequest& request);
  void AfterPut(const v1::PutRequest& request, v1::PutResponse& response);

  Store& store_;
  Decoder& decoder_;
  DecodeMemory& memory_;
  Residency& residency_;
  Trays& trays_;
  PutQueue puts_{store_};
};

// Stores in `id` the upload that a stream's first message names. Later messages
// may repeat it. kInvalidRequest if it is missing or changes.
absl::Status KeepUploadId(const std::string& given, std::string& id);

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_API_WRITES_H_
