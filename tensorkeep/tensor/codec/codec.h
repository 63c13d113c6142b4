// Lossless coding of one chunk, alone or against a base that is much like it.
// docs/internals/storage-format.md defines the frames. All functions are
// thread-safe.

#ifndef TENSORKEEP_TENSOR_CODEC_CODEC_H_
#define TENSORKEEP_TENSOR_CODEC_CODEC_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "tensorkeep/tensor/bytes.h"
#include "tensorkeep/tensor/dtype.h"

namespace tensorkeep::codec {

// On the wire, a smaller piece is not worth the time that it takes to compress.
inline constexpr size_t kMinBytesToSend = 4096;

// The layout of the numbers in a chunk. A wrong layout only compresses worse.
struct Element {
  uint8_t width = 1;  // 1, 2, 4 or 8.

  // Whether bits are rotated left by one, so that an 8-bit exponent fills a
  // byte.
  bool rotated = false;

  static Element Of(DType dtype);

  // Estimates the layout from a sample, for bytes of unknown dtype.
  static Element Guess(std::string_view bytes);

  // The layout in a frame's header, or the default if that is malformed.
  static Element OfFrame(std::string_view frame);

  bool operator==(const Element&) const = default;
};

// Whether a sample has so few values that Compress may save most of the bytes.
bool IsRepetitive(std::string_view bytes);

// Whether a delta may be sorted by its base's exponents. On the wire, a reader
// must ask for that.
enum class Sorting : uint8_t { kIfSmaller, kNever };

// Both take up to kMaxChunkBytes, and return nullopt unless the frame is at
// least 3% smaller. `base` is as long as `plain`.
std::optional<std::string> Compress(std::string_view plain, Element element);
std::optional<std::string> CompressAgainst(
    std::string_view plain, std::string_view base, Element element,
    Sorting sorting = Sorting::kIfSmaller);

// Decodes an untrusted frame into `out`, or fails with kDamagedData. A frame
// has no checksum, and a wrong base goes unnoticed, so the caller must check
// the result. `base` may be `out` itself.
absl::Status Expand(std::string_view frame, std::span<char> out,
                    std::string_view base = {});

// The same into new memory; also kDamagedData unless it has this Checksum.
absl::StatusOr<Bytes> ExpandChecked(std::string_view frame, size_t size,
                                    uint64_t checksum,
                                    std::string_view base = {});

}  // namespace tensorkeep::codec

#endif  // TENSORKEEP_TENSOR_CODEC_CODEC_H_
