#include "tensorkeep/client/hub/hub_connection.h"

#include <fcntl.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/client/net/secrets.h"
#include "tensorkeep/client/variables.h"

namespace tensorkeep::client {
namespace {

constexpr std::string_view kPublicHub = "https://huggingface.co";
constexpr size_t kMaxHubTokenBytes = 4 * kKiB;
constexpr Backoff kHubBackoff{absl::Milliseconds(200), absl::Seconds(10)};
constexpr absl::Duration kLongestRetryAfter = absl::Minutes(5);

// Empty if there is no such folder.
std::string HubTokenPath() {
  for (const auto& [variable, rest] :
       {std::pair("HF_TOKEN_PATH", ""), std::pair("HF_HOME", "/token"),
        std::pair("XDG_CACHE_HOME", "/huggingface/token"),
        std::pair("HOME", "/.cache/huggingface/token")}) {
    if (const std::string_view start = FirstVariable({variable});
        !start.empty())
      return std::string(start) + rest;
  }
  return "";
}

// Empty if there is none.
absl::StatusOr<std::string> FindHubToken() {
  std::string text(FirstVariable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}));
  if (text.empty()) {
    const absl::StatusOr<File> file = File::Open(HubTokenPath(), O_RDONLY);
    if (ReasonOf(file.status()) == Reason::kFileNotFound) return "";
    TK_RETURN_IF_ERROR(file.status());
    TK_ASSIGN_OR_RETURN(text, file->ReadAll(kMaxHubTokenBytes));
  }
  const std::string_view token = Trim(TextOfFile(text));
  if (std::ranges::all_of(token, absl::ascii_isgraph))
    return std::string(token);
  return Error(Reason::kInvalidRequest,
               "the Hugging Face token is not one word");
}

bool IsWorthRetrying(int status) {
  return status == 408 || status == 429 || (status >= 500 && status <= 504);
}

}  // namespace

absl::StatusOr<std::unique_ptr<HubConnection>> HubConnection::Open(
    Operation& operation) {
  const std::string_view named = Trim(FirstVariable({"HF_ENDPOINT"}));
  // It may hold a password, and so is not quoted.
  TK_ASSIGN_OR_RETURN(
      const Url endpoint,
      About("variable", "HF_ENDPOINT",
            Url::Parse(std::string(named.empty() ? kPublicHub : named))));
  TK_ASSIGN_OR_RETURN(std::string token, FindHubToken());
  std::string ca_file(FirstVariable({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"}));
  if (ca_file.empty()) ca_file = FindSystemBundle().value_or("");
  return std::unique_ptr<HubConnection>(new HubConnection(
      operation, endpoint, std::move(token), std::move(ca_file)));
}

absl::StatusOr<HttpResponse> HubConnection::Get(const std::string& path) {
  return Send(path, [](HttpRequest& request) {
    // The info of a repo names every file.
    request.max_body_bytes = 128 * kMiB;
    return 0;
  });
}

absl::Status HubConnection::Fetch(const std::string& path, uint64_t offset,
                                  std::span<char> out) {
  for (uint64_t done = 0; done < out.size();) {
    uint64_t start = done;
    TK_ASSIGN_OR_RETURN(
        const HttpResponse response, Send(path, [&](HttpRequest& request) {
          start = done;
          // An answer that broke after its last byte is asked for that byte
          // again.
          if (done == out.size()) start = --done;
          request.range =
              fmt::format("{}-{}", offset + start, offset + out.size() - 1);
          request.sink = [&](uint64_t /*at*/, std::string_view bytes) {
            done += bytes.copy(out.data() + done, out.size() - done);
          };
          return done;
        }));
    // A server may answer a range with the whole file.
    if (response.body.size() >= offset + out.size()) {
      done = response.body.copy(out.data(), out.size(), offset);
    } else if (done == start) {
      return Error(Reason::kIoError, "{} gave fewer bytes of {} than it listed",
                   endpoint_, Quote(UrlDecode(path)));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<HttpResponse> HubConnection::Send(
    const std::string& path,
    absl::FunctionRef<uint64_t(HttpRequest&)> prepare) {
  HttpRequest request{.url = endpoint_ + path,
                      .headers = {"user-agent: tensorkeep/" TENSORKEEP_VERSION},
                      .may_use_proxy = !is_loopback_,
                      .follows_redirects = true,
                      .cancel_check = [this] { return operation_.Check(); }};
  if (!token_.empty())
    request.headers.push_back("authorization: Bearer " + token_);
  uint64_t arrived = prepare(request);
  Stopwatch failing;
  for (size_t pauses = 0;; ++pauses) {
    absl::StatusOr<HttpResponse> response = http_.Send(request);
    TK_RETURN_IF_ERROR(operation_.Check());
    absl::Duration asked_pause;
    std::string cause = MessageOf(response.status());
    if (response.ok()) {
      if (response->status == 200 || response->status == 206) return response;
      if (!IsWorthRetrying(response->status))
        return Refusal(path, *std::move(response));
      asked_pause = absl::Seconds(
          ParseUint(response->headers["retry-after"]).value_or(0));
      cause = fmt::format("it answers {}", response->status);
    }
    if (const uint64_t now = prepare(request);
        std::exchange(arrived, now) < now) {
      failing = {};
      pauses = 0;
    }
    if ((!response.ok() && !IsTransient(response.status())) ||
        failing.elapsed() > operation_.connection().options().retry_timeout) {
      return Error(Reason::kIoError, "cannot read {} from {}: {}",
                   Quote(UrlDecode(path)), endpoint_, cause);
    }
    TK_RETURN_IF_ERROR(operation_.Sleep(std::max(
        kHubBackoff.Pause(pauses), std::min(asked_pause, kLongestRetryAfter))));
  }
}

absl::Status HubConnection::Refusal(const std::string& path,
                                    HttpResponse response) const {
  const std::string& said = response.headers["x-error-message"];
  const std::string answer = fmt::format(
      "{} answers {} for {}{}{}", endpoint_, response.status,
      Quote(UrlDecode(path)), said.empty() ? "" : ": ", Printable(said));
  switch (response.status) {
    case 401:
    case 403:
      // The Hub says the same of a repo that does not exist.
      return Error(Reason::kPermissionDenied,
                   "{}; check the name, and that HF_TOKEN may read it", answer);
    case 404:
      return MakeError(response.headers["x-error-code"] == "EntryNotFound"
                           ? Reason::kFileNotFound
                           : Reason::kVersionNotFound,
                       answer);
    default:
      return MakeError(Reason::kIoError, answer);
  }
}

}  // namespace tensorkeep::client
