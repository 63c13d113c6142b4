// Bits and integers at any address. A bitmap starts at the low bit of its first
// byte. All functions are pure.

#ifndef TENSORKEEP_TENSOR_CODEC_BITS_H_
#define TENSORKEEP_TENSOR_CODEC_BITS_H_

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace tensorkeep::codec {

static_assert(std::endian::native == std::endian::little);

template <typename T>
T LoadAt(const char* elements, size_t index) {
  T value;
  std::memcpy(&value, elements + index * sizeof(T), sizeof(T));
  return value;
}

template <typename T>
void StoreAt(char* elements, size_t index, T value) {
  std::memcpy(elements + index * sizeof(T), &value, sizeof(T));
}

// Up to 64 bits of a bitmap, from that byte.
inline uint64_t BitsAt(std::string_view bitmap, size_t at) {
  if (bitmap.size() - at >= sizeof(uint64_t)) {
    return LoadAt<uint64_t>(bitmap.data() + at, 0);
  }
  uint64_t bits = 0;
  std::memcpy(&bits, bitmap.data() + at, bitmap.size() - at);
  return bits;
}

// Differences wrap around, and 0, -1, 1, -2 become 0, 1, 2, 3.
template <typename T>
T Zigzag(T difference) {
  const T sign = difference >> (8 * sizeof(T) - 1);
  return static_cast<T>(difference << 1) ^ static_cast<T>(-sign);
}

template <typename T>
T Unzigzag(T step) {
  return static_cast<T>(step >> 1) ^ static_cast<T>(-(step & 1));
}

// The low bit of each of 64 bytes that are 0 or 1.
inline uint64_t GatherBits(const char* bytes) {
  // Gathers the low bits of eight bytes in the top one.
  constexpr uint64_t kGather = 0x0102040810204080;
  uint64_t bits = 0;
  for (size_t i = 0; i < 8; ++i)
    bits |= LoadAt<uint64_t>(bytes, i) * kGather >> 56 << 8 * i;
  return bits;
}

// A word of bits covers a *group* of elements. A *block* of groups fits in the
// CPU's first cache, so it can take many short passes.
inline constexpr size_t kGroup = 64;
inline constexpr size_t kBlockGroups = 64;
inline constexpr size_t kBlock = kGroup * kBlockGroups;
using BlockBits = std::array<uint64_t, kBlockGroups>;

// The places of the bits that are set in a block's first groups, in order. A
// loop over each group's bits would cost more, as the CPU cannot foresee its
// end.
class SetBits {
 public:
  SetBits(const BlockBits& bits, size_t groups) {
    using Eight [[gnu::vector_size(16)]] = uint16_t;
    const auto* const bytes = reinterpret_cast<const uint8_t*>(bits.data());
    uint16_t* out = places_.data();
    Eight first = {};
#pragma GCC unroll 8
    for (size_t i = 0; i < groups * sizeof(uint64_t); ++i, first += 8) {
      const uint8_t byte = bytes[i];
      const Eight places = std::bit_cast<Eight>(kOfByte[byte]) + first;
      std::memcpy(out, &places, sizeof(places));
      out += std::popcount(byte);
    }
    size_ = out - places_.data();
  }

  const uint16_t* begin() const { return places_.data(); }
  const uint16_t* end() const { return begin() + size_; }

 private:
  alignas(16) static constexpr auto kOfByte = [] {
    std::array<std::array<uint16_t, 8>, 256> table{};
    for (unsigned byte = 0; byte < table.size(); ++byte) {
      for (unsigned rest = byte, i = 0; rest != 0; rest &= rest - 1)
        table[byte][i++] = std::countr_zero(rest);
    }
    return table;
  }();

  std::array<uint16_t, kBlock> places_;
  size_t size_ = 0;
};

}  // namespace tensorkeep::codec

#endif  // TENSORKEEP_TENSOR_CODEC_BITS_H_
