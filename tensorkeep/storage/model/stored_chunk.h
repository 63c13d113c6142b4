// The forms that a chunk takes in a pack. All functions are pure.

#ifndef TENSORKEEP_STORAGE_MODEL_STORED_CHUNK_H_
#define TENSORKEEP_STORAGE_MODEL_STORED_CHUNK_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "tensorkeep/storage/model/manifest.h"

namespace tensorkeep {

// Part of the stored format.
inline constexpr int64_t kPlainCodec = 0;
inline constexpr int64_t kCompressedCodec = 1;
inline constexpr int64_t kDeltaCodec = 2;

// A delta's base may be a delta too. Its *depth* is the number of bases in that
// chain, the last of which is its *root*. Part of the stored format.
inline constexpr size_t kMaxDepth = 4;

inline bool IsKnownCodec(int64_t codec) {
  return codec >= kPlainCodec && codec <= kDeltaCodec;
}

// How a reader can take a chunk.
enum class ChunkForm : uint8_t {
  kPlain,
  kPlainOrCompressed,  // Whichever is at hand. It passes the chunk on.
};

struct StoredChunk {
  // Around a frame of the chunk `ref`.
  static StoredChunk Wrap(const ChunkRef& ref, std::string frame,
                          const std::optional<ChunkRef>& base = std::nullopt);

  // Whether these are the bytes that were stored for `ref`. It needs no base.
  bool IsSound(const ChunkRef& ref) const;

  // Empty for a plain chunk.
  std::string_view frame() const;

  // The plain bytes, which match the checksum; or kDamagedData.
  absl::StatusOr<Bytes> Unwrap(const ChunkRef& ref,
                               std::string_view plain_base = {}) const;

  int64_t codec = kPlainCodec;
  Bytes bytes;
  std::optional<ChunkRef> base;  // Of a delta.
};

// One delta of a chain.
struct ChainLink {
  ChunkRef ref;
  StoredChunk delta;
};

// As Unwrap, for the first of `links`. Each is a delta of the next, and the
// last of `plain_base`. It decodes them all in one buffer.
absl::StatusOr<Bytes> UnwrapChain(std::span<const ChainLink> links,
                                  std::string_view plain_base);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_MODEL_STORED_CHUNK_H_
