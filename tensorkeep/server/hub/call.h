// One request to the Hub's API, as its handler sees it.

#ifndef TENSORKEEP_SERVER_HUB_CALL_H_
#define TENSORKEEP_SERVER_HUB_CALL_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tensorkeep/base/error.h"
#include "tensorkeep/server/api/api.h"
#include "tensorkeep/server/auth/rules.h"
#include "tensorkeep/server/core/server_call.h"
#include "tensorkeep/server/http/exchange.h"
#include "tensorkeep/server/hub/wire/json_fields.h"

namespace tensorkeep::hub {

// What handlers work with. Each of these must outlive them.
struct Services {
  const Backends& backends;
  const Methods& api;  // Behind the guard.
  const Gate& gate;
};

struct Answer {
  static Answer Of(const Json& json, http::Headers headers = {});

  int status = 200;
  http::Headers headers;
  std::string body;

  // The content security policy. With this one, whatever a stored file holds,
  // no browser will run it or show it as a page.
  std::string_view policy = "default-src 'none'; sandbox";

  // In place of `body`: its size and, unless the request is HEAD, what gives
  // its next bytes.
  std::optional<uint64_t> streamed_size;
  std::function<absl::StatusOr<std::vector<Bytes>>()> next;
};

// The answer that the Hub's clients turn into the right exception. For them,
// kVersionNotFound is a missing repo and kTagNotFound a missing revision.
Answer AnswerFor(const absl::Status& failure);

// Not thread-safe.
class Call {
 public:
  Call(const Services& services, http::Exchange& exchange, ServerCall& core)
      : services_(services), exchange_(exchange), core_(core) {}

  const http::Request& request() const { return exchange_.request(); }
  const Gate& gate() const { return services_.gate; }

  template <typename T>
  T& backend() const {
    return std::get<T&>(services_.backends);
  }

  // Fails once the caller has gone. Any thread may call it.
  const CancelCheck& cancel_check() const {
    return core_.context().cancel_check;
  }

  // Runs a method of the API as this caller, with its rule and its audit.
  template <typename Response>
  absl::StatusOr<Response> Run(const char* method,
                               const google::protobuf::Message& message) const {
    Response response;
    TK_RETURN_IF_ERROR(Run(method, message, response));
    return response;
  }
  absl::Status Run(const char* method, const google::protobuf::Message& message,
                   google::protobuf::Message& response) const;
  ProducerOr Open(const char* method,
                  const google::protobuf::Message& message) const;

  // kPermissionDenied unless `token` has `right` on `model`.
  absl::Status Require(Right right) const;

  // As Exchange::ReadSome, for a handler that streams its request.
  absl::StatusOr<std::string_view> ReadSome();

  // What the path names, as far as its pattern has them.
  std::string model;
  std::string revision = "main";
  std::optional<size_t> revision_segment;
  std::vector<std::string> arguments;
  std::string rest;

  std::shared_ptr<const Token> token;
  std::string body;  // Unless the handler streams it.

 private:
  const Services& services_;
  http::Exchange& exchange_;
  ServerCall& core_;
};

}  // namespace tensorkeep::hub

#endif  // TENSORKEEP_SERVER_HUB_CALL_H_
