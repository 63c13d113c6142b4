// Where requests to S3 and STS go, as AWS's settings say. Nothing here makes a
// request. A setting that cannot be honoured is kInvalidRequest, and is named.

#ifndef TENSORKEEP_STORAGE_PACKS_S3_ENDPOINTS_H_
#define TENSORKEEP_STORAGE_PACKS_S3_ENDPOINTS_H_

#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "tensorkeep/rpc/http/http_client.h"
#include "tensorkeep/storage/packs/s3/aws_config.h"

namespace tensorkeep {

// The URL below which the bucket's objects lie. `path_style` is S3Options'.
absl::StatusOr<Url> BucketUrl(const AwsProfile& profile,
                              std::string_view bucket,
                              std::optional<bool> path_style);

absl::StatusOr<Url> StsUrl(const AwsProfile& profile);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_PACKS_S3_ENDPOINTS_H_
