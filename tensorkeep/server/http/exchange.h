// One HTTP request and its answer, as a handler sees them.

#ifndef TENSORKEEP_SERVER_HTTP_EXCHANGE_H_
#define TENSORKEEP_SERVER_HTTP_EXCHANGE_H_

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorkeep/server/http/request.h"

namespace tensorkeep::http {

using Headers = std::vector<std::pair<std::string, std::string>>;

// A method fails with kDeadlineExceeded if the peer stalls, and with kCancelled
// if it has gone. The connection is closed unless the answer is sent whole. Not
// thread-safe.
class Exchange {
 public:
  virtual const Request& request() const = 0;

  // The next bytes of the body, which are valid until the next call. Empty at
  // its end. kInvalidRequest if it is malformed.
  virtual absl::StatusOr<std::string_view> ReadSome() = 0;

  // The rest of the body, all within one stall timeout. kLimitExceeded above
  // `max_bytes`.
  virtual absl::StatusOr<std::string> ReadAll(size_t max_bytes) = 0;

  // Begins the answer, whose body has `size` bytes. Any bytes in a header's
  // value but printable ASCII are escaped. Call it once.
  virtual absl::Status Begin(int status, const Headers& headers,
                             uint64_t size) = 0;

  // Sends the next bytes of that body. The answer to HEAD has none, so there it
  // does nothing.
  virtual absl::Status Write(std::span<const std::string_view> bytes) = 0;

  // Fails once the peer has gone. Any thread may call it, and it does not
  // block.
  virtual absl::Status CheckPeer() const = 0;

  // Sends a whole answer.
  absl::Status Respond(int status, const Headers& headers,
                       std::string_view body) {
    const absl::Status begun = Begin(status, headers, body.size());
    return begun.ok() ? Write({&body, 1}) : begun;
  }

 protected:
  ~Exchange() = default;
};

// It may block, and is called on many threads.
using Handler = std::function<void(Exchange&)>;

}  // namespace tensorkeep::http

#endif  // TENSORKEEP_SERVER_HTTP_EXCHANGE_H_
