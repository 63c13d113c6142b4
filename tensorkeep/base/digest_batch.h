// Hashes many messages at once, a few times as fast as one after another.

#ifndef TENSORKEEP_BASE_DIGEST_BATCH_H_
#define TENSORKEEP_BASE_DIGEST_BATCH_H_

#include <span>
#include <string_view>
#include <vector>
#include "tensorkeep/base/digest.h"
#include "tensorkeep/base/sha256_kernels.h"

namespace tensorkeep {

// The Digest::Of each. It is fastest with kMaxSha256Lanes or more messages of
// about one size, and leaves to OpenSSL what no kernel would gain on.
std::vector<Digest> DigestsOf(
    std::span<const std::string_view> messages,
    std::span<const Sha256Kernel> kernels = Sha256Kernels());

// Says when there are enough chunks to be worth a call of DigestsOf.
class DigestRound {
 public:
  // Counts one more. True if that completes the round, and begins the next.
  bool Add(size_t bytes);

 private:
  size_t count_ = 0;
  size_t large_count_ = 0;
  size_t bytes_ = 0;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_BASE_DIGEST_BATCH_H_
