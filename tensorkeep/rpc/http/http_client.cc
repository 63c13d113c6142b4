#include "tensorkeep/rpc/http/http_client.h"

#include <arpa/inet.h>
#include <curl/curl.h>

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"

namespace tensorkeep {
namespace {

using CurlLong = long;  // NOLINT(google-runtime-int): what libcurl takes.

constexpr CurlLong kConnectSeconds = 5;
constexpr CurlLong kSilentSeconds = 15;
constexpr CurlLong kSocketBufferBytes = 512 * kKiB;
constexpr CurlLong kMaxRedirects = 10;
constexpr CurlLong kPartialContent = 206;

// One request on one handle.
class Exchange {
 public:
  Exchange(CURL* curl, const HttpRequest& request)
      : curl_(curl), request_(request) {}

  absl::StatusOr<HttpResponse> Run(const std::string& ca_file) {
    SetConnection(ca_file);
    SetRequest();
    const CURLcode code = curl_easy_perform(curl_);
    response_.status = static_cast<int>(Status());
    ReadHeaders();
    curl_easy_reset(curl_);
    TK_RETURN_IF_ERROR(failure_);
    if (code == CURLE_OK) return std::move(response_);
    const bool lasting = code == CURLE_PEER_FAILED_VERIFICATION ||
                         code == CURLE_SSL_CACERT_BADFILE ||
                         code == CURLE_TOO_MANY_REDIRECTS ||
                         code == CURLE_URL_MALFORMAT;
    return MakeError(lasting ? Reason::kIoError : Reason::kInterrupted,
                     Printable(message_[0] != '\0' ? message_.data()
                                                   : curl_easy_strerror(code)));
  }

 private:
  template <typename T>
  void Set(CURLoption option, T value) {
    if (curl_easy_setopt(curl_, option, value) != CURLE_OK) {
      failure_ = Error(Reason::kIoError, "libcurl refuses its option {}",
                       static_cast<int>(option));
    }
  }

  void SetConnection(const std::string& ca_file) {
    Set(CURLOPT_ERRORBUFFER, message_.data());
    Set(CURLOPT_NOSIGNAL, 1L);
    Set(CURLOPT_PROTOCOLS_STR, "http,https");
    Set(CURLOPT_HTTP_VERSION, CurlLong{CURL_HTTP_VERSION_1_1});
    Set(CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
    Set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    Set(CURLOPT_LOW_SPEED_TIME, kSilentSeconds);
    Set(CURLOPT_BUFFERSIZE, kSocketBufferBytes);
    Set(CURLOPT_UPLOAD_BUFFERSIZE, kSocketBufferBytes);
    if (!ca_file.empty()) Set(CURLOPT_CAINFO, ca_file.c_str());
    if (!request_.may_use_proxy) Set(CURLOPT_NOPROXY, "*");
    if (request_.follows_redirects) {
      Set(CURLOPT_FOLLOWLOCATION, 1L);
      Set(CURLOPT_MAXREDIRS, kMaxRedirects);
      Set(CURLOPT_REDIR_PROTOCOLS_STR,
          request_.url.starts_with("https:") ? "https" : "http,https");
    }
    if (request_.cancel_check) {
      Set(CURLOPT_NOPROGRESS, 0L);
      Set(CURLOPT_XFERINFOFUNCTION, &CheckCancelled);
      Set(CURLOPT_XFERINFODATA, this);
    }
  }

  // Those of the last answer, if there were redirects.
  void ReadHeaders() {
    for (curl_header* header = nullptr;
         (header = curl_easy_nextheader(curl_, CURLH_HEADER, -1, header)) !=
         nullptr;) {
      response_.headers[AsciiLower(header->name)] = header->value;
    }
  }

  static int CheckCancelled(void* self, curl_off_t /*to_receive*/,
                            curl_off_t /*received*/, curl_off_t /*to_send*/,
                            curl_off_t /*sent*/) {
    Exchange& exchange = *static_cast<Exchange*>(self);
    exchange.failure_.Update(exchange.request_.cancel_check());
    return exchange.failure_.ok() ? 0 : 1;
  }

  void SetRequest() {
    Set(CURLOPT_URL, request_.url.c_str());
    Set(CURLOPT_WRITEFUNCTION, &Receive);
    Set(CURLOPT_WRITEDATA, this);
    for (const std::string& header : request_.headers) {
      headers_.reset(curl_slist_append(headers_.release(), header.c_str()));
    }
    Set(CURLOPT_HTTPHEADER, headers_.get());
    if (!request_.range.empty()) Set(CURLOPT_RANGE, request_.range.c_str());
    if (!request_.key_id.empty()) {
      Set(CURLOPT_AWS_SIGV4,
          fmt::format("aws:amz:{}:s3", request_.region).c_str());
      Set(CURLOPT_USERNAME, request_.key_id.c_str());
      Set(CURLOPT_PASSWORD, request_.secret.c_str());
    }
    switch (request_.method) {
      case HttpRequest::Method::kGet:
        return;
      case HttpRequest::Method::kDelete:
        return Set(CURLOPT_CUSTOMREQUEST, "DELETE");
      case HttpRequest::Method::kPost:
        Set(CURLOPT_POST, 1L);
        Set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(BodySize()));
        break;
      case HttpRequest::Method::kPut:
        Set(CURLOPT_UPLOAD, 1L);
        Set(CURLOPT_INFILESIZE_LARGE, static_cast<curl_off_t>(BodySize()));
        break;
    }
    Set(CURLOPT_READFUNCTION, &Supply);
    Set(CURLOPT_READDATA, this);
    Set(CURLOPT_SEEKFUNCTION, &Rewind);
    Set(CURLOPT_SEEKDATA, this);
  }

