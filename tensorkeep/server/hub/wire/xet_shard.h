// After its xorbs, Xet uploads a shard, which says how each file is made of
// their chunks. Errors are kInvalidRequest or kLimitExceeded.

#ifndef TENSORKEEP_SERVER_HUB_WIRE_XET_SHARD_H_
#define TENSORKEEP_SERVER_HUB_WIRE_XET_SHARD_H_

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorkeep/base/digest.h"
#include "tensorkeep/server/hub/wire/xorb.h"

namespace tensorkeep::hub {

// A client begins a new one at 64 MiB.
inline constexpr size_t kMaxXetShardBytes = 80 * kMiB;

struct XetFile {
  Digest sha256;           // As its sender claims.
  std::string_view terms;  // Its runs of chunks, as the shard has them.
};

// The result points into `shard`. A file with no SHA-256 is left out, since no
// commit can name it.
absl::StatusOr<std::vector<XetFile>> ParseXetShard(std::string_view shard);

// Takes a xorb's hash, as its URL spells it.
using OpenXorb = std::function<absl::StatusOr<std::unique_ptr<XorbReader>>(
    const std::string&)>;

// The bytes of a file. It keeps a few xorbs open at a time.
absl::StatusOr<std::unique_ptr<Source>> OpenXetFile(std::string terms,
                                                    OpenXorb open);

}  // namespace tensorkeep::hub

#endif  // TENSORKEEP_SERVER_HUB_WIRE_XET_SHARD_H_
