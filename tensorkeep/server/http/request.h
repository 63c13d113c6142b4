// The head of an HTTP request. All functions are pure.

#ifndef TENSORKEEP_SERVER_HTTP_REQUEST_H_
#define TENSORKEEP_SERVER_HTTP_REQUEST_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tensorkeep/server/core/method.h"

namespace tensorkeep::http {

// Decoded names and values. A name may repeat.
using Form = std::multimap<std::string, std::string, std::less<>>;

// Reads a query, or the body of a form.
Form ParseForm(std::string_view text);

struct Request {
  // Sets `path` and `query`.
  void SetTarget(std::string_view text);

  // These give the first value; empty if there is none.
  std::string_view Header(std::string_view name) const;
  std::string_view Query(std::string_view name) const;

  // Whether the query sets it to "true", in any case, or to "1".
  bool Flag(std::string_view name) const;

  // "https://host:port", as the client reached us, perhaps through a proxy.
  std::string Origin() const;

  // The URL of this request, with one parameter of its query replaced.
  std::string UrlWith(std::string_view name, std::string_view value) const;

  std::string method;
  std::vector<std::string>
      path;  // Its decoded segments, which may hold slashes.
  Form query;
  Form headers;                       // By their names in lower case.
  std::optional<uint64_t> body_size;  // Absent if the body comes in chunks.
  bool tls = false;
  Peer peer;
};

}  // namespace tensorkeep::http

#endif  // TENSORKEEP_SERVER_HTTP_REQUEST_H_
