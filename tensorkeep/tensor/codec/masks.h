// Masks with a bit for each of many elements, made and taken apart with the
// CPU's best instructions. All functions are pure.

#ifndef TENSORKEEP_TENSOR_CODEC_MASKS_H_
#define TENSORKEEP_TENSOR_CODEC_MASKS_H_

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <numeric>

#include "tensorkeep/base/vectorized.h"
#include "tensorkeep/tensor/codec/bits.h"
#include "tensorkeep/tensor/codec/instructions.h"

namespace tensorkeep::codec {

// A mask covers a *group* of elements. A *block* of groups fits in the CPU's
// first cache, so it can take many short passes.
inline constexpr size_t kGroup = 64;
inline constexpr size_t kBlockGroups = 64;
inline constexpr size_t kBlock = kGroup * kBlockGroups;
using BlockBits = std::array<uint64_t, kBlockGroups>;

// What a loop needs of masks, in plain C++. A group's bytes are below 128, and
// aligned to its size.
struct Portable {
  // A bit for each byte of the group that is below `limit`.
  static uint64_t Below(const uint8_t* group, size_t limit) {
    return Where(group, [=](uint8_t c) { return c < limit; });
  }

  static uint64_t Equal(const uint8_t* group, size_t wanted) {
    return Where(group, [=](uint8_t c) { return c == wanted; });
  }

  // Spreads the low `bits` over the places that `mask` has set.
  static uint64_t Deposit(uint64_t bits, uint64_t mask) {
    uint64_t spread = 0;
    for (; mask != 0; mask &= mask - 1, bits >>= 1)
      spread |= mask & -mask & -(bits & 1);
    return spread;
  }

  // Writes `first` plus the place of each bit that is set, and may overwrite
  // the rest of the room for a whole group.
  static void List(uint64_t bits, uint16_t first, uint16_t* out) {
    using Eight [[gnu::vector_size(16)]] = uint16_t;
    Eight firsts = Eight{} + first;
    for (size_t i = 0; i < 8; ++i, bits >>= 8, firsts += 8) {
      const Eight places =
          std::bit_cast<Eight>(kPlacesInByte[bits & 0xff]) + firsts;
      std::memcpy(out, &places, sizeof(places));
      out += std::popcount(bits & 0xff);
    }
  }

 private:
  static uint64_t Where(const uint8_t* group, auto holds) {
    std::array<char, kGroup> each;
    for (size_t i = 0; i < kGroup; ++i) each[i] = holds(group[i]) ? 1 : 0;
    // Gathers the low bits of eight bytes in the top one.
    constexpr uint64_t kGather = 0x0102040810204080;
    uint64_t bits = 0;
    for (size_t i = 0; i < 8; ++i)
      bits |= LoadAt<uint64_t>(each.data(), i) * kGather >> 56 << 8 * i;
    return bits;
  }

  alignas(16) static constexpr auto kPlacesInByte = [] {
    std::array<std::array<uint16_t, 8>, 256> table{};
    for (unsigned byte = 0; byte < table.size(); ++byte) {
      for (unsigned rest = byte, i = 0; rest != 0; rest &= rest - 1)
        table[byte][i++] = std::countr_zero(rest);
    }
    return table;
  }();
};

#ifdef __x86_64__
// NOLINTBEGIN(portability-simd-intrinsics): Portable is the other way.
struct Avx2 : Portable {
  [[gnu::target("avx2")]] static uint64_t Below(const uint8_t* group,
                                                size_t limit) {
    const auto* halves = reinterpret_cast<const __m256i*>(group);
    const __m256i limits = _mm256_set1_epi8(static_cast<char>(limit));
    return MaskOf(_mm256_cmpgt_epi8(limits, halves[0]),
                  _mm256_cmpgt_epi8(limits, halves[1]));
  }

