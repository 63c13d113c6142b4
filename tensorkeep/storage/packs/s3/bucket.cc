#include "tensorkeep/storage/packs/s3/bucket.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include <openssl/evp.h>
#include "absl/algorithm/container.h"
#include "absl/strings/escaping.h"
#include "pugixml.hpp"
#include "tensorkeep/base/backoff.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/base/word_lists.h"
#include "tensorkeep/storage/packs/s3/aws_config.h"
#include "tensorkeep/storage/packs/s3/endpoints.h"

namespace tensorkeep {
namespace {

constexpr std::string_view kS3Scheme = "s3://";
constexpr const char* kUnsignedPayload = "UNSIGNED-PAYLOAD";

// Before the first answer, a failure is most likely a wrong setting.
constexpr absl::Duration kFirstRetryTimeout = absl::Seconds(1);

// Those from IncompleteBody on mean that the body was damaged on its way.
constexpr auto kPassingCodes = std::to_array<std::string_view>(
    {"SlowDown", "RequestTimeout", "InternalError", "OperationAborted",
     "IncompleteBody", "BadDigest", "XAmzContentSHA256Mismatch",
     "XAmzContentChecksumMismatch"});
constexpr std::array kPassingStatuses = {408, 429, 500, 502, 503, 504};
constexpr std::array<std::string_view, 3> kFullCodes = {
    "XMinioStorageFull", "XMinioAdminBucketQuotaExceeded", "QuotaExceeded"};

// The code in the body outranks the status: a proxy's 404 is no lost pack.
Reason ReasonOfAnswer(int status, std::string_view code) {
  if (code == "NoSuchKey") return Reason::kFileNotFound;
  if (code == "InvalidRange" || status == 416) return Reason::kInvalidSlice;
  if (absl::c_linear_search(kFullCodes, code)) return Reason::kDiskFull;
  if (absl::c_linear_search(kPassingCodes, code) ||
      absl::c_linear_search(kPassingStatuses, status)) {
    return Reason::kInterrupted;
  }
  return Reason::kIoError;
}

absl::Status Judge(const HttpRequest& request, const HttpResponse& response) {
  const bool succeeded = response.status / 100 == 2;
  if (succeeded && request.method == HttpRequest::Method::kGet) {
    return absl::OkStatus();
  }
  // A write can fail after its status has been sent.
  pugi::xml_document xml;
  xml.load_buffer(response.body.data(), response.body.size());
  const pugi::xml_node error = xml.child("Error");
  if (succeeded && error.empty()) return absl::OkStatus();
  const std::string_view code = error.child_value("Code");
  std::string text = std::to_string(response.status);
  if (!error.empty()) {
    text += fmt::format(" {}: {}", Printable(code),
                        Quote(error.child_value("Message")));
  }
  if (response.status == 301) text += "; is AWS_REGION the bucket's?";
  return Error(ReasonOfAnswer(response.status, code), "S3 answers {}", text);
}

std::string Crc32Header(uint32_t crc32) {
  return "x-amz-checksum-crc32: " +
         absl::Base64Escape(FromHex(fmt::format("{:08x}", crc32)).value_or(""));
}

std::string NoPayload() { return ToHex(Digest::Of("").bytes()); }

// Empty if OpenSSL lacks the algorithm, as it does MD5 under FIPS.
absl::StatusOr<std::string> HashOfBody(const HttpRequest& request,
                                       const EVP_MD* algorithm) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(
      EVP_MD_CTX_new(), EVP_MD_CTX_free);
  if (EVP_DigestInit_ex(context.get(), algorithm, nullptr) != 1) return "";
  EVP_DigestUpdate(context.get(), request.text.data(), request.text.size());
  std::string buffer(64 * kKiB, '\0');
  for (uint64_t offset = 0; offset < request.file_size;
       offset += buffer.size()) {
    TK_ASSIGN_OR_RETURN(const size_t count,
                        request.file->ReadAt(offset, buffer));
    EVP_DigestUpdate(context.get(), buffer.data(), count);
  }
  std::string hash(EVP_MD_get_size(algorithm), '\0');
  EVP_DigestFinal_ex(context.get(),
                     reinterpret_cast<unsigned char*>(hash.data()), nullptr);
  return hash;
}

// Only what needs no escaping, on which stores and signers disagree.
bool IsPlainSegment(std::string_view segment) {
  return !segment.empty() && segment != "." && segment != ".." &&
         UrlEncode(segment) == segment;
}

struct ListingPage {
  std::vector<std::pair<std::string, uint64_t>> objects;  // Keys and sizes.
  std::string
      last;  // Its last key or, if it has only folders, its last folder.
  bool more = false;
};

// Nullopt if it is malformed.
std::optional<ListingPage> ParseListing(const std::string& body) {
  pugi::xml_document xml;
  const bool whole =
      xml.load_buffer(body.data(), body.size()).status == pugi::status_ok;
  const pugi::xml_node result = xml.child("ListBucketResult");
  if (!whole || result.empty()) return std::nullopt;
  ListingPage page{.more = result.child("IsTruncated").text().as_bool()};
  for (const pugi::xml_node folder : result.children("CommonPrefixes")) {
    page.last = folder.child_value("Prefix");
  }
  for (const pugi::xml_node object : result.children("Contents")) {
    page.last = object.child_value("Key");
    page.objects.emplace_back(page.last,
                              object.child("Size").text().as_ullong());
  }
  return page;
}

}  // namespace

