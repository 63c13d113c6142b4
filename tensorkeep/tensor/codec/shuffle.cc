#include "tensorkeep/tensor/codec/shuffle.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <utility>

#include "tensorkeep/base/vectorized.h"
#include "tensorkeep/tensor/codec/bits.h"
#include "tensorkeep/tensor/codec/masks.h"

namespace tensorkeep::codec {
namespace {

template <typename T, int kRotation, size_t... kPlane>
void SplitAs(const char* __restrict elements, size_t count,
             char* __restrict out, std::index_sequence<kPlane...>) {
#ifndef __clang__
#pragma GCC ivdep  // The planes do not overlap.
#endif
  for (size_t i = 0; i < count; ++i) {
    const T value = std::rotl(LoadAt<T>(elements, i), kRotation);
    ((out[kPlane * count + i] = static_cast<char>(value >> 8 * kPlane)), ...);
  }
}

template <typename T, int kRotation, size_t... kPlane>
void JoinAs(Planes planes, size_t count, char* __restrict out,
            std::index_sequence<kPlane...>) {
  for (size_t i = 0; i < count; ++i) {
    const T value =
        ((T{static_cast<uint8_t>(planes[kPlane][i])} << 8 * kPlane) | ...);
    StoreAt<T>(out, i, std::rotr(value, kRotation));
  }
}

template <typename T, typename Cpu>
size_t SubtractAs(const char* __restrict elements, const char* __restrict base,
                  size_t count, char* changed, char* steps) {
  size_t kept = 0;
  for (size_t start = 0; start < count; start += kBlock) {
    const size_t size = std::min(kBlock, count - start);
    const size_t groups = (size + kGroup - 1) / kGroup;
    std::array<T, kBlock> block;
    alignas(kGroup) std::array<uint8_t, kBlock> differs;
    for (size_t i = 0; i < size; ++i) {
      block[i] = Zigzag<T>(LoadAt<T>(elements, start + i) -
                           LoadAt<T>(base, start + i));
      differs[i] = block[i] != 0 ? 1 : 0;
    }
    std::fill(differs.begin() + size, differs.begin() + groups * kGroup, 0);
    BlockBits bits;
    for (size_t g = 0; g < groups; ++g)
      bits[g] = Cpu::Equal(&differs[g * kGroup], 1);
    std::memcpy(changed + start / 8, bits.data(), (size + 7) / 8);
    for (const size_t i : SetBits(Cpu(), bits, groups))
      StoreAt<T>(steps, kept++, block[i]);
  }
  return kept;
}

template <typename T>
void AddAs(std::string_view changed, const char* steps, char* base) {
  size_t taken = 0;
  for (size_t at = 0; at < changed.size(); at += sizeof(uint64_t)) {
    for (uint64_t bits = BitsAt(changed, at); bits != 0; bits &= bits - 1) {
      const size_t i = 8 * at + std::countr_zero(bits);
      StoreAt<T>(base, i,
                 LoadAt<T>(base, i) + Unzigzag(LoadAt<T>(steps, taken++)));
    }
  }
}

// Calls `loop` with an unsigned integer of that many bytes.
template <typename Loop>
auto ForWidth(size_t width, Loop loop) {
  if (width == 1) return loop(uint8_t{});
  if (width == 2) return loop(uint16_t{});
  if (width == 4) return loop(uint32_t{});
  return loop(uint64_t{});
}

template <typename Loop>
auto DispatchOn(size_t width, Loop loop) {
  return RunVectorized([&] { return ForWidth(width, loop); });
}

}  // namespace

void Split(Element element, const char* elements, size_t count, char* out) {
  DispatchOn(element.width, [=]<typename T>(T) {
    constexpr auto kPlanes = std::make_index_sequence<sizeof(T)>();
    if (element.rotated) return SplitAs<T, 1>(elements, count, out, kPlanes);
    SplitAs<T, 0>(elements, count, out, kPlanes);
  });
}

void Join(Element element, const Planes& planes, size_t count, char* out) {
  DispatchOn(element.width, [=]<typename T>(T) {
    constexpr auto kPlanes = std::make_index_sequence<sizeof(T)>();
    if (element.rotated) return JoinAs<T, 1>(planes, count, out, kPlanes);
    JoinAs<T, 0>(planes, count, out, kPlanes);
  });
}

size_t Subtract(size_t width, const char* elements, const char* base,
                size_t count, char* changed, char* steps,
                Instructions instructions) {
  return WithMasks(instructions, [=]<typename Cpu>(Cpu) {
    return ForWidth(width, [=]<typename T>(T) {
      return SubtractAs<T, Cpu>(elements, base, count, changed, steps);
    });
  });
}

void Add(size_t width, std::string_view changed, const char* steps,
         char* base) {
  DispatchOn(width, [=]<typename T>(T) { AddAs<T>(changed, steps, base); });
}

size_t CountBits(std::string_view bytes) {
  return RunVectorized([=] {
    size_t count = 0;
    for (size_t at = 0; at < bytes.size(); at += sizeof(uint64_t)) {
      count += std::popcount(BitsAt(bytes, at));
    }
    return count;
  });
}

}  // namespace tensorkeep::codec
