// gRPC's side of a call: its stream, its headers and trailers, and its stall
// timeout.

#ifndef TENSORKEEP_SERVER_GRPC_GRPC_CALL_H_
#define TENSORKEEP_SERVER_GRPC_GRPC_CALL_H_

#include <atomic>
#include <memory>
#include <optional>

#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "grpcpp/alarm.h"
#include "grpcpp/server_context.h"
#include "grpcpp/support/async_stream.h"
#include "grpcpp/support/byte_buffer.h"
#include "tensorkeep/server/core/logging.h"
#include "tensorkeep/server/core/server_call.h"
#include "tensorkeep/server/grpc/awaitable.h"

namespace tensorkeep {

class GrpcCall;

// Every GrpcCall that exists, begun or not. Thread-safe. It must outlive them.
class GrpcCalls {
 public:
  // Cancels the calls that have waited longer than `timeout` for their peer.
  void CancelStalled(absl::Duration timeout);

  // Blocks until there are no calls.
  void AwaitNone();

 private:
  friend class GrpcCall;

  LogThrottle stalls_;
  absl::Mutex mutex_;
  absl::flat_hash_set<GrpcCall*> calls_ ABSL_GUARDED_BY(mutex_);
};

// It exists from when the server asks gRPC for a call, and one coroutine uses
// it at a time.
class GrpcCall final : private Completion {
  // Starts an operation that depends on the peer, and so may stall.
  template <typename Start>
  GrpcOp<Start> OnPeer(Start start) {
    waiting_since_ = absl::GetCurrentTimeNanos();
    return GrpcOp<Start>(start);
  }

 public:
  using Stream =
      grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

  static std::shared_ptr<GrpcCall> Create(GrpcCalls& all, Admission& admission,
                                          const Route& route);

  GrpcCall(GrpcCalls& all, Admission& admission, const Route& route);
  GrpcCall(const GrpcCall&) = delete;
  GrpcCall& operator=(const GrpcCall&) = delete;
  ~GrpcCall();

  ServerCall& core() { return core_; }
  grpc::ServerContext& context() { return context_; }
  Stream& stream() { return stream_; }

  // The message that was read last, or is to be sent next.
  grpc::ByteBuffer& buffer() { return buffer_; }

  // Call exactly one of these two. Begin fails as ServerCall::Begin does.
  absl::Status Begin();
  void NeverBegan() { until_done_.reset(); }

  // Fails once the caller has gone, in the lanes from Lane::kCommit on.
  absl::Status CheckCancelled() const;

  // Await these three. Each resumes on a polling thread, with false if the
  // stream has ended. A successful Finish sends buffer() as the response,
  // unless the method streams its responses.
  auto Read() {
    return OnPeer([this](void* tag) { stream_.Read(&buffer_, tag); });
  }
  auto Write() {
    return OnPeer([this](void* tag) { stream_.Write(buffer_, tag); });
  }
  auto Finish(const absl::Status& status) {
    return OnPeer([this, &status](void* tag) { StartFinish(status, tag); });
  }

  // Await this to resume on a polling thread after `time`, or as soon as the
  // call is woken or cancelled. Then call EndSleep.
  auto Sleep(grpc::CompletionQueue* queue, absl::Duration time) {
    return GrpcOp(
        [this, queue, time](void* tag) { SetAlarm(queue, time, tag); });
  }
  void EndSleep();

  // Await this to resume on a thread of the call's lane, which may block.
  SwitchTo ToLane() {
    waiting_since_ = 0;
    return SwitchTo(core_.permit().pool());
  }

 private:
  friend class GrpcCalls;

  void StartFinish(const absl::Status& status, void* tag);
  void SetAlarm(grpc::CompletionQueue* queue, absl::Duration time, void* tag);
  void Wake();
  void Complete(bool ok) override;

  GrpcCalls& all_;
  grpc::ServerContext context_;
  ServerCall core_;
  Stream stream_{&context_};
  grpc::ByteBuffer buffer_;
  std::atomic<int64_t> waiting_since_ = 0;  // 0 unless it waits for the peer.
  std::atomic<bool> done_ = false;
  std::shared_ptr<GrpcCall> until_done_;  // Keeps this alive for Complete.

  absl::Mutex sleep_mutex_;
  std::optional<grpc::Alarm> alarm_ ABSL_GUARDED_BY(sleep_mutex_);
  bool woken_ ABSL_GUARDED_BY(sleep_mutex_) = false;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_GRPC_GRPC_CALL_H_
