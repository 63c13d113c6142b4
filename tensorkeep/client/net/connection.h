// The channels from one client to its server, or to the replicas of one.

#ifndef TENSORKEEP_CLIENT_NET_CONNECTION_H_
#define TENSORKEEP_CLIENT_NET_CONNECTION_H_

#include <atomic>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "tensorkeep/client/net/link_gauge.h"
#include "tensorkeep/client/net/replicas.h"
#include "tensorkeep/client/net/tray_pool.h"
#include "tensorkeep/client/options.h"

namespace grpc {
class Channel;
}  // namespace grpc

namespace tensorkeep::client {

class Secrets;

// Each lane is its own TCP connection. Small calls use the control lane, so
// that they never queue behind bulk data, which uses lanes 1 to
// options().streams.
inline constexpr int kControlLane = 0;

// Thread-safe.
class Connection {
 public:
  Connection(std::string address, const ClientOptions& options);
  ~Connection();

  const std::string& address() const { return address_; }
  bool is_loopback() const { return replicas_.all_local(); }
  const ClientOptions& options() const { return options_; }

  const Replicas& replicas() const { return replicas_; }
  bool uses_tls() const;

  // The token for a call that is about to be made, or empty. kInvalidRequest if
  // it is malformed, or would cross the network in the clear.
  absl::StatusOr<std::string> Token() const;

  // Made on first use, from the TLS files as they are then. kTlsFailure.
  absl::StatusOr<std::shared_ptr<grpc::Channel>> ChannelOf(int lane);

  // kTlsFailure if TLS is certainly why gRPC failed to connect with `message`,
  // else OK. It may take two seconds, unless `go_on` turns false.
  absl::Status BlameTls(std::string_view message,
                        absl::FunctionRef<bool()> go_on) const;

  // Moves the lane to a new channel on the next replica, unless another thread
  // has already replaced `channel`.
  void Discard(int lane, const grpc::Channel& channel);

  // Whether the server has ever answered.
  bool reached() const { return reached_; }
  void MarkReached() { reached_ = true; }

  LinkGauge& uplink() { return uplink_; }
  LinkGauge& downlink() { return downlink_; }
  TrayPool& trays() { return trays_; }

  // Sleeps inside gRPC's poller, since gRPC only connects while a thread polls.
  static void Idle(absl::Duration duration);

 private:
  const std::string address_;
  Replicas replicas_;  // It chooses only under the mutex.
  const ClientOptions options_;
  const std::unique_ptr<Secrets> secrets_;
  std::atomic<bool> reached_ = false;
  LinkGauge uplink_;
  LinkGauge downlink_;
  TrayPool trays_;

  absl::Mutex mutex_;
  std::vector<std::shared_ptr<grpc::Channel>> channels_ ABSL_GUARDED_BY(mutex_);
  std::vector<uint64_t> turns_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensorkeep::client

#endif  // TENSORKEEP_CLIENT_NET_CONNECTION_H_
