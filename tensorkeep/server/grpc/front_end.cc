#include "tensorkeep/server/grpc/front_end.h"

#include <algorithm>
#include <climits>
#include <thread>
#include <utility>

#include "absl/synchronization/notification.h"
#include "grpc/grpc.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/grpcpp.h"
#include "grpcpp/resource_quota.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/server/core/listener.h"
#include "tensorkeep/server/core/logging.h"
#include "tensorkeep/server/grpc/dispatcher.h"

namespace tensorkeep {
namespace {

constexpr size_t kBufferBytesPerStream = 16 * kMiB;
constexpr size_t kLeastBufferBytes = 256 * kMiB;

// Beyond this many, a client queues its calls itself.
constexpr int kMaxCallsPerConnection = 2048;

// Time for the last answers to leave before their connections close.
constexpr absl::Duration kLinger = absl::Milliseconds(500);

int AsGrpcTime(absl::Duration time) {
  return static_cast<int>(
      std::clamp<int64_t>(absl::ToInt64Milliseconds(time), 1, INT_MAX));
}

void Tune(const TransportOptions& options, grpc::ServerBuilder& builder) {
  builder.AddChannelArgument(
      GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS,
      AsGrpcTime(std::clamp(options.stall_timeout, absl::Seconds(2),
                            absl::Seconds(10))));
  // Not a limit on age: gRPC would then close a connection as soon as its last
  // call's bytes were in the socket, and the reset would lose them.
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS,
                             AsGrpcTime(options.idle_timeout));
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS,
                             kMaxCallsPerConnection);
  // gRPC would decompress a message with no limit on its size.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);

  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(
      GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5'000);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);

  grpc::ResourceQuota quota;
  quota.Resize(
      std::max(options.max_streams * kBufferBytesPerStream, kLeastBufferBytes));
  quota.SetMaxThreads(64);  // For reflection, which is synchronous.
  builder.SetResourceQuota(quota);
}

class FrontEndImpl final : public GrpcFrontEnd {
 public:
  FrontEndImpl(TransportOptions options,
               std::shared_ptr<grpc::ServerCredentials> credentials,
               const std::vector<Route>& routes, Admission& admission,
               const DamageMark& damage, Metrics& metrics)
      : options_(std::move(options)),
        credentials_(std::move(credentials)),
        dispatcher_(routes, admission, calls_, damage, metrics) {}

  ~FrontEndImpl() override {
    Drain(absl::ZeroDuration());
    stopped_.Notify();
    if (queue_ != nullptr) queue_->Shutdown();
    for (std::thread& thread : threads_) thread.join();
  }

  absl::Status Listen() {
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    Tune(options_, builder);
    TK_ASSIGN_OR_RETURN(
        listener_,
        Listener::Bind({options_.listen,
                        static_cast<size_t>(options_.max_connections),
                        options_.stall_timeout}));
    address_ = listener_->address();
    acceptor_ = builder.experimental().AddExternalConnectionAcceptor(
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
        credentials_);
    builder.RegisterService(&dispatcher_);
    queue_ = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    const unsigned pollers =
        std::clamp(std::thread::hardware_concurrency() / 2, 1U, 16U);
    for (unsigned i = 0; i < pollers; ++i) {
      threads_.emplace_back([this] { Poll(); });
    }
    if (server_ == nullptr) return absl::InternalError("gRPC did not start");
    dispatcher_.Start(*queue_);
    listener_->Start([this](int listening, int socket) {
      Acceptor::NewConnectionParameters connection{.listener_fd = listening,
                                                   .fd = socket};
      acceptor_->HandleNewConnection(&connection);
    });
    threads_.emplace_back([this] {
      const absl::Duration period =
          std::min(options_.stall_timeout / 4, absl::Seconds(1));
      while (!stopped_.WaitForNotificationWithTimeout(period)) {
        calls_.CancelStalled(options_.stall_timeout);
      }
    });
    return absl::OkStatus();
  }

  std::string address() const override { return address_; }

  void Drain(absl::Duration timeout) override {
    if (server_ == nullptr) return;
    dispatcher_.StopServing();
    listener_.reset();
    // Shutdown also waits for idle clients to acknowledge its GOAWAY, which may
    // take many seconds. So they are cut off once our calls have ended.
    absl::Notification closed;
    const std::jthread closer([&] {
      calls_.AwaitNone();
      if (!closed.WaitForNotificationWithTimeout(kLinger)) {
        grpc_server_cancel_all_calls(server_->c_server());
      }
    });
    server_->Shutdown(absl::ToChronoTime(absl::Now() + timeout));
    closed.Notify();
  }

 private:
  using Acceptor = grpc::experimental::ExternalConnectionAcceptor;

  void Poll() {
    void* tag = nullptr;
    bool ok = false;
    while (queue_->Next(&tag, &ok)) static_cast<Completion*>(tag)->Complete(ok);
  }

  const TransportOptions options_;
  const std::shared_ptr<grpc::ServerCredentials> credentials_;
  GrpcCalls calls_;
  Dispatcher dispatcher_;
  std::string address_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<Acceptor> acceptor_;
  std::unique_ptr<Listener> listener_;
  absl::Notification stopped_;
  std::vector<std::thread> threads_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcFrontEnd>> GrpcFrontEnd::Start(
    const TransportOptions& options,
    std::shared_ptr<grpc::ServerCredentials> credentials,
    const std::vector<Route>& routes, Admission& admission,
    const DamageMark& damage, Metrics& metrics) {
  auto front_end = std::make_unique<FrontEndImpl>(
      options, std::move(credentials), routes, admission, damage, metrics);
  TK_RETURN_IF_ERROR(front_end->Listen());
  return front_end;
}

}  // namespace tensorkeep
