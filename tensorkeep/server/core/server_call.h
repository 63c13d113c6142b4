// One call of a method, whatever transport carries it: its caller's identity,
// its admission, its handler, its metrics and its log line. A front end only
// moves and encodes messages, and leaves all this to a ServerCall.

#ifndef TENSORKEEP_SERVER_CORE_SERVER_CALL_H_
#define TENSORKEEP_SERVER_CORE_SERVER_CALL_H_

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorkeep/server/core/admission.h"
#include "tensorkeep/server/core/logging.h"
#include "tensorkeep/server/core/method.h"
#include "tensorkeep/server/core/metrics.h"

namespace tensorkeep {

// A method with all that a front end needs to serve it.
struct Route {
  std::string name;
  Method method;
  // Prototypes: call New() on them.
  const google::protobuf::Message* request_type = nullptr;
  const google::protobuf::Message* response_type = nullptr;
  std::unique_ptr<MethodMetrics> metrics;
};

inline constexpr char kServiceName[] = "tensorkeep.v1.TensorkeepService";

// Returns a route for each method of the service. Fails if one has no handler
// of the right shape. `metrics` must outlive the routes.
absl::StatusOr<std::vector<Route>> MakeRoutes(const Methods& methods,
                                              Metrics& metrics);

// A front end calls Begin, Admit, the methods for the route's shape, and End.
// After a failure it skips to End. Not thread-safe, but it may move between
// threads. `admission` and `route` must outlive it.
class ServerCall {
 public:
  using Message = google::protobuf::Message;

  ServerCall(Admission& admission, const Route& route)
      : route_(route), permit_(admission, route.method.lane) {}

  const Route& route() const { return route_; }
  const Admission::Permit& permit() const { return permit_; }
  CallContext& context() { return context_; }
  const std::string& request_id() const { return context_.request_id; }

  // Authenticates the caller, before any of its request is read. A `request_id`
  // that is empty or unfit for the log is replaced.
  absl::Status Begin(
      Peer peer, std::string_view request_id, CancelCheck cancel_check,
      WakeCall wake = [] {});

  // Takes a slot in the lane, and memory for the request, or fails with
  // kOverloaded or kLimitExceeded. For a streamed request, pass 0.
  absl::Status Admit(size_t request_bytes);

  // These run the handler, which checks the caller's rights. All but
  // OpenConsumer may block, and so must run on permit().pool(), as must the
  // methods of a Producer or Consumer. Neither of those may outlive the call.
  absl::Status RunUnary(const Message& request, Message& response);
  ProducerOr OpenProducer(const Message& request, size_t wire_bytes);
  ConsumerOr OpenConsumer();
  absl::Status Feed(Consumer& consumer, const Message& head,
                    std::span<const InPiece> pieces) const;

  // Tries Method::at_once, and returns whether it has answered. If not, go on
  // to RunUnary. The route must have one. It does not block.
  bool RunAtOnce(const Message& request, Message& response);

  // Reserves memory for an encoded unary response, and counts it as sent.
  absl::Status AdmitResponse(size_t bytes);

  // Records the outcome in the metrics and the log.
  void End(const absl::Status& status) const;

  // The fields of each line that is logged for this call.
  LogFields Fields() const;

 private:
  const Route& route_;
  Admission::Permit permit_;
  CallContext context_;
  absl::Time began_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_CORE_SERVER_CALL_H_
