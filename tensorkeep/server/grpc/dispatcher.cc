#include "tensorkeep/server/grpc/dispatcher.h"

#include <memory>
#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/rpc/grpc/wire.h"

namespace tensorkeep {
namespace {

using google::protobuf::Message;

constexpr size_t kMaxRequestBytesAtOnce = kKiB;

size_t BytesOnTray(const auto& pieces) {
  size_t bytes = 0;
  for (const auto& piece : pieces) bytes += piece.header.tray_size();
  return bytes;
}

// Parses and frees the call's buffer.
absl::StatusOr<std::unique_ptr<Message>> TakeRequest(GrpcCall& call) {
  const Route& route = call.core().route();
  route.metrics->Received(call.buffer().Length());
  std::unique_ptr<Message> request(route.request_type->New());
  TK_RETURN_IF_ERROR(Parse(call.buffer(), *request));
  call.buffer().Clear();
  return request;
}

// Replaces the request in the call's buffer with the response.
absl::Status Respond(GrpcCall& call) {
  TK_ASSIGN_OR_RETURN(const auto request, TakeRequest(call));
  const std::unique_ptr<Message> response(
      call.core().route().response_type->New());
  TK_RETURN_IF_ERROR(call.core().RunUnary(*request, *response));
  call.buffer() = Serialize(*response);
  return call.core().AdmitResponse(call.buffer().Length());
}

// As Respond, but on the polling thread. Returns false, and leaves the request
// where it is, if the call needs its lane.
bool RespondAtOnce(GrpcCall& call) {
  const Route& route = call.core().route();
  const size_t request_bytes = call.buffer().Length();
  if (!route.method.at_once || request_bytes > kMaxRequestBytesAtOnce)
    return false;
  const std::unique_ptr<Message> request(route.request_type->New());
  const std::unique_ptr<Message> response(route.response_type->New());
  if (!Parse(call.buffer(), *request).ok() ||
      !call.core().RunAtOnce(*request, *response)) {
    return false;
  }
  route.metrics->Received(request_bytes);
  call.buffer() = Serialize(*response);
  return true;
}

// Puts the next response in the call's buffer. The first time, it opens
// `producer` from the request that is there.
absl::Status Produce(GrpcCall& call, std::unique_ptr<Producer>& producer,
                     Producer::Step& step) {
  if (producer == nullptr) {
    const size_t wire_bytes = call.buffer().Length();
    TK_ASSIGN_OR_RETURN(const auto request, TakeRequest(call));
    TK_ASSIGN_OR_RETURN(producer,
                        call.core().OpenProducer(*request, wire_bytes));
  }
  const Route& route = call.core().route();
  const std::unique_ptr<Message> head(route.response_type->New());
  std::vector<OutPiece> pieces;
  TK_ASSIGN_OR_RETURN(step, producer->Next(*head, pieces));
  call.buffer() = SerializePieces(*head, pieces);
  route.metrics->Sent(call.buffer().Length() + BytesOnTray(pieces));
  return absl::OkStatus();
}

// Gives the message in the call's buffer to `consumer`.
absl::Status Consume(GrpcCall& call, Consumer& consumer) {
  const Route& route = call.core().route();
  route.metrics->Received(call.buffer().Length());
  const std::unique_ptr<Message> head(route.request_type->New());
  TK_ASSIGN_OR_RETURN(const InMessage message,
                      InMessage::Parse(call.buffer(), *head));
  call.buffer().Clear();
  TK_RETURN_IF_ERROR(call.core().Feed(consumer, *head, message.pieces()));
  route.metrics->Received(BytesOnTray(message.pieces()));
  return absl::OkStatus();
}

Detached ServeUnary(std::shared_ptr<GrpcCall> call) {
  absl::Status status;
  if (RespondAtOnce(*call)) {
    status = call->core().AdmitResponse(call->buffer().Length());
  } else {
    co_await call->ToLane();
    status = Respond(*call);
  }
  co_await call->Finish(status);
}

Detached ServeProducer(std::shared_ptr<GrpcCall> call,
                       grpc::CompletionQueue* queue) {
  absl::Status status;
  std::unique_ptr<Producer> producer;
  for (auto step = Producer::Step::kMore;
       step != Producer::Step::kLast && status.ok();) {
    co_await call->ToLane();
    status = Produce(*call, producer, step);
    if (!status.ok()) break;
    if (step == Producer::Step::kIdle) {
      co_await call->Sleep(queue, producer->idle_time());
      call->EndSleep();
      status = call->CheckCancelled();
      continue;
    }
    const bool sent = co_await call->Write();
    if (!sent) status = Error(Reason::kCancelled, "the call was cancelled");
  }
  co_await call->Finish(status);
}

Detached ServeConsumer(std::shared_ptr<GrpcCall> call) {
  auto opened = call->core().OpenConsumer();
  absl::Status status = opened.status();
  if (status.ok()) {
    // Destroyed at the end of this block, in the lane, since that may block.
    const std::unique_ptr<Consumer> consumer = *std::move(opened);
    while (status.ok()) {
      const bool more = co_await call->Read();
      co_await call->ToLane();
      if (!more) break;
      status = Consume(*call, *consumer);
    }
    status.Update(consumer->Finish());
    const std::unique_ptr<Message> response(
        call->core().route().response_type->New());
    consumer->Answer(*response);
    call->buffer() = Serialize(*response);
  }
  co_await call->Finish(status);
}

}  // namespace

Dispatcher::Dispatcher(const std::vector<Route>& routes, Admission& admission,
                       GrpcCalls& calls, const DamageMark& damage,
                       Metrics& metrics)
    : admission_(admission),
      calls_(calls),
      health_(HealthRoutes(stopped_, damage, metrics)) {
  // Health goes first, since reflection lists the service of the last method.
  Register("/grpc.health.v1.Health/Check", health_[0]);
  Register("/grpc.health.v1.Health/Watch", health_[1]);
  for (const Route& route : routes) {
    Register(fmt::format("/{}/{}", kServiceName, route.name), route);
  }
}

void Dispatcher::Register(std::string path, const Route& route) {
  // Every method is registered as a stream, which is the same on the wire.
  // Otherwise gRPC would buffer a request before its caller is authenticated.
  AddMethod(new grpc::internal::RpcServiceMethod(
      paths_.emplace_back(std::move(path)).c_str(),
      grpc::internal::RpcMethod::BIDI_STREAMING, nullptr));
  MarkMethodRaw(static_cast<int>(routes_.size()));
  routes_.push_back(&route);
}

void Dispatcher::Start(grpc::ServerCompletionQueue& queue) {
  for (int i = 0; std::cmp_less(i, routes_.size()); ++i) Accept(i, &queue);
}

Detached Dispatcher::Accept(int index, grpc::ServerCompletionQueue* queue) {
  const Method& method = routes_[index]->method;
  std::shared_ptr<GrpcCall> call =
      GrpcCall::Create(calls_, admission_, *routes_[index]);
  const bool began = co_await GrpcOp([&](void* tag) {
    RequestAsyncBidiStreaming(index, &call->context(), &call->stream(), queue,
                              queue, tag);
  });
  if (!began) co_return call->NeverBegan();
  Accept(index, queue);  // For the next caller.

  absl::Status status = call->Begin();
  if (status.ok() && !method.is<Method::Consume>()) {
    co_await call->Read();
    if (!call->buffer().Valid()) {
      status =
          Error(Reason::kCancelled, "the call ended before its request came");
    }
  }
  if (status.ok()) status = call->core().Admit(call->buffer().Length());

  if (!status.ok()) {
    co_await call->Finish(status);
  } else if (method.is<Method::Unary>()) {
    ServeUnary(std::move(call));
  } else if (method.is<Method::Produce>()) {
    ServeProducer(std::move(call), queue);
  } else {
    ServeConsumer(std::move(call));
  }
}

}  // namespace tensorkeep