absl::StatusOr<std::unique_ptr<S3Bucket>> S3Bucket::Open(
    const S3Options& options, std::shared_ptr<EngineCounters> counters) {
  std::string_view path = options.url;
  const bool has_scheme = path.starts_with(kS3Scheme);
  if (has_scheme) path.remove_prefix(kS3Scheme.size());
  if (path.ends_with('/')) path.remove_suffix(1);
  const std::vector<std::string_view> segments = Split(path, '/');
  if (!has_scheme || !std::ranges::all_of(segments, IsPlainSegment)) {
    return Error(Reason::kInvalidRequest,
                 "the packs' URL is not s3://BUCKET/PREFIX, in letters, digits "
                 "and '-._~'");
  }
  const std::string_view name = segments.front();

  TK_ASSIGN_OR_RETURN(const AwsProfile profile, AwsProfile::Load());
  TK_ASSIGN_OR_RETURN(const Url url,
                      BucketUrl(profile, name, options.path_style));
  std::unique_ptr<S3Bucket> bucket(
      new S3Bucket(options, profile.Setting({"AWS_CA_BUNDLE"}, "ca_bundle"),
                   std::move(counters)));
  TK_ASSIGN_OR_RETURN(bucket->region_, profile.Region());
  bucket->base_url_ = url.ToString();
  if (segments.size() > 1) {
    bucket->prefix_ = std::string(path.substr(name.size() + 1)) + '/';
  }
  bucket->on_loopback_ = url.is_loopback();
  return bucket;
}

absl::StatusOr<HttpResponse> S3Bucket::Send(std::string_view key,
                                            HttpRequest request) {
  request.url = fmt::format("{}/{}{}", base_url_, prefix_, key);
  return Retry(request, NoPayload());
}

// A bucket with Object Lock refuses a PUT that has no checksum, and some other
// stores refuse one that has. After a refusal, the other form is tried.
absl::Status S3Bucket::Put(std::string_view key, HttpRequest request,
                           uint32_t crc32) {
  request.method = HttpRequest::Method::kPut;
  request.url = fmt::format("{}/{}{}", base_url_, prefix_, key);
  const bool with_checksum = sends_checksums_;
  if (with_checksum && request.file != nullptr &&
      checks_checksums_ == Checking::kUnknown)
    TestChecking();
  const auto put = [&](bool with) {
    return PutOnce(request, with ? std::optional(crc32) : std::nullopt);
  };
  absl::Status first = put(with_checksum);
  if (ReasonOf(first) != Reason::kIoError || !put(!with_checksum).ok())
    return first;
  sends_checksums_ = !with_checksum;
  return absl::OkStatus();
}

// Each hash of the body costs each end as much as the rest of the write, so it
// gets those that add something.
absl::Status S3Bucket::PutOnce(HttpRequest request,
                               std::optional<uint32_t> crc32) {
  if (crc32) request.headers.push_back(Crc32Header(*crc32));
  const bool checked = crc32 && checks_checksums_ == Checking::kYes;
  if (!checked) {
    TK_ASSIGN_OR_RETURN(const std::string md5, HashOfBody(request, EVP_md5()));
    if (!md5.empty())
      request.headers.push_back("Content-MD5: " + absl::Base64Escape(md5));
  }
  const bool tamperproof = on_loopback_ || base_url_.starts_with("https:");
  if (checked && tamperproof) return Retry(request, kUnsignedPayload).status();
  TK_ASSIGN_OR_RETURN(const std::string hash,
                      HashOfBody(request, EVP_sha256()));
  return Retry(request, ToHex(hash)).status();
}