  uint64_t BodySize() const {
    return request_.file != nullptr ? request_.file_size : request_.text.size();
  }

  CurlLong Status() const {
    CurlLong status = 0;
    curl_easy_getinfo(curl_, CURLINFO_RESPONSE_CODE, &status);
    return status;
  }

  // NOLINTNEXTLINE(readability-non-const-parameter): libcurl's signature.
  static size_t Receive(char* data, size_t /*one*/, size_t size, void* self) {
    Exchange& exchange = *static_cast<Exchange*>(self);
    HttpResponse& response = exchange.response_;
    if (exchange.request_.sink && exchange.Status() == kPartialContent) {
      exchange.request_.sink(response.size, {data, size});
    } else if (response.size + size <= exchange.request_.max_body_bytes) {
      response.body.append(data, size);
    } else {
      exchange.failure_ = Error(
          Reason::kIoError, "an answer with status {} is above {}",
          exchange.Status(), FormatBytes(exchange.request_.max_body_bytes));
      return 0;
    }
    response.size += size;
    return size;
  }

  static size_t Supply(char* out, size_t /*one*/, size_t room, void* self) {
    Exchange& exchange = *static_cast<Exchange*>(self);
    const HttpRequest& request = exchange.request_;
    room = std::min<uint64_t>(room, exchange.BodySize() - exchange.sent_);
    const absl::StatusOr<size_t> size =
        request.file != nullptr
            ? request.file->ReadAt(exchange.sent_, {out, room})
            : request.text.copy(out, room, exchange.sent_);
    if (!size.ok()) {
      exchange.failure_ = size.status();
      return CURL_READFUNC_ABORT;
    }
    exchange.sent_ += *size;
    return *size;
  }

  // When a kept connection turns out to have been closed.
  static int Rewind(void* self, curl_off_t offset, int /*from_start*/) {
    static_cast<Exchange*>(self)->sent_ = offset;
    return CURL_SEEKFUNC_OK;
  }

  CURL* const curl_;
  const HttpRequest& request_;
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers_{
      nullptr, curl_slist_free_all};
  std::array<char, CURL_ERROR_SIZE> message_{};
  uint64_t sent_ = 0;
  HttpResponse response_;
  absl::Status failure_;
};

}  // namespace

HttpClient::HttpClient(std::string ca_file) : ca_file_(std::move(ca_file)) {
  [[maybe_unused]] static const CURLcode kStarted =
      curl_global_init(CURL_GLOBAL_DEFAULT);
}

absl::StatusOr<HttpResponse> HttpClient::Send(const HttpRequest& request) {
  Handle handle = TakeHandle();
  if (handle == nullptr) return Error(Reason::kIoError, "libcurl cannot start");
  absl::StatusOr<HttpResponse> response =
      Exchange(handle.get(), request).Run(ca_file_);
  const absl::MutexLock lock(&mutex_);
  idle_.push_back(std::move(handle));
  return response;
}

HttpClient::Handle HttpClient::TakeHandle() {
  const absl::MutexLock lock(&mutex_);
  if (idle_.empty()) return {curl_easy_init(), curl_easy_cleanup};
  Handle handle = std::move(idle_.back());
  idle_.pop_back();
  return handle;
}

absl::StatusOr<Url> Url::Parse(const std::string& text) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(
      curl_url(), curl_url_cleanup);
  const auto part = [&](CURLUPart which) {
    char* value = nullptr;
    curl_url_get(parsed.get(), which, &value, CURLU_NO_DEFAULT_PORT);
    const std::unique_ptr<char, decltype(&curl_free)> owner(value, curl_free);
    return std::string(value != nullptr ? value : "");
  };
  const bool valid =
      curl_url_set(parsed.get(), CURLUPART_URL, text.c_str(), 0) == CURLUE_OK;
  Url url{part(CURLUPART_SCHEME), part(CURLUPART_HOST), part(CURLUPART_PORT),
          part(CURLUPART_PATH)};
  if (!valid || (url.scheme != "http" && url.scheme != "https") ||
      !part(CURLUPART_USER).empty() || !part(CURLUPART_QUERY).empty()) {
    return Error(Reason::kInvalidRequest,
                 "it is not a URL like https://HOST:PORT");
  }
  while (url.path.ends_with('/')) url.path.pop_back();
  return url;
}

bool Url::is_loopback() const {
  if (in_addr v4{}; inet_pton(AF_INET, host.c_str(), &v4) == 1) {
    return ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  }
  return host == "localhost" || host.ends_with(".localhost") || host == "[::1]";
}

std::string UrlEncode(std::string_view text) {
  std::string encoded;
  for (const char c : text) {
    if (absl::ascii_isalnum(c) || c == '-' || c == '.' || c == '_' ||
        c == '~') {
      encoded += c;
    } else {
      encoded += fmt::format("%{:02X}", static_cast<uint8_t>(c));
    }
  }
  return encoded;
}

std::string UrlEncodePath(std::string_view path) {
  return absl::StrReplaceAll(UrlEncode(path), {{"%2F", "/"}});
}

std::string UrlDecode(std::string_view text) {
  if (text.empty()) return "";  // libcurl would look for its end.
  int size = 0;
  const std::unique_ptr<char, decltype(&curl_free)> decoded(
      curl_easy_unescape(nullptr, text.data(), static_cast<int>(text.size()),
                         &size),
      curl_free);
  return {decoded.get(), static_cast<size_t>(size)};
}

}  // namespace tensorkeep
