// The memory that describes what a file holds, which grows in small steps.

#ifndef TENSORKEEP_SERIALIZERS_HEAP_H_
#define TENSORKEEP_SERIALIZERS_HEAP_H_

#include <cstdint>
#include "absl/status/status.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/serializers/serializer.h"

namespace tensorkeep {

// Reserves it from a context, which it borrows. Not thread-safe.
class Heap {
 public:
  explicit Heap(DecodeContext& context) : context_(context) {}

  // The context's error, or kUnsupportedContent past the limit.
  absl::Status Take(uint64_t bytes) {
    if (bytes > kLimitBytes - taken_) {
      return Error(Reason::kUnsupportedContent,
                   "its structure takes more than {} to read",
                   FormatBytes(kLimitBytes));
    }
    taken_ += bytes;
    if (taken_ <= reserved_) return absl::OkStatus();
    const uint64_t more = taken_ - reserved_ + kStepBytes;
    reserved_ += more;
    return context_.Reserve(more);
  }

  // Says that all that was taken has been freed. It stays reserved, for reuse.
  void Clear() { taken_ = 0; }

 private:
  static constexpr uint64_t kLimitBytes = 512 * kMiB;
  static constexpr uint64_t kStepBytes = 256 * kKiB;

  DecodeContext& context_;
  uint64_t taken_ = 0;
  uint64_t reserved_ = 0;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERIALIZERS_HEAP_H_
