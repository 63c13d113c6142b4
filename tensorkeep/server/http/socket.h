// A connected socket, with or without TLS.

#ifndef TENSORKEEP_SERVER_HTTP_SOCKET_H_
#define TENSORKEEP_SERVER_HTTP_SOCKET_H_

#include <span>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "tensorkeep/base/file.h"
#include "tensorkeep/rpc/credentials/pem.h"
#include "tensorkeep/server/core/method.h"

namespace tensorkeep::http {

// A call fails with kDeadlineExceeded if the peer makes no progress for its
// `timeout`, and with kCancelled if the connection is broken. Not thread-safe,
// except for CheckPeer.
class Socket {
 public:
  // `file` is non-blocking, and outlives this.
  explicit Socket(const File& file) : fd_(file.fd()) {}

  // The server's side of the handshake, all within `timeout`.
  absl::Status StartTls(SSL_CTX& context, absl::Duration timeout);
  bool has_tls() const { return tls_ != nullptr; }

  // Its address, and the name in its certificate.
  Peer peer() const;

  // Returns at least one byte.
  absl::StatusOr<size_t> Read(std::span<char> out, absl::Duration timeout);
  absl::Status Write(std::span<const std::string_view> bytes,
                     absl::Duration timeout);

  absl::Status CheckPeer() const;

  // Says that nothing more will be sent. Then discards what the peer is still
  // sending, for up to `linger`: closing on that would reset the connection,
  // and the peer could lose our answer.
  void Finish(absl::Duration linger);

 private:
  absl::Status Await(int events, absl::Duration timeout) const;
  // Repeats a call of OpenSSL's until it returns above 0.
  absl::StatusOr<int> RunTls(absl::FunctionRef<int()> call,
                             absl::Duration timeout);
  absl::Status WriteTls(std::span<const std::string_view> bytes,
                        absl::Duration timeout);

  const int fd_;
  OpenSslPtr<SSL, SSL_free> tls_;
};

}  // namespace tensorkeep::http

#endif  // TENSORKEEP_SERVER_HTTP_SOCKET_H_
