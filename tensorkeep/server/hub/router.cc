#include "tensorkeep/server/hub/router.h"

#include <algorithm>
#include <utility>

#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"
#include "tensorkeep/base/backoff.h"
#include "tensorkeep/server/auth/guard.h"
#include "tensorkeep/server/http/same_site.h"

namespace tensorkeep::hub {
namespace {

constexpr size_t kMaxSmallBodyBytes = kMiB;
// curl does not try again by itself, so a stream waits a little for its turn.
// The Hub's clients wait ten seconds for an answer.
constexpr absl::Duration kMaxWaitForTurn = absl::Seconds(5);
constexpr Backoff kTurnBackoff{absl::Milliseconds(10), absl::Milliseconds(200)};

// Takes one request from its admission to the end of its answer.
class Dispatch {
 public:
  Dispatch(const Services& services, const Endpoint& endpoint,
           http::Exchange& exchange, ServerCall& core)
      : endpoint_(endpoint),
        exchange_(exchange),
        core_(core),
        call_(services, exchange, core) {}

  AnswerOr Handle(Match match) {
    call_.revision_segment = match.revision_segment;
    if (match.revision_segment)
      call_.revision = exchange_.request().path[*match.revision_segment];
    call_.arguments = std::move(match.arguments);
    call_.rest = std::move(match.rest);
    TK_RETURN_IF_ERROR(Authorize(match.repo));
    TK_RETURN_IF_ERROR(Admit());
    // One that waits for its peer must not keep a thread of the lane.
    if (endpoint_.body == Body::kStreamed) return WithFields(endpoint_.handler);
    TK_ASSIGN_OR_RETURN(call_.body, exchange_.ReadAll(kMaxSmallBodyBytes));
    core_.route().metrics->Received(call_.body.size());
    AnswerOr answer;
    InLane([&] { answer = WithFields(endpoint_.handler); });
    if (answer.ok())
      TK_RETURN_IF_ERROR(core_.AdmitResponse(answer->body.size()));
    return answer;
  }

  // A failure before the first byte is answered as one. A later one can only
  // cut the answer short.
  absl::Status Send(Answer answer) {
    const bool streams = answer.next && exchange_.request().method != "HEAD";
    absl::StatusOr<std::vector<Bytes>> some = std::vector<Bytes>();
    if (streams) InLane([&] { some = answer.next(); });
    if (!some.ok()) return Refuse(some.status());

    AddCommonHeaders(answer);
    if (!answer.streamed_size)
      return exchange_.Respond(answer.status, answer.headers, answer.body);
    TK_RETURN_IF_ERROR(
        exchange_.Begin(answer.status, answer.headers, *answer.streamed_size));
    for (uint64_t sent = 0; streams;) {
      std::vector<std::string_view> views;
      uint64_t size = 0;
      for (const Bytes& bytes : *some)
        size += views.emplace_back(bytes.view()).size();
      TK_RETURN_IF_ERROR(exchange_.Write(views));
      core_.route().metrics->Sent(size);
      if (sent += size; sent == *answer.streamed_size) break;
      InLane([&] { some = answer.next(); });
      TK_RETURN_IF_ERROR(some.status());
    }
    return absl::OkStatus();
  }

  // Returns `failure`.
  absl::Status Refuse(const absl::Status& failure) {
    Answer answer = AnswerFor(failure);
    AddCommonHeaders(answer);
    exchange_.Respond(answer.status, answer.headers, answer.body).IgnoreError();
    return failure;
  }

 private:
  absl::Status Authorize(const std::string& repo) {
    if (endpoint_.needs == Needs::kNothing) return absl::OkStatus();
    auto token = call_.gate().Identify(exchange_.request().peer);
    if (!token.ok()) LogRefusal(token.status());
    TK_ASSIGN_OR_RETURN(call_.token, std::move(token));
    if (endpoint_.needs == Needs::kToken) return absl::OkStatus();
    TK_ASSIGN_OR_RETURN(call_.model, ParseModel(repo));
    return call_.Require(endpoint_.needs == Needs::kRead ? Right::kRead
                                                         : Right::kWrite);
  }

  absl::Status Admit() {
    if (endpoint_.lane != Lane::kStream) {
      return core_.Admit(
          std::min(exchange_.request().body_size.value_or(kMaxSmallBodyBytes),
                   kMaxSmallBodyBytes));
    }
    const Stopwatch waiting;
    for (size_t pauses = 0;; ++pauses) {
      absl::Status status = core_.Admit(0);
      if (status.ok() || waiting.elapsed() > kMaxWaitForTurn) return status;
      TK_RETURN_IF_ERROR(exchange_.CheckPeer());
      absl::SleepFor(kTurnBackoff.Pause(pauses));
    }
  }

  AnswerOr WithFields(AnswerOr (*handler)(Call&)) {
    const LogFields fields = {{"token", call_.token ? call_.token->name : ""}};
    return handler(call_);
  }

  // The lane's threads bound how much work, and how many buffers, there are.
  void InLane(absl::FunctionRef<void()> work) {
    absl::Notification done;
    core_.permit().pool().Run([&, fields = LogFields::Current()] {
      const LogFields caller(fields);
      work();
      done.Notify();
    });
    done.WaitForNotification();
  }

  void AddCommonHeaders(Answer& answer) const {
    http::Headers& headers = answer.headers;
    headers.insert(headers.end(),
                   {{"X-Request-Id", core_.request_id()},
                    {"Cache-Control", "private, no-cache"},
                    {"X-Content-Type-Options", "nosniff"},
                    {"Content-Security-Policy", std::string(answer.policy)},
                    {"Cross-Origin-Resource-Policy", "same-origin"}});
  }

  const Endpoint& endpoint_;
  http::Exchange& exchange_;
  ServerCall& core_;
  Call call_;
};

}  // namespace

Router::Router(Services services, std::vector<Endpoint> others,
               std::vector<std::string> hosts, Admission& admission,
               Metrics& metrics)
    : services_(services),
      endpoints_(std::move(others)),
      hosts_(std::move(hosts)),
      admission_(admission) {
  for (const Endpoint& endpoint : Endpoints()) endpoints_.push_back(endpoint);
  for (const Endpoint& endpoint : endpoints_) {
    // Dispatch identifies the caller, since it needs the token itself.
    Method method{.lane = endpoint.lane, .identify = [](const CallContext&) {
                    return absl::OkStatus();
                  }};
    routes_.push_back({.name = endpoint.name,
                       .method = std::move(method),
                       .metrics = metrics.ForMethod(endpoint.name)});
  }
}

void Router::Serve(http::Exchange& exchange) const {
  const http::Request& request = exchange.request();
  const Match match = FindEndpoint(endpoints_, request);
  ServerCall core(admission_, routes_[match.endpoint]);
  absl::Status status = core.Begin(request.peer, request.Header("x-request-id"),
                                   [&] { return exchange.CheckPeer(); });
  {
    const LogFields fields = core.Fields();
    Dispatch dispatch(services_, endpoints_[match.endpoint], exchange, core);
    status.Update(CheckSite(request));
    AnswerOr answer = status.ok() ? dispatch.Handle(match) : status;
    status = answer.ok() ? dispatch.Send(*std::move(answer))
                         : dispatch.Refuse(answer.status());
  }
  core.End(status);
}

absl::Status Router::CheckSite(const http::Request& request) const {
  absl::Status status = http::CheckSameOrigin(request);
  if (services_.gate.is_open())
    status.Update(http::CheckHostIsOurs(request, hosts_));
  if (!status.ok()) LogRefusal(status);
  return status;
}

}  // namespace tensorkeep::hub
