// HTTP/1.1 on one socket. Boost.Beast parses it.

#ifndef TENSORKEEP_SERVER_HTTP_CONNECTION_H_
#define TENSORKEEP_SERVER_HTTP_CONNECTION_H_

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/server/http/exchange.h"
#include "tensorkeep/server/http/socket.h"

namespace tensorkeep::http {

inline constexpr size_t kMaxHeadBytes = 32 * kKiB;

struct Timeouts {
  absl::Duration head;  // For a handshake, and for the whole head of a request.
  absl::Duration idle;  // Between requests.
  absl::Duration stall;  // For each step of a body.
};

// Gives requests to `handler` until the connection ends, and refuses malformed
// ones itself. It tells `set_busy` when a request begins and ends; that returns
// whether to go on.
void ServeRequests(Socket& socket, const Timeouts& timeouts,
                   const Handler& handler,
                   absl::FunctionRef<bool(bool busy)> set_busy);

}  // namespace tensorkeep::http

#endif  // TENSORKEEP_SERVER_HTTP_CONNECTION_H_
