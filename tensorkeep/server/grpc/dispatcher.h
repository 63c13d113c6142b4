// The service as gRPC sees it. Each call runs as a coroutine that moves
// messages between gRPC and a ServerCall.

#ifndef TENSORKEEP_SERVER_GRPC_DISPATCHER_H_
#define TENSORKEEP_SERVER_GRPC_DISPATCHER_H_

#include <deque>
#include <string>
#include <vector>

#include "grpcpp/completion_queue.h"
#include "grpcpp/impl/service_type.h"
#include "tensorkeep/server/grpc/grpc_call.h"
#include "tensorkeep/server/grpc/health.h"

namespace tensorkeep {

// Messages arrive and leave as raw buffers, so that their data is not copied.
// It must outlive the gRPC server, and its arguments must outlive it.
class Dispatcher final : public grpc::Service {
 public:
  Dispatcher(const std::vector<Route>& routes, Admission& admission,
             GrpcCalls& calls, const DamageMark& damage, Metrics& metrics);

  // Accepts calls on `queue` until the server shuts down. Call it once the
  // server is built.
  void Start(grpc::ServerCompletionQueue& queue);

  // Tells health probes that the server is going away.
  void StopServing() { stopped_ = true; }

 private:
  void Register(std::string path, const Route& route);

  // Waits for one call of routes_[index], admits it, and starts serving it.
  Detached Accept(int index, grpc::ServerCompletionQueue* queue);

  Admission& admission_;
  GrpcCalls& calls_;
  std::atomic<bool> stopped_ = false;
  const std::array<Route, 2> health_;
  std::deque<std::string> paths_;     // gRPC keeps pointers to these.
  std::vector<const Route*> routes_;  // In the order of registration.
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_GRPC_DISPATCHER_H_