  [[gnu::target("avx2")]] static uint64_t Equal(const uint8_t* group,
                                                size_t wanted) {
    const auto* halves = reinterpret_cast<const __m256i*>(group);
    const __m256i all = _mm256_set1_epi8(static_cast<char>(wanted));
    return MaskOf(_mm256_cmpeq_epi8(all, halves[0]),
                  _mm256_cmpeq_epi8(all, halves[1]));
  }

  [[gnu::target("bmi2")]] static uint64_t Deposit(uint64_t bits,
                                                  uint64_t mask) {
    return _pdep_u64(bits, mask);
  }

 private:
  [[gnu::target("avx2")]] static uint64_t MaskOf(__m256i low, __m256i high) {
    return uint64_t{static_cast<uint32_t>(_mm256_movemask_epi8(high))} << 32 |
           static_cast<uint32_t>(_mm256_movemask_epi8(low));
  }
};

#define TK_AVX512 \
  gnu::target("avx512f,avx512bw,avx512vl,avx512vbmi2,bmi,bmi2,popcnt")

struct Avx512 : Avx2 {
  [[TK_AVX512]] static uint64_t Below(const uint8_t* group, size_t limit) {
    return _mm512_cmplt_epu8_mask(_mm512_load_si512(group),
                                  _mm512_set1_epi8(static_cast<char>(limit)));
  }

  [[TK_AVX512]] static uint64_t Equal(const uint8_t* group, size_t wanted) {
    return _mm512_cmpeq_epu8_mask(_mm512_load_si512(group),
                                  _mm512_set1_epi8(static_cast<char>(wanted)));
  }

  [[TK_AVX512]] static void List(uint64_t bits, uint16_t first, uint16_t* out) {
    __m512i places =
        _mm512_add_epi16(_mm512_loadu_si512(kRising.data()),
                         _mm512_set1_epi16(static_cast<int16_t>(first)));
    for (const uint32_t half : {bits & 0xffffffff, bits >> 32}) {
      _mm512_storeu_si512(out, _mm512_maskz_compress_epi16(half, places));
      out += std::popcount(half);
      places = _mm512_add_epi16(places, _mm512_set1_epi16(kRising.size()));
    }
  }

  template <typename Loop>
  [[TK_AVX512, gnu::flatten]] static auto Run(Loop loop) {
    return loop(Avx512());
  }

 private:
  static constexpr auto kRising = [] {
    std::array<uint16_t, kGroup / 2> places{};
    std::iota(places.begin(), places.end(), 0);
    return places;
  }();
};

#undef TK_AVX512
// NOLINTEND(portability-simd-intrinsics)
#endif

// Calls `loop` with Portable or its like, and compiles it for the same CPU.
template <typename Loop>
auto WithMasks([[maybe_unused]] Instructions most, Loop loop) {
#ifdef __x86_64__
  if (most >= Instructions::kFastest && __builtin_cpu_supports("avx512vbmi2"))
    return Avx512::Run(loop);
  if (most >= Instructions::kAvx2 && HasAvx2())
    return WithAvx2([&] { return loop(Avx2()); });
#endif
  return loop(Portable());
}

// The places of the bits that are set in a block's first groups, in order. A
// loop over each group's bits costs more, as the CPU cannot foresee its end.
class SetBits {
 public:
  template <typename Cpu>
  SetBits(Cpu, const BlockBits& bits, size_t groups) {
    size_t size = 0;
    for (size_t g = 0; g < groups; ++g) {
      Cpu::List(bits[g], g * kGroup, &places_[size]);
      size += std::popcount(bits[g]);
    }
    size_ = size;
  }

  const uint16_t* begin() const { return places_.data(); }
  const uint16_t* end() const { return begin() + size_; }

 private:
  std::array<uint16_t, kBlock> places_;
  size_t size_ = 0;
};

}  // namespace tensorkeep::codec

#endif  // TENSORKEEP_TENSOR_CODEC_MASKS_H_
