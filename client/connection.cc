#include "tensorkeep/client/connection.h"

#include <grpcpp/channel.h>
#include <grpcpp/completion_queue.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/time/clock.h"

namespace tensorkeep::client {
namespace {

// The server allows a ping every 10 s.
constexpr int kKeepaliveMs = 20'000;
constexpr int kFirstReconnectMs = 100;
constexpr int kMaxReconnectMs = 1000;

ClientOptions WithinLimits(ClientOptions options) {
  options.streams = std::clamp(options.streams, 1, kMaxStreams);
  return options;
}

bool IsLoopback(std::string_view address) {
  address.remove_prefix(address.rfind('/') + 1);  // As in "dns:///host:port".
  const std::string_view host = address.substr(0, address.rfind(':'));
  return host == "localhost" || host == "[::1]" || host == "0.0.0.0" ||
         (host.starts_with("127.") &&
          host.find_first_not_of("0123456789.") == std::string_view::npos);
}

grpc::ChannelArguments ArgumentsFor(std::string_view address) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // gRPC's own retries could not resume, and would buffer what is sent.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepaliveMs);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, kFirstReconnectMs);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, kMaxReconnectMs);
  if (IsLoopback(address)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return arguments;
}

}  // namespace

Connection::Connection(std::string address, const ClientOptions& options)
    : address_(std::move(address)),
      options_(WithinLimits(options)),
      channels_(options_.streams + 1) {}

bool Connection::is_loopback() const { return IsLoopback(address_); }

std::shared_ptr<grpc::Channel> Connection::ChannelOf(int lane) {
  const absl::MutexLock lock(&mutex_);
  std::shared_ptr<grpc::Channel>& channel = channels_[lane];
  if (channel == nullptr) {
    channel = grpc::CreateCustomChannel(
        address_, grpc::InsecureChannelCredentials(), ArgumentsFor(address_));
  }
  return channel;
}

void Connection::Discard(int lane, const grpc::Channel& channel) {
  const absl::MutexLock lock(&mutex_);
  if (channels_[lane].get() == &channel) channels_[lane] = nullptr;
}

void Connection::Idle(absl::Duration duration) {
  grpc::CompletionQueue empty;
  void* tag = nullptr;
  bool ok = false;
  empty.AsyncNext(&tag, &ok, absl::ToChronoTime(absl::Now() + duration));
}

}  // namespace tensorkeep::client
