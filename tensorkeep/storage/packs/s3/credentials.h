// The keys that sign requests to S3, from where AWS's own tools find them.

#ifndef TENSORKEEP_STORAGE_PACKS_S3_CREDENTIALS_H_
#define TENSORKEEP_STORAGE_PACKS_S3_CREDENTIALS_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "tensorkeep/rpc/http/http_client.h"

namespace tensorkeep {

struct AwsKeys {
  std::string id;
  std::string secret;
  std::string token;  // Empty for lasting keys.
  absl::Time expires = absl::InfiniteFuture();
};

// Thread-safe. The first source that is set up decides: the environment, a web
// identity token, the shared files, a container's endpoint and, if allowed, the
// instance metadata service. No error shows a secret.
class AwsCredentials {
 public:
  // `http` outlives it.
  AwsCredentials(HttpClient& http, bool use_instance_metadata)
      : http_(http), use_instance_metadata_(use_instance_metadata) {}

  // Keys are renewed well before they expire, by one caller, while the others
  // go on with the old ones. kInterrupted if their source may yet answer.
  absl::StatusOr<AwsKeys> Get();

  // S3 has refused `keys`. Returns whether their source now gives others.
  bool Replace(const AwsKeys& keys);

 private:
  absl::StatusOr<AwsKeys> Renew() ABSL_EXCLUSIVE_LOCKS_REQUIRED(renewing_);
  std::optional<AwsKeys> Valid(bool& due);

  HttpClient& http_;
  const bool use_instance_metadata_;

  absl::Mutex renewing_ ABSL_ACQUIRED_BEFORE(mutex_);
  absl::Status failure_ ABSL_GUARDED_BY(renewing_);
  absl::Time failed_at_ ABSL_GUARDED_BY(renewing_) = absl::InfinitePast();
  absl::Time last_refusal_ ABSL_GUARDED_BY(renewing_) = absl::InfinitePast();

  absl::Mutex mutex_;
  std::optional<AwsKeys> keys_ ABSL_GUARDED_BY(mutex_);
  absl::Time renew_at_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_PACKS_S3_CREDENTIALS_H_
