#include "tensorkeep/server/hub/call.h"

#include <utility>

#include "tensorkeep/server/auth/guard.h"

namespace tensorkeep::hub {
namespace {

constexpr size_t kMaxErrorHeaderBytes = 1024;

int HttpStatusOf(const absl::Status& failure) {
  switch (ReasonOf(failure)) {
    case Reason::kInvalidSlice:
      return 416;
    case Reason::kTagConflict:
      return 412;
    case Reason::kLimitExceeded:
    case Reason::kQuotaExceeded:
      return 413;
    case Reason::kOverloaded:
      return 429;  // A download retries no other.
    case Reason::kDiskFull:
      return 507;
    default:
      break;
  }
  switch (failure.code()) {
    case absl::StatusCode::kUnauthenticated:
      return 401;
    case absl::StatusCode::kPermissionDenied:
      return 403;
    case absl::StatusCode::kNotFound:
      return 404;
    case absl::StatusCode::kDeadlineExceeded:
      return 408;
    case absl::StatusCode::kUnavailable:
      return 503;
    case absl::StatusCode::kDataLoss:
    case absl::StatusCode::kInternal:
    case absl::StatusCode::kUnknown:
      return 500;
    default:
      return 400;
  }
}

const char* ErrorCodeOf(Reason reason) {
  switch (reason) {
    case Reason::kVersionNotFound:
      return "RepoNotFound";
    case Reason::kTagNotFound:
      return "RevisionNotFound";
    case Reason::kFileNotFound:
    case Reason::kSetNotFound:
    case Reason::kBlobNotFound:
      return "EntryNotFound";
    default:
      return nullptr;
  }
}

}  // namespace

Answer Answer::Of(const Json& json, http::Headers headers) {
  headers.emplace_back("Content-Type", "application/json");
  return {.headers = std::move(headers),
          .body = json.dump(-1, ' ', false, Json::error_handler_t::replace)};
}

Answer AnswerFor(const absl::Status& failure) {
  const std::string message = MessageOf(failure);
  Answer answer = Answer::Of({{"error", message}});
  answer.status = HttpStatusOf(failure);
  // With any other words, clients take a refused token for a missing repo.
  answer.headers.emplace_back(
      "X-Error-Message", answer.status == 401
                             ? "Invalid credentials in Authorization header"
                             : message.substr(0, kMaxErrorHeaderBytes));
  if (const char* code = ErrorCodeOf(ReasonOf(failure)))
    answer.headers.emplace_back("X-Error-Code", code);
  if (answer.status == 401)
    answer.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (answer.status == 429) answer.headers.emplace_back("Retry-After", "1");
  return answer;
}

absl::Status Call::Run(const char* method,
                       const google::protobuf::Message& message,
                       google::protobuf::Message& response) const {
  return std::get<Method::Unary>(services_.api.at(method).handler)(
      message, response, core_.context());
}

ProducerOr Call::Open(const char* method,
                      const google::protobuf::Message& message) const {
  return std::get<Method::Produce>(services_.api.at(method).handler)(
      message, core_.context());
}

absl::Status Call::Require(Right right) const {
  absl::Status status = Access(backend<Store>(), *token).OnRef(right, model);
  if (!status.ok()) LogRefusal(status);
  return status;
}

absl::StatusOr<std::string_view> Call::ReadSome() {
  TK_ASSIGN_OR_RETURN(const std::string_view some, exchange_.ReadSome());
  core_.route().metrics->Received(some.size());
  return some;
}

}  // namespace tensorkeep::hub
