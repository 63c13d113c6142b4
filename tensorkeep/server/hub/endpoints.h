// The paths of the Hub's API, and the rights that each takes.

#ifndef TENSORKEEP_SERVER_HUB_ENDPOINTS_H_
#define TENSORKEEP_SERVER_HUB_ENDPOINTS_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tensorkeep/server/hub/handlers.h"

namespace tensorkeep::hub {

// What a caller must show.
enum class Needs : uint8_t {
  kNothing,  // Or a ticket, which the handler checks.
  kToken,    // Any; the handler shows or changes only what that may.
  kRead,
  kWrite,
};

// Whether the handler reads the request's body itself, as it comes.
enum class Body : uint8_t { kSmall, kStreamed };

struct Endpoint {
  const char* name;         // In metrics and logs. Endpoints may share one.
  std::string_view method;  // GET also takes HEAD.
  // Segments. {repo} and {rev} are a model and a revision, {} is any one
  // segment, and {...} is all that are left.
  std::string_view pattern;
  Needs needs;
  Lane lane;
  AnswerOr (*handler)(Call&);
  Body body = Body::kSmall;
};

// Those of the Hub. The last takes whatever no other does.
std::vector<Endpoint> Endpoints();

// What a path has in the places of a pattern.
struct Match {
  size_t endpoint = 0;  // An index into the list.
  std::string repo;
  std::optional<size_t> revision_segment;
  std::vector<std::string> arguments;
  std::string rest;
};

// `all` ends with Endpoints(). A repo of one segment is in the default
// namespace.
Match FindEndpoint(std::span<const Endpoint> all, const http::Request& request);

}  // namespace tensorkeep::hub

#endif  // TENSORKEEP_SERVER_HUB_ENDPOINTS_H_
