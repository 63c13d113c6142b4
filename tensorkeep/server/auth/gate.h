// Authentication: finds a caller's token in the tokens file.

#ifndef TENSORKEEP_SERVER_AUTH_GATE_H_
#define TENSORKEEP_SERVER_AUTH_GATE_H_

#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "tensorkeep/rpc/credentials/token_file.h"
#include "tensorkeep/server/core/method.h"
#include "tensorkeep/server/core/options.h"
#include "tensorkeep/server/core/reloader.h"

namespace tensorkeep {

// Keeps a server from being opened to a network by accident. Fails with
// kInvalidRequest if anyone beyond loopback could use `address`, unless the
// operator has allowed that. Lesser risks are only logged.
absl::Status CheckExposure(const std::string& address, const TlsOptions& tls,
                           const AuthOptions& auth);

// Thread-safe.
class Gate {
 public:
  // Reloads the file whenever it changes. With no file, every caller may do
  // everything. Fails if the file cannot be read or is invalid.
  static absl::StatusOr<std::unique_ptr<Gate>> Open(
      const std::string& tokens_file, Metrics& metrics);

  // Returns the caller's token, or kUnauthenticated. Does not block.
  absl::StatusOr<std::shared_ptr<const Token>> Identify(const Peer& peer) const;

  // The same, by the hash of its secret.
  absl::StatusOr<std::shared_ptr<const Token>> Find(const Digest& hash) const;

  // Whether every caller may do everything.
  bool is_open() const { return anyone_ != nullptr; }

 private:
  Gate() = default;

  absl::Status Apply(std::string_view text);

  std::shared_ptr<const Token> anyone_;  // Used if there is no tokens file.
  mutable absl::Mutex mutex_;
  absl::flat_hash_map<Digest, std::shared_ptr<const Token>> tokens_
      ABSL_GUARDED_BY(mutex_);
  std::unique_ptr<Periodic> reloader_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_AUTH_GATE_H_
