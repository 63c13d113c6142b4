// Serves methods over gRPC, with health and reflection.

#ifndef TENSORKEEP_SERVER_GRPC_FRONT_END_H_
#define TENSORKEEP_SERVER_GRPC_FRONT_END_H_

#include <memory>
#include <string>
#include <vector>

#include "tensorkeep/server/core/metrics.h"
#include "tensorkeep/server/core/options.h"
#include "tensorkeep/server/core/server_call.h"
#include "tensorkeep/server/grpc/credentials.h"
#include "tensorkeep/storage/catalog/damage_mark.h"

namespace tensorkeep {

// Polling threads move messages, and answer small gets from memory; handlers
// that may block run in their lanes. A call that would exceed a limit is
// refused with kOverloaded, and one whose peer stalls is cancelled.
class GrpcFrontEnd {
 public:
  // `routes`, `admission`, `damage` and `metrics` must outlive the result.
  // kIoError if it cannot listen.
  static absl::StatusOr<std::unique_ptr<GrpcFrontEnd>> Start(
      const TransportOptions& options,
      std::shared_ptr<grpc::ServerCredentials> credentials,
      const std::vector<Route>& routes, Admission& admission,
      const DamageMark& damage, Metrics& metrics);

  // Cancels what Drain has not ended, and waits for the handlers.
  virtual ~GrpcFrontEnd() = default;

  // The address, with the port that was chosen.
  virtual std::string address() const = 0;

  // Takes no more calls, and cancels those that outlast `timeout`. Returns once
  // all have ended.
  virtual void Drain(absl::Duration timeout) = 0;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_GRPC_FRONT_END_H_
