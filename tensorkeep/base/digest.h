// SHA-256 names content; XXH3 guards it on disk and on the wire.

#ifndef TENSORKEEP_BASE_DIGEST_H_
#define TENSORKEEP_BASE_DIGEST_H_

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace tensorkeep {

// A SHA-256 value.
class Digest {
 public:
  static constexpr size_t kBytes = 32;

  static Digest Of(std::string_view data);

  // nullopt unless there are exactly kBytes.
  static std::optional<Digest> FromBytes(std::string_view bytes);

  // The inverse of ToString.
  static std::optional<Digest> Parse(std::string_view text);

  // The inverse of ToHex(bytes()).
  static std::optional<Digest> ParseHex(std::string_view hex);

  std::string_view bytes() const { return {bytes_.data(), bytes_.size()}; }

  // "sha256:" and 64 hex digits.
  std::string ToString() const;

  auto operator<=>(const Digest&) const = default;

  template <typename H>
  friend H AbslHashValue(H state, const Digest& digest) {
    return H::combine_contiguous(std::move(state), digest.bytes_.data(),
                                 kBytes);
  }

 private:
  std::array<char, kBytes> bytes_{};
};

// XXH3, 64 bits, seed 0.
uint64_t Checksum(std::string_view data);

// The Checksum of the fragments' concatenation.
uint64_t Checksum(std::span<const std::string_view> fragments);

// Unguessable bytes, for ids.
std::string RandomBytes(size_t count);

}  // namespace tensorkeep

#endif  // TENSORKEEP_BASE_DIGEST_H_
