// Bits and integers at any address. A bitmap starts at the low bit of its first
// byte. All functions are pure.

#ifndef TENSORKEEP_TENSOR_CODEC_BITS_H_
#define TENSORKEEP_TENSOR_CODEC_BITS_H_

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

}  // namespace tensorkeep::codec

#endif  // TENSORKEEP_TENSOR_CODEC_BITS_H_
