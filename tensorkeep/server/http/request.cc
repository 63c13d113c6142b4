#include "tensorkeep/server/http/request.h"

#include <algorithm>

#include "tensorkeep/base/error.h"
#include "tensorkeep/rpc/http/http_client.h"

namespace tensorkeep::http {
namespace {

std::string_view FirstOf(const Form& form, std::string_view name) {
  const auto found = form.lower_bound(name);
  if (found == form.end() || found->first != name) return "";
  return found->second;
}

}  // namespace

Form ParseForm(std::string_view text) {
  std::string spaced(text);
  std::ranges::replace(spaced, '+', ' ');
  Form form;
  for (const std::string_view field : Split(spaced, '&')) {
    if (field.empty()) continue;
    const size_t equals = std::min(field.find('='), field.size());
    form.emplace(UrlDecode(field.substr(0, equals)),
                 UrlDecode(field.substr(std::min(equals + 1, field.size()))));
  }
  return form;
}

void Request::SetTarget(std::string_view text) {
  const size_t mark = text.find('?');
  if (mark != std::string_view::npos) query = ParseForm(text.substr(mark + 1));
  for (const std::string_view segment : Split(text.substr(0, mark), '/')) {
    if (!segment.empty()) path.push_back(UrlDecode(segment));
  }
}

std::string_view Request::Header(std::string_view name) const {
  return FirstOf(headers, name);
}

std::string_view Request::Query(std::string_view name) const {
  return FirstOf(query, name);
}

bool Request::Flag(std::string_view name) const {
  return Query(name) == "1" || AsciiLower(Query(name)) == "true";
}

// A client that forges the proxy's header misleads only itself.
std::string Request::Origin() const {
  const bool secure = tls || Header("x-forwarded-proto").starts_with("https");
  return fmt::format("{}://{}", secure ? "https" : "http", Header("host"));
}

std::string Request::UrlWith(std::string_view name,
                             std::string_view value) const {
  std::string url = Origin();
  for (const std::string& segment : path) url += '/' + UrlEncode(segment);
  url += fmt::format("?{}={}", name, UrlEncode(value));
  for (const auto& [other, its_value] : query) {
    if (other != name)
      url += fmt::format("&{}={}", UrlEncode(other), UrlEncode(its_value));
  }
  return url;
}

}  // namespace tensorkeep::http
