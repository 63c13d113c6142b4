// Operations that are one unary call, or one for each page of a list.

#ifndef TENSORKEEP_CLIENT_NET_ASK_H_
#define TENSORKEEP_CLIENT_NET_ASK_H_

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/client/net/call.h"
#include "tensorkeep/client/net/connection.h"
#include "tensorkeep/client/net/messages.h"

namespace tensorkeep::client {

template <typename Response>
absl::StatusOr<Response> Ask(Connection& connection, const CallOptions& call,
                             std::string_view method, const Message& request,
                             Pace pace = Pace::kPrompt) {
  Operation operation(connection, call);
  Response response;
  TK_RETURN_IF_ERROR(Call(operation, method, request, response, pace));
  return response;
}

// The result that the whole answer stands for.
template <Listed T, typename Response>
absl::StatusOr<T> AskFor(Connection& connection, const CallOptions& call,
                         std::string_view method, const Message& request,
                         Pace pace = Pace::kPrompt) {
  TK_ASSIGN_OR_RETURN(const Response response,
                      Ask<Response>(connection, call, method, request, pace));
  return Plain<T>(response);
}

// The result in one field of the answer.
template <typename T, typename Response, typename Value>
absl::StatusOr<T> AskFor(Connection& connection, const CallOptions& call,
                         std::string_view method, const Message& request,
                         const Value& (Response::*field)() const,
                         Pace pace = Pace::kPrompt) {
  TK_ASSIGN_OR_RETURN(const Response response,
                      Ask<Response>(connection, call, method, request, pace));
  T result;
  ReadField((response.*field)(), result);
  return result;
}

// The results in one repeated field of every page.
template <typename T, typename Request, typename Response, typename Items>
absl::StatusOr<std::vector<T>> AllPages(
    Connection& connection, const CallOptions& call, std::string_view method,
    Request request, const Items& (Response::*items)() const) {
  Operation operation(connection, call);
  std::vector<T> all;
  do {
    Response page;
    TK_RETURN_IF_ERROR(Call(operation, method, request, page));
    ReadField((page.*items)(), all);
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return all;
}

}  // namespace tensorkeep::client

#endif  // TENSORKEEP_CLIENT_NET_ASK_H_
