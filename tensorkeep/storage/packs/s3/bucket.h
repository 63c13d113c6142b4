// Signed requests for the objects under one prefix, with retries.

#ifndef TENSORKEEP_STORAGE_PACKS_S3_BUCKET_H_
#define TENSORKEEP_STORAGE_PACKS_S3_BUCKET_H_

#include <atomic>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include <optional>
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

  // Gives `request`, which has no body, its URL and signature. The sink
  // starts again with each attempt. kFileNotFound if there is no such object,
  // and kInvalidSlice if it ends before the range starts.
  absl::StatusOr<HttpResponse> Send(std::string_view key, HttpRequest request);

  // Stores the body of `request`, and has S3 check that it came whole.
  absl::Status Put(std::string_view key, HttpRequest request, uint32_t crc32);

  // The size of each object directly in `folder`, by its name there. `folder`
  // is empty, or ends in a slash.
  absl::StatusOr<std::map<std::string, uint64_t>> List(
      std::string_view folder = "");

 private:
  S3Bucket(const S3Options& options, std::string ca_file,
           std::shared_ptr<EngineCounters> counters)
      : options_(options),
        counters_(std::move(counters)),
        http_(std::move(ca_file)),
        credentials_(http_, options.use_instance_metadata) {}

  absl::Status PutOnce(HttpRequest request, std::optional<uint32_t> crc32);
  void TestChecking();
  // `payload` is what the signature says of the body.
  absl::StatusOr<HttpResponse> Retry(const HttpRequest& request,
                                     const std::string& payload);
  absl::StatusOr<HttpResponse> Attempt(const HttpRequest& request,
                                       const std::string& payload);
  absl::StatusOr<HttpResponse> SendSigned(HttpRequest request,
                                          const AwsKeys& keys,
                                          const std::string& payload);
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
  enum class Checking : uint8_t { kUnknown, kYes, kNo };
  std::atomic<Checking> checks_checksums_ = Checking::kUnknown;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_PACKS_S3_BUCKET_H_