// Some stores echo a checksum that they have not checked, so a wrong one is
// tried. It has a key of its own, since a request may land late.
void S3Bucket::TestChecking() {
  const std::string url = fmt::format("{}/{}checksum-test", base_url_, prefix_);
  const absl::StatusOr<AwsKeys> keys = credentials_.Get();
  if (!keys.ok()) return;
  const absl::StatusOr<HttpResponse> answer =
      SendSigned({.method = HttpRequest::Method::kPut,
                  .url = url,
                  .headers = {Crc32Header(0)},
                  .text = "wrong"},
                 *keys, kUnsignedPayload);
  const bool refused =
      answer.ok() && HasOneOf(answer->body, {"BadDigest", "ChecksumMismatch"});
  const bool settled = refused || (answer.ok() && answer->status / 100 == 2);
  ++counters_->s3_puts;
  if (!settled) ++counters_->s3_failures;
  if (settled) checks_checksums_ = refused ? Checking::kYes : Checking::kNo;
  if (settled && !refused) {
    Attempt({.method = HttpRequest::Method::kDelete, .url = url}, NoPayload())
        .IgnoreError();
  }
}

// It pages by key, not by continuation token. A token may hold a '+', which
// libcurl 8.14 to 8.18 signs wrongly.
absl::StatusOr<std::map<std::string, uint64_t>> S3Bucket::List(
    std::string_view folder) {
  const std::string prefix = prefix_ + std::string(folder);
  std::map<std::string, uint64_t> sizes;
  for (std::string after;;) {
    // libcurl signs the query as it stands, so it must be sorted and encoded.
    const std::string url =
        fmt::format("{}/?delimiter=%2F&list-type=2&prefix={}{}", base_url_,
                    UrlEncode(prefix),
                    after.empty() ? "" : "&start-after=" + UrlEncode(after));
    TK_ASSIGN_OR_RETURN(const HttpResponse response,
                        Retry({.url = url}, NoPayload()));
    const std::optional<ListingPage> page = ParseListing(response.body);
    // Going on from a page that is out of order would skip keys.
    if (!page || (page->more && (page->last <= after ||
                                 !std::ranges::is_sorted(page->objects)))) {
      return Error(Reason::kIoError,
                   "packs {}: S3's listing is malformed, or out of order",
                   Quote(options_.url));
    }
    for (const auto& [key, size] : page->objects) {
      if (key > after && key.starts_with(prefix)) {
        sizes[key.substr(prefix.size())] = size;
      }
    }
    if (!page->more) return sizes;
    after = page->last;
  }
}

absl::StatusOr<HttpResponse> S3Bucket::Retry(const HttpRequest& request,
                                             const std::string& payload) {
  RetryTimer retries(
      reached_ ? options_.retry_timeout
               : std::min(options_.retry_timeout, kFirstRetryTimeout));
  while (true) {
    absl::StatusOr<HttpResponse> response = Attempt(request, payload);
    if (ReasonOf(response.status()) != Reason::kInterrupted ||
        !retries.Wait()) {
      return About("packs", options_.url, std::move(response));
    }
  }
}

absl::StatusOr<HttpResponse> S3Bucket::Attempt(const HttpRequest& request,
                                               const std::string& payload) {
  // Not kFileNotFound, which would be taken for a missing object.
  const absl::StatusOr<AwsKeys> keys = credentials_.Get();
  if (!keys.ok()) {
    const bool passing = ReasonOf(keys.status()) == Reason::kInterrupted;
    return MakeError(passing ? Reason::kInterrupted : Reason::kIoError,
                     MessageOf(keys.status()));
  }
  absl::StatusOr<HttpResponse> response = SendSigned(request, *keys, payload);
  if (response.ok()) {
    reached_ = true;
    absl::Status verdict = Judge(request, *response);
    // The keys may have been revoked early, or replaced in their file.
    if (ReasonOf(verdict) == Reason::kIoError &&
        (response->status == 400 || response->status == 403) &&
        credentials_.Replace(*keys)) {
      verdict = MakeError(Reason::kInterrupted, MessageOf(verdict));
    }
    if (!verdict.ok()) response = verdict;
  }
  Count(request, response);
  return response;
}

absl::StatusOr<HttpResponse> S3Bucket::SendSigned(HttpRequest request,
                                                  const AwsKeys& keys,
                                                  const std::string& payload) {
  request.may_use_proxy = !on_loopback_;
  request.region = region_;
  request.key_id = keys.id;
  request.secret = keys.secret;
  request.headers.push_back("x-amz-content-sha256: " + payload);
  if (!keys.token.empty())
    request.headers.push_back("x-amz-security-token: " + keys.token);
  return http_.Send(request);
}

void S3Bucket::Count(const HttpRequest& request,
                     const absl::StatusOr<HttpResponse>& response) {
  using Method = HttpRequest::Method;
  EngineCounters& counters = *counters_;
  ++(request.method == Method::kGet   ? counters.s3_gets
     : request.method == Method::kPut ? counters.s3_puts
                                      : counters.s3_deletes);
  if (response.ok()) {
    counters.s3_read_bytes += response->size;
    counters.s3_written_bytes += request.file_size + request.text.size();
  } else if (ReasonOf(response.status()) != Reason::kFileNotFound) {
    ++counters.s3_failures;
  }
}

}  // namespace tensorkeep
