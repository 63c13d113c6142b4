#include "tensorkeep/server/http/same_site.h"

#include <arpa/inet.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "tensorkeep/base/error.h"

namespace tensorkeep::http {
namespace {

constexpr size_t kMaxHostBytes = 260;

bool IsHostCharacter(char c) {
  return absl::ascii_isalnum(c) ||
         std::string_view(".-_:[]").find(c) != std::string_view::npos;
}

}  // namespace

absl::Status CheckSameOrigin(const Request& request) {
  const std::string_view host = request.Header("host");
  if (host.empty() || host.size() > kMaxHostBytes ||
      request.headers.count("host") > 1 ||
      !std::ranges::all_of(host, IsHostCharacter)) {
    return Error(Reason::kInvalidRequest, "a request needs one valid Host");
  }
  const std::string_view site = request.Header("sec-fetch-site");
  const bool follows_link =
      request.method == "GET" && request.Header("sec-fetch-dest") == "document";
  if ((request.headers.contains("origin") &&
       !absl::EqualsIgnoreCase(std::string(request.Header("origin")),
                               request.Origin())) ||
      (site.ends_with("-site") && !follows_link)) {
    return Error(Reason::kPermissionDenied,
                 "a page of another site may not use this server");
  }
  return absl::OkStatus();
}

absl::Status CheckHostIsOurs(const Request& request,
                             std::span<const std::string> names) {
  std::string host = AsciiLower(request.Header("host"));
  if (const size_t colon = host.rfind(':');
      colon != std::string::npos && !host.ends_with(']')) {
    host.resize(colon);
  }
  if (IsIpAddress(host) || host.find('.') == std::string::npos ||
      host.ends_with(".localhost") || std::ranges::count(names, host) > 0) {
    return absl::OkStatus();
  }
  return Error(Reason::kPermissionDenied,
               "a server without --tokens answers to the name {} only if "
               "--http-hosts lists it",
               Quote(host));
}

bool IsIpAddress(std::string_view host) {
  const bool v6 = host.starts_with('[') && host.ends_with(']');
  const std::string text(v6 ? host.substr(1, host.size() - 2) : host);
  in6_addr parsed{};
  return inet_pton(v6 ? AF_INET6 : AF_INET, text.c_str(), &parsed) == 1;
}

}  // namespace tensorkeep::http
