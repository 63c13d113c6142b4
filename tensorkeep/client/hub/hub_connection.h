// Requests to the Hugging Face Hub, or to the server that HF_ENDPOINT names.
// The token and the authorities are found as the Hub's own clients find them.

#ifndef TENSORKEEP_CLIENT_HUB_HUB_CONNECTION_H_
#define TENSORKEEP_CLIENT_HUB_HUB_CONNECTION_H_

#include <memory>
#include <span>
#include <string>
#include <utility>

#include "tensorkeep/client/net/operation.h"
#include "tensorkeep/rpc/http/http_client.h"

namespace tensorkeep::client {

// A request is tried again until it has made no progress for the client's retry
// timeout, and then fails with kIoError. A refusal is
// kPermissionDenied, kVersionNotFound or kFileNotFound. Thread-safe.
// `operation` must outlive it.
class HubConnection {
 public:
  static absl::StatusOr<std::unique_ptr<HubConnection>> Open(
      Operation& operation);

  // With no slash at its end.
  const std::string& endpoint() const { return endpoint_; }

  // Each `path` is encoded, and starts with a slash.
  absl::StatusOr<HttpResponse> Get(const std::string& path);
  absl::Status Fetch(const std::string& path, uint64_t offset,
                     std::span<char> out);

 private:
  HubConnection(Operation& operation, const Url& endpoint, std::string token,
                std::string ca_file)
      : operation_(operation),
        endpoint_(endpoint.ToString()),
        is_loopback_(endpoint.is_loopback()),
        token_(std::move(token)),
        http_(std::move(ca_file)) {}

  // `prepare` adds to each attempt, and returns how much has arrived so far.
  absl::StatusOr<HttpResponse> Send(
      const std::string& path,
      absl::FunctionRef<uint64_t(HttpRequest&)> prepare);
  absl::Status Refusal(const std::string& path, HttpResponse response) const;

  Operation& operation_;
  const std::string endpoint_;
  const bool is_loopback_;
  const std::string token_;
  HttpClient http_;
};

}  // namespace tensorkeep::client

#endif  // TENSORKEEP_CLIENT_HUB_HUB_CONNECTION_H_
