// The server's TLS files, which all front ends share.

#ifndef TENSORKEEP_SERVER_CORE_CERTIFICATES_H_
#define TENSORKEEP_SERVER_CORE_CERTIFICATES_H_

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "tensorkeep/rpc/credentials/pem.h"
#include "tensorkeep/server/core/options.h"
#include "tensorkeep/server/core/reloader.h"

namespace tensorkeep {

// Reloads the files as they change, and keeps the last valid set. Thread-safe.
class Certificates {
 public:
  struct Loaded {
    // In PEM. There are `authorities` only if clients must show a certificate.
    std::string chain;
    std::string key;
    std::string authorities;
    SslContext context;  // With all three.
  };

  // Null if `options` name no certificate. Fails, naming the file, if they are
  // not valid now. `metrics` must outlive the result.
  static absl::StatusOr<std::unique_ptr<Certificates>> Load(
      const TlsOptions& options, Metrics& metrics);

  std::shared_ptr<const Loaded> current() const;

 private:
  Certificates(TlsOptions options, Metrics& metrics)
      : options_(std::move(options)), metrics_(metrics) {}

  absl::Status Apply(const std::vector<std::string>& texts);

  const TlsOptions options_;
  Metrics& metrics_;
  mutable absl::Mutex mutex_;
  std::shared_ptr<const Loaded> current_ ABSL_GUARDED_BY(mutex_);
  std::unique_ptr<Periodic> reloader_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_CORE_CERTIFICATES_H_
