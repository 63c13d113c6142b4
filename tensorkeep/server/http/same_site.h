// Keeps the pages of other sites from using a server through a visitor's
// browser. All functions are pure, and fail with kPermissionDenied or
// kInvalidRequest.

#ifndef TENSORKEEP_SERVER_HTTP_SAME_SITE_H_
#define TENSORKEEP_SERVER_HTTP_SAME_SITE_H_

#include <span>
#include <string>

#include "absl/status/status.h"
#include "tensorkeep/server/http/request.h"

namespace tensorkeep::http {

// Refuses what a browser sends for a page of another origin, unless the visitor
// is only following a link; and a Host that could not be part of a URL.
absl::Status CheckSameOrigin(const Request& request);

// A site can point a name of its own at our address, and is then of the same
// origin. So this accepts only a Host that no site can own, or one of `names`.
absl::Status CheckHostIsOurs(const Request& request,
                             std::span<const std::string> names);

// Whether it is an IP address; one of version 6 is in brackets.
bool IsIpAddress(std::string_view host);

}  // namespace tensorkeep::http

#endif  // TENSORKEEP_SERVER_HTTP_SAME_SITE_H_
