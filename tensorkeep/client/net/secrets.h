// The token and the TLS files of one client, as they are now.

#ifndef TENSORKEEP_CLIENT_NET_SECRETS_H_
#define TENSORKEEP_CLIENT_NET_SECRETS_H_

#include <map>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "tensorkeep/client/options.h"
#include "tensorkeep/rpc/credentials/pem.h"

namespace tensorkeep::client {

struct TlsFiles {
  PemFile authorities;
  PemFile chain;  // Both are empty if the client has no certificate.
  PemFile key;

  // If so, `authorities` has only a path. gRPC finds that bundle by itself, and
  // then parses it once, not for each channel.
  bool system_authorities = false;

  // Loads the client's certificate and, unless they are the system's, the
  // authorities.
  absl::StatusOr<SslContext> ToContext() const;

  bool operator==(const TlsFiles&) const = default;
};

// The path of the system's authorities. kTlsFailure if it has none.
absl::StatusOr<std::string> FindSystemBundle();

bool UsesTls(const TlsOptions& options);

// Each method reads its files again. If they are invalid but were valid before,
// it returns the earlier contents, since a file may be in the middle of being
// replaced. No error quotes a secret. Thread-safe; `options` must outlive it.
class Secrets {
 public:
  explicit Secrets(const ClientOptions& options) : options_(options) {}

  // Empty if there is none. kInvalidRequest, or an error of the file.
  absl::StatusOr<std::string> Token();

  // kTlsFailure if a file is missing or unsound.
  absl::StatusOr<TlsFiles> Tls();

 private:
  absl::StatusOr<std::string> ReadToken() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<TlsFiles> ReadTls() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<std::string> Read(const std::string& path)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const ClientOptions& options_;
  absl::Mutex mutex_;
  std::string token_ ABSL_GUARDED_BY(mutex_);
  std::optional<TlsFiles> tls_ ABSL_GUARDED_BY(mutex_);
  // The contents of pipes, by path, since a pipe can be read only once.
  std::map<std::string, std::string> pipes_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensorkeep::client

#endif  // TENSORKEEP_CLIENT_NET_SECRETS_H_
