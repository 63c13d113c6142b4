#include "tensorkeep/server/grpc/grpc_call.h"

#include <string>
#include <utility>

#include "grpc/support/time.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/rpc/grpc/status.h"

namespace tensorkeep {
namespace {

std::string Header(const grpc::ServerContext& context, const char* name) {
  const auto found = context.client_metadata().find(name);
  if (found == context.client_metadata().end()) return "";
  return {found->second.data(), found->second.size()};
}

Peer PeerOf(const grpc::ServerContext& context) {
  Peer peer{.address = context.peer(),
            .authorization = Header(context, "authorization")};
  if (const auto auth = context.auth_context(); auth != nullptr) {
    if (const auto names = auth->GetPeerIdentity(); !names.empty()) {
      peer.certificate.assign(names.front().data(), names.front().size());
    }
  }
  return peer;
}

}  // namespace

void GrpcCalls::CancelStalled(absl::Duration timeout) {
  const int64_t limit = absl::ToUnixNanos(absl::Now() - timeout);
  const absl::MutexLock lock(&mutex_);
  for (GrpcCall* call : calls_) {
    const int64_t since = call->waiting_since_;
    if (since == 0 || since > limit) continue;
    const LogFields fields = call->core_.Fields();
    stalls_.Warn("the call stalled, and was cancelled");
    call->waiting_since_ = 0;
    call->context_.TryCancel();
  }
}

void GrpcCalls::AwaitNone() {
  const auto none = [this]() ABSL_NO_THREAD_SAFETY_ANALYSIS {
    return calls_.empty();
  };
  const absl::MutexLock lock(&mutex_, absl::Condition(&none));
}

std::shared_ptr<GrpcCall> GrpcCall::Create(GrpcCalls& all, Admission& admission,
                                           const Route& route) {
  auto call = std::make_shared<GrpcCall>(all, admission, route);
  // Being told of cancellation costs an event, so only long calls ask for it.
  if (route.method.lane >= Lane::kCommit) {
    call->until_done_ = call;
    call->context_.AsyncNotifyWhenDone(static_cast<Completion*>(call.get()));
  }
  return call;
}

GrpcCall::GrpcCall(GrpcCalls& all, Admission& admission, const Route& route)
    : all_(all), core_(admission, route) {
  const absl::MutexLock lock(&all_.mutex_);
  all_.calls_.insert(this);
}

GrpcCall::~GrpcCall() {
  const absl::MutexLock lock(&all_.mutex_);
  all_.calls_.erase(this);
}

absl::Status GrpcCall::Begin() {
  return core_.Begin(
      PeerOf(context_), Header(context_, kRequestIdKey),
      [this] { return CheckCancelled(); }, [this] { Wake(); });
}

absl::Status GrpcCall::CheckCancelled() const {
  return done_ ? Error(Reason::kCancelled, "the call was cancelled")
               : absl::OkStatus();
}

void GrpcCall::StartFinish(const absl::Status& status, void* tag) {
  core_.End(status);
  if (!status.ok()) {
    const Reason reason = ReasonOf(status);
    context_.AddTrailingMetadata(kRequestIdKey, core_.request_id());
    context_.AddTrailingMetadata(kReasonTrailer,
                                 std::string(ReasonName(reason)));
    if (reason == Reason::kOverloaded) {
      context_.AddTrailingMetadata(kRetryHintTrailer,
                                   std::to_string(absl::ToInt64Milliseconds(
                                       core_.permit().retry_after())));
    }
  } else if (!core_.route().method.is<Method::Produce>()) {
    return stream_.WriteAndFinish(buffer_, {}, grpc::Status::OK, tag);
  }
  stream_.Finish(ToGrpc(status), tag);
}

void GrpcCall::SetAlarm(grpc::CompletionQueue* queue, absl::Duration time,
                        void* tag) {
  const absl::MutexLock lock(&sleep_mutex_);
  // Rounded up, so that what the sleeper waits for has happened by then.
  const int64_t millis = woken_ ? 0 : absl::ToInt64Milliseconds(time) + 1;
  alarm_.emplace().Set(queue,
                       gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                                    gpr_time_from_millis(millis, GPR_TIMESPAN)),
                       tag);
}

void GrpcCall::EndSleep() {
  const absl::MutexLock lock(&sleep_mutex_);
  alarm_.reset();
  woken_ = false;
}

void GrpcCall::Wake() {
  const absl::MutexLock lock(&sleep_mutex_);
  // A cancelled alarm goes off at once.
  if (!std::exchange(woken_, true) && alarm_) alarm_->Cancel();
}

void GrpcCall::Complete(bool /*ok*/) {
  done_ = true;
  Wake();
  const std::shared_ptr<GrpcCall> last = std::move(until_done_);
}

}  // namespace tensorkeep
