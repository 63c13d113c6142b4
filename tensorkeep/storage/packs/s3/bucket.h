// Signed requests for the objects under one prefix, with retries.

#ifndef TENSORKEEP_STORAGE_PACKS_S3_BUCKET_H_
#define TENSORKEEP_STORAGE_PACKS_S3_BUCKET_H_

#include <atomic>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "tensorkeep/base/digest.h"
#include "tensorkeep/storage/model/engine_counters.h"
#include "tensorkeep/storage/packs/s3/credentials.h"
#include "tensorkeep/storage/packs/s3/options.h"

namespace tensorkeep {

// Thread-safe. A failure that may pass is tried again, and at last is
// kInterrupted; a lasting one is kIoError or kDiskFull. Keys are relative to
// the prefix.
class S3Bucket {
 public:
  // Makes no request. kInvalidRequest if a setting is malformed.
  static absl::StatusOr<std::unique_ptr<S3Bucket>> Open(
      const S3Options& options, std::shared_ptr<EngineCounters> counters);

  // Gives `request` its URL and signature; `body_hash` is its body's. The sink
  // starts again with each attempt. kFileNotFound if there is no such object,
  // and kInvalidSlice if it ends before the range starts.
  absl::StatusOr<HttpResponse> Send(std::string_view key, HttpRequest request,
                                    const Digest& body_hash = Digest::Of(""));

  // The size of each object directly in `folder`, by its name there. `folder`
  // is
  // empty, or ends in a slash.
  absl::StatusOr<std::map<std::string, uint64_t>> List(
      std::string_view folder = "");

 private:
  S3Bucket(const S3Options& options, std::string ca_file,
           std::shared_ptr<EngineCounters> counters)
      : options_(options),
        counters_(std::move(counters)),
        http_(std::move(ca_file)),
        credentials_(http_, options.use_instance_metadata) {}

  absl::StatusOr<HttpResponse> Put(const HttpRequest& request,
                                   const Digest& body_hash);
  absl::StatusOr<HttpResponse> Retry(const HttpRequest& request,
                                     const Digest& body_hash);
  absl::StatusOr<HttpResponse> Attempt(HttpRequest request,
                                       const Digest& body_hash);
  void Count(const HttpRequest& request,
             const absl::StatusOr<HttpResponse>& response);

  const S3Options options_;
  const std::shared_ptr<EngineCounters> counters_;
  HttpClient http_;
  AwsCredentials credentials_;
  std::string region_;
  std::string base_url_;  // Of the bucket.
  std::string prefix_;    // Empty, or ends in a slash.
  bool on_loopback_ = false;
  std::atomic<bool> reached_ = false;
  std::atomic<bool> sends_checksums_ = true;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_PACKS_S3_BUCKET_H_
