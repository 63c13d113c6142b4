#include "tensorkeep/server/core/server_call.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/time/clock.h"
#include "tensorkeep/base/digest.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/v1/service.pb.h"

namespace tensorkeep {
namespace {

constexpr size_t kMaxRequestIdBytes = 64;
constexpr size_t kMaxProbeBytes = 4 * kKiB;

bool ShapeFits(const Method& method,
               const google::protobuf::MethodDescriptor& declared) {
  return method.is<Method::Consume>() == declared.client_streaming() &&
         method.is<Method::Produce>() == declared.server_streaming();
}

std::string RequestIdFor(std::string_view given) {
  if (!given.empty() && given.size() <= kMaxRequestIdBytes &&
      std::ranges::all_of(given, absl::ascii_isgraph)) {
    return std::string(given);
  }
  static std::atomic<uint64_t> next = Checksum(RandomBytes(8));
  return fmt::format("{:016x}", next++);
}

}  // namespace

absl::StatusOr<std::vector<Route>> MakeRoutes(const Methods& methods,
                                              Metrics& metrics) {
  namespace pb = google::protobuf;
  // service.proto defines no message, so nothing else would link it in.
  pb::internal::AssignDescriptors(
      &descriptor_table_tensorkeep_2fv1_2fservice_2eproto);
  const pb::ServiceDescriptor& service =
      *pb::DescriptorPool::generated_pool()->FindServiceByName(kServiceName);
  pb::MessageFactory& factory = *pb::MessageFactory::generated_factory();
  std::vector<Route> routes;
  for (int index = 0; index < service.method_count(); ++index) {
    const pb::MethodDescriptor& method = *service.method(index);
    const std::string name(method.name());
    const auto found = methods.find(name);
    if (found == methods.end() || !ShapeFits(found->second, method)) {
      return absl::InternalError("no handler with a rule of access fits " +
                                 std::string(method.full_name()));
    }
    routes.push_back(
        {name, found->second, factory.GetPrototype(method.input_type()),
         factory.GetPrototype(method.output_type()), metrics.ForMethod(name)});
  }
  return routes;
}

absl::Status ServerCall::Begin(Peer peer, std::string_view request_id,
                               CancelCheck cancel_check, WakeCall wake) {
  began_ = absl::Now();
  context_ = {std::move(peer), RequestIdFor(request_id),
              std::move(cancel_check), std::move(wake)};
  route_.metrics->Began();
  const auto& identify = route_.method.identify;
  return identify ? identify(context_) : absl::OkStatus();
}

absl::Status ServerCall::Admit(size_t request_bytes) {
  if (!route_.method.identify && request_bytes > kMaxProbeBytes) {
    return Error(Reason::kLimitExceeded,
                 "a call that needs no token may send at most {}",
                 FormatBytes(kMaxProbeBytes));
  }
  TK_RETURN_IF_ERROR(permit_.EnterLane());
  return route_.method.is<Method::Unary>()
             ? permit_.ReserveMessage(request_bytes)
             : absl::OkStatus();
}

absl::Status ServerCall::RunUnary(const Message& request, Message& response) {
  const LogFields fields = Fields();
  return std::get<Method::Unary>(route_.method.handler)(request, response,
                                                        context_);
}

bool ServerCall::RunAtOnce(const Message& request, Message& response) {
  return route_.method.at_once(request, response, context_).ok();
}

ProducerOr ServerCall::OpenProducer(const Message& request, size_t wire_bytes) {
  TK_RETURN_IF_ERROR(permit_.ReserveStreamRequest(request, wire_bytes));
  const LogFields fields = Fields();
  return std::get<Method::Produce>(route_.method.handler)(request, context_);
}

ConsumerOr ServerCall::OpenConsumer() {
  const LogFields fields = Fields();
  return std::get<Method::Consume>(route_.method.handler)(context_);
}

absl::Status ServerCall::Feed(Consumer& consumer, const Message& head,
                              std::span<const InPiece> pieces) const {
  const LogFields fields = Fields();
  return consumer.Take(head, pieces);
}

absl::Status ServerCall::AdmitResponse(size_t bytes) {
  // Only a read may be refused now: a write has happened, and must be reported.
  if (route_.method.lane == Lane::kRead) {
    TK_RETURN_IF_ERROR(permit_.ReserveMessage(bytes));
  }
  route_.metrics->Sent(bytes);
  return absl::OkStatus();
}

void ServerCall::End(const absl::Status& status) const {
  const absl::Duration elapsed = absl::Now() - began_;
  route_.metrics->Ended(status, elapsed);
  const Reason reason = ReasonOf(status);

  const bool server_fault = reason == Reason::kDamagedData ||
                            reason == Reason::kIoError ||
                            reason == Reason::kDiskFull;
  const LogLevel level = server_fault ? LogLevel::kError : LogLevel::kDebug;
  if (!ShouldLog(level)) return;
  const LogFields fields = Fields();
  Log(level, "ended after {}: {}", absl::FormatDuration(elapsed),
      status.ok() ? "OK" : MessageOf(status));
}

LogFields ServerCall::Fields() const {
  return {{"request_id", context_.request_id},
          {"method", route_.name},
          {"peer", context_.peer.address},
          {"certificate", context_.peer.certificate}};
}

}  // namespace tensorkeep
