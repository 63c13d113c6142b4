// The channels from one client to its server.

#ifndef TENSORKEEP_CLIENT_CONNECTION_H_
#define TENSORKEEP_CLIENT_CONNECTION_H_

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "tensorkeep/client/options.h"

namespace grpc {
class Channel;
}  // namespace grpc

namespace tensorkeep::client {

// Each lane is its own TCP connection. Small calls take this one, so that they
// never queue behind bulk; lanes 1 to options().streams carry that.
inline constexpr int kControlLane = 0;

// Thread-safe.
class Connection {
 public:
  Connection(std::string address, const ClientOptions& options);

  const std::string& address() const { return address_; }
  bool is_loopback() const;
  const ClientOptions& options() const { return options_; }

  // Made on first use.
  std::shared_ptr<grpc::Channel> ChannelOf(int lane);

  // Makes the lane start afresh, unless it has left `channel` already.
  void Discard(int lane, const grpc::Channel& channel);

  // Whether the server has ever answered.
  bool reached() const { return reached_; }
  void MarkReached() { reached_ = true; }

  // Sleeps, but lets gRPC use the thread: it connects only while one is lent.
  static void Idle(absl::Duration duration);

 private:
  const std::string address_;
  const ClientOptions options_;
  std::atomic<bool> reached_ = false;

  absl::Mutex mutex_;
  std::vector<std::shared_ptr<grpc::Channel>> channels_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensorkeep::client

#endif  // TENSORKEEP_CLIENT_CONNECTION_H_
