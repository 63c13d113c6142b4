// HTTP requests, by libcurl.

#ifndef TENSORKEEP_RPC_HTTP_HTTP_CLIENT_H_
#define TENSORKEEP_RPC_HTTP_HTTP_CLIENT_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "tensorkeep/base/cancel_check.h"
#include "tensorkeep/base/file.h"
#include "tensorkeep/base/limits.h"

namespace tensorkeep {

// It borrows what it points to.
struct HttpRequest {
  enum class Method : uint8_t { kGet, kPut, kPost, kDelete };

  Method method = Method::kGet;
  std::string url;
  std::vector<std::string> headers;  // "name: value".
  std::string range;                 // "FIRST-LAST".
  // Of the answer. A page of S3's longest keys is under a fifth of this.
  size_t max_body_bytes = 8 * kMiB;
  bool may_use_proxy = true;
  // Another host is not sent the header "authorization".
  bool follows_redirects = false;
  // If given, it is asked at least once a second.
  CancelCheck cancel_check;

  // The body: `text`, or else the first `file_size` bytes of `file`.
  std::string_view text;
  const File* file = nullptr;
  uint64_t file_size = 0;

  // If there is a key, the request is signed for S3 with Signature Version 4.
  std::string region;
  std::string key_id;
  std::string secret;

  // If given, it takes the body of a 206 answer, in order, with its position.
  std::function<void(uint64_t at, std::string_view)> sink;
};

struct HttpResponse {
  int status = 0;
  std::string body;
  std::map<std::string, std::string> headers;  // By their names in lower case.
  uint64_t size = 0;                           // Of the body, wherever it went.
};

// Thread-safe. It keeps connections open.
class HttpClient {
 public:
  // With no `ca_file`, it trusts the system's authorities.
  explicit HttpClient(std::string ca_file);

  // One attempt. Any status is an answer. With none, it fails with
  // kInterrupted, or with kIoError if trying again would not help.
  absl::StatusOr<HttpResponse> Send(const HttpRequest& request);

 private:
  using Handle = std::unique_ptr<void, void (*)(void*)>;

  Handle TakeHandle();

  const std::string ca_file_;
  absl::Mutex mutex_;
  std::vector<Handle> idle_ ABSL_GUARDED_BY(mutex_);
};

struct Url {
  // kInvalidRequest unless it is http or https, with no user and no query.
  static absl::StatusOr<Url> Parse(const std::string& text);

  bool is_loopback() const;
  std::string ToString() const {
    return scheme + "://" + host + (port.empty() ? "" : ':' + port) + path;
  }

  std::string scheme;
  std::string host;
  std::string port;  // Empty for the scheme's own.
  std::string path;  // With no slash at its end.
};

// As AWS wants it: all but letters, digits and "-._~" become %XX.
std::string UrlEncode(std::string_view text);

// The same, but slashes stay.
std::string UrlEncodePath(std::string_view path);

// The inverse of both. A % that is not followed by two hex digits stays.
std::string UrlDecode(std::string_view text);

}  // namespace tensorkeep

#endif  // TENSORKEEP_RPC_HTTP_HTTP_CLIENT_H_
