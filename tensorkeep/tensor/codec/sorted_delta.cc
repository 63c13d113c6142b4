#include "tensorkeep/tensor/codec/sorted_delta.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <algorithm>
#include <array>
#include <bit>

#include "tensorkeep/base/vectorized.h"
#include "tensorkeep/tensor/codec/bits.h"
#include "tensorkeep/tensor/codec/scratch.h"
#include "tensorkeep/tensor/codec/step_lists.h"

namespace tensorkeep::codec {
namespace {

// The elements that one mask covers.
constexpr size_t kGroup = 64;
constexpr size_t kMaxClasses = 32;
// Each costs the decoder a pass over all elements.
constexpr size_t kMaxSparseClasses = 7;
constexpr size_t kExponents = 256;

using GroupClasses = std::array<char, kGroup>;

template <typename Bits, int kMantissaBits>
struct Float {
  using T = Bits;
  static T ExponentOf(T value) {
    return static_cast<T>(value << 1) >> (kMantissaBits + 1);
  }
};

// Class i has the exponent `lowest` + i. The first and the last also have those
// beyond. The first `dense` classes have dense lists, and the others sparse.
struct Classes {
  uint8_t lowest = 0;
  size_t dense = 0;
  size_t count = 0;

  // Those past the end get a class that no mask selects.
  template <typename F>
  void OfGroup(const char* elements, size_t size, GroupClasses& out) const {
    const auto last = static_cast<uint8_t>(count - 1);
    const auto classify = [&, first = lowest](size_t i) {
      const auto exponent = static_cast<uint8_t>(
          F::ExponentOf(LoadAt<typename F::T>(elements, i)));
      out[i] = static_cast<char>(std::min(
          static_cast<uint8_t>(std::max(exponent, first) - first), last));
    };
    if (size == kGroup) {  // A fixed count, which the compiler unrolls.
      for (size_t i = 0; i < kGroup; ++i) classify(i);
      return;
    }
    out.fill(kMaxClasses);
    for (size_t i = 0; i < size; ++i) classify(i);
  }
};

struct Portable {
  // A bit for each element whose class is below `limit`.
  static uint64_t Below(const GroupClasses& classes, size_t limit) {
    GroupClasses below;
    for (size_t i = 0; i < kGroup; ++i)
      below[i] = classes[i] < static_cast<char>(limit) ? 1 : 0;
    return GatherBits(below.data());
  }

  // Spreads the low `bits` over the places that `mask` has set.
  static uint64_t Deposit(uint64_t bits, uint64_t mask) {
    uint64_t spread = 0;
    for (; mask != 0; mask &= mask - 1, bits >>= 1)
      spread |= mask & -mask & -(bits & 1);
    return spread;
  }
};

#ifdef __x86_64__
// NOLINTBEGIN(portability-simd-intrinsics): Portable is the other way.
struct Avx2 {
  [[gnu::target("avx2")]] static uint64_t Below(const GroupClasses& classes,
                                                size_t limit) {
    const auto* halves = reinterpret_cast<const __m256i*>(classes.data());
    const __m256i limits = _mm256_set1_epi8(static_cast<char>(limit));
    const uint32_t low = _mm256_movemask_epi8(
        _mm256_cmpgt_epi8(limits, _mm256_loadu_si256(halves)));
    const uint32_t high = _mm256_movemask_epi8(
        _mm256_cmpgt_epi8(limits, _mm256_loadu_si256(halves + 1)));
    return uint64_t{high} << 32 | low;
  }

  [[gnu::target("bmi2")]] static uint64_t Deposit(uint64_t bits,
                                                  uint64_t mask) {
    return _pdep_u64(bits, mask);
  }
};
// NOLINTEND(portability-simd-intrinsics)
#endif

// Calls `loop` with the element's Float, and with Portable or its like.
template <typename Loop>
void ForLayout(Element element, Instructions instructions, Loop loop) {
  const auto with = [&](auto cpu) {
    if (element.width == 4) return loop(Float<uint32_t, 23>(), cpu);
    if (element.rotated) return loop(Float<uint16_t, 7>(), cpu);
    loop(Float<uint16_t, 10>(), cpu);
  };
#ifdef __x86_64__
  if (instructions == Instructions::kFastest && HasAvx2())
    return WithAvx2([&] { with(Avx2()); });
#endif
  with(Portable());
}

// From a sample of the groups.
template <typename F>
Classes ChooseClasses(std::string_view base, std::string_view changed) {
  using T = typename F::T;
  constexpr size_t kSampledGroups = 509;
  const char* const elements = base.data();
  const size_t count = base.size() / sizeof(T);
  std::array<size_t, kExponents> seen{};
  std::array<size_t, kExponents> moved{};
  const size_t stride = (count / kGroup / kSampledGroups | 1) * kGroup;
  size_t total = 0;
  for (size_t start = 0; start < count; start += stride) {
    const uint64_t bits = BitsAt(changed, start / 8);
    for (size_t i = 0; i < std::min(kGroup, count - start); ++i, ++total) {
      const size_t exponent = F::ExponentOf(LoadAt<T>(elements, start + i));
      ++seen[exponent];
      moved[exponent] += bits >> i & 1;
    }
  }
  // A class with fewer elements would not pay for its table of codes.
  const size_t few = total * 128 / std::max<size_t>(count, 1);
  size_t low = 0;
  for (size_t below = seen[low]; below <= few && low + 1 < kExponents;)
    below += seen[++low];
  size_t high = kExponents - 1;
  for (size_t above = moved[high]; above <= few && high > low;)
    above += moved[--high];
  // The last class has those that hardly change at all.
  high = std::min(high + 1, kExponents - 1);
  low = std::max(low + kMaxClasses, high + 1) - kMaxClasses;

  size_t sparse = 0;
  for (; sparse < kMaxSparseClasses && low + sparse <= high; ++sparse) {
    if (moved[high - sparse] * 5 > seen[high - sparse] * 3) break;
  }
  return {.lowest = static_cast<uint8_t>(low),
          .dense = high + 1 - low - sparse,
          .count = high + 1 - low};
}

struct WritingRoom {
  std::array<uint32_t, kMaxFloats> steps;
  std::array<uint32_t, kMaxFloats> places;
  std::array<uint8_t, kMaxFloats> classes;
  std::array<uint32_t, 2 * kMaxFloats> sorted;
};

// With a wrong base, a class reads on past its own list, by at most the number
// of elements. So there is room for twice that.
struct ReadingRoom {
  std::array<uint32_t, 2 * kMaxFloats> steps;
  std::array<uint64_t, 2 * kMaxFloats / 64 + 2> changed;
};

template <typename F, typename Cpu>
void WriteClasses(std::string_view base, std::string_view changed,
                  const char* given_steps, std::string& frame) {
  using T = typename F::T;
  const size_t count = base.size() / sizeof(T);
  const Classes classes = ChooseClasses<F>(base, changed);
  auto& room = OfThisThread<WritingRoom>();
  uint32_t* const steps = room.steps.data();
  uint32_t* const places = room.places.data();
  uint8_t* const class_of = room.classes.data();

  // First each step in its own order, with its class and its place there.
  std::array<uint32_t, kMaxClasses> sizes{};
  std::array<size_t, kMaxClasses + 1> starts{};
  std::array<uint64_t, kMaxClasses> masks{};
  size_t listed = 0;
  size_t taken = 0;
  for (size_t start = 0; start < count; start += kGroup) {
    GroupClasses group;
    classes.OfGroup<F>(base.data() + start * sizeof(T),
                       std::min(kGroup, count - start), group);
    const uint64_t dense = Cpu::Below(group, classes.dense);
    uint64_t below = dense;
    for (size_t c = classes.dense; c < classes.count; ++c) {
      masks[c] = Cpu::Below(group, c + 1) ^ below;
      below |= masks[c];
    }
    const uint64_t moved = BitsAt(changed, start / 8);
    for (uint64_t bits = moved | dense; bits != 0; bits &= bits - 1) {
      const int i = std::countr_zero(bits);
      const auto c = static_cast<uint8_t>(group[i]);
      const uint64_t moves = moved >> i & 1;
      steps[listed] = LoadAt<T>(given_steps, taken) & -moves;
      taken += moves;
      places[listed] = sizes[c] + std::popcount(masks[c] & ((1ULL << i) - 1));
      class_of[listed++] = c;
      ++starts[c + 1];
    }
    for (size_t c = classes.dense; c < classes.count; ++c)
      sizes[c] += std::popcount(masks[c]);
  }

  for (size_t c = 0; c < classes.count; ++c) starts[c + 1] += starts[c];
  const std::span<uint32_t> sorted_steps = room.sorted;
  const std::span sorted_places = sorted_steps.subspan(listed);
  std::array<size_t, kMaxClasses + 1> next = starts;
  for (size_t i = 0; i < listed; ++i) {
    const size_t to = next[class_of[i]]++;
    sorted_steps[to] = steps[i];
    sorted_places[to] = places[i];
  }

  RecordWriter head;
  head.Uint(classes.lowest);
  head.Uint(classes.dense);
  head.Uint(classes.count - classes.dense);
  frame += head.bytes();
  for (size_t c = 0; c < classes.count; ++c) {
    const size_t size = starts[c + 1] - starts[c];
    if (c < classes.dense) {
      WriteDense(sorted_steps.subspan(starts[c], size), frame);
    } else {
      WriteSparse(sorted_steps.subspan(starts[c], size),
                  sorted_places.subspan(starts[c], size), sizes[c], frame);
    }
  }
}

Classes ReadClasses(RecordReader& frame) {
  const uint64_t lowest = frame.Uint();
  const uint64_t dense = frame.Uint();
  const uint64_t sparse = frame.Uint();
  if (lowest >= kExponents || dense > kMaxClasses ||
      sparse > kMaxSparseClasses || dense + sparse == 0 ||
      dense + sparse > kMaxClasses) {
    frame.Fail();
    return {};
  }
  return {static_cast<uint8_t>(lowest), dense, dense + sparse};
}

// Where each class begins among all steps, and among the bits of sparse ones.
struct Starts {
  std::array<size_t, kMaxClasses + 1> steps{};
  std::array<size_t, kMaxClasses + 1> bits{};
};

Starts ReadLists(RecordReader& frame, const Classes& classes,
                 std::span<uint32_t> steps, uint64_t* changed) {
  Starts starts;
  size_t left = steps.size();
  for (size_t c = 0; c < classes.count && frame.ok(); ++c) {
    const std::span room = steps.subspan(starts.steps[c], left);
    SparseCounts counts;
    if (c < classes.dense) {
      counts.elements = counts.steps = ReadDense(frame, room);
    } else {
      counts = ReadSparse(frame, room, changed, starts.bits[c]);
      starts.bits[c + 1] = starts.bits[c] + counts.elements;
    }
    starts.steps[c + 1] = starts.steps[c] + counts.steps;
    left -= counts.elements;
  }
  if (left != 0) frame.Fail();
  return starts;
}

// A bit for each element of the group that has a step. It takes the bits of
// each sparse class from `changed`, and moves `next_bit` past them.
template <typename Cpu>
uint64_t FindMoving(const Classes& classes, const GroupClasses& group,
                    const uint64_t* changed, std::span<size_t> next_bit) {
  uint64_t below = Cpu::Below(group, classes.dense);
  uint64_t moving = below;
  for (size_t c = classes.dense; c < classes.count; ++c) {
    const uint64_t mask = Cpu::Below(group, c + 1) ^ below;
    const size_t word = next_bit[c] / 64;
    const size_t bit = next_bit[c] % 64;
    moving |= Cpu::Deposit(
        changed[word] >> bit | changed[word + 1] << 1 << (63 - bit), mask);
    next_bit[c] += std::popcount(mask);
    below |= mask;
  }
  return moving;
}

template <typename F, typename Cpu>
void ApplyClasses(RecordReader& frame, std::span<char> elements) {
  using T = typename F::T;
  const size_t count = elements.size() / sizeof(T);
  const Classes classes = ReadClasses(frame);
  auto& room = OfThisThread<ReadingRoom>();
  const std::span<uint32_t> steps = room.steps;
  uint64_t* const changed = room.changed.data();
  std::fill_n(changed, count / 64 + 2, 0);
  const Starts starts = ReadLists(frame, classes, steps.first(count), changed);
  if (!frame.ok()) return;

  std::array<const uint32_t*, kMaxClasses> next_step{};
  for (size_t c = 0; c < classes.count; ++c)
    next_step[c] = steps.data() + starts.steps[c];
  auto next_bit = starts.bits;
  for (size_t start = 0; start < count; start += kGroup) {
    char* const values = elements.data() + start * sizeof(T);
    GroupClasses group;
    classes.OfGroup<F>(values, std::min(kGroup, count - start), group);
    for (uint64_t moving = FindMoving<Cpu>(classes, group, changed, next_bit);
         moving != 0; moving &= moving - 1) {
      const int i = std::countr_zero(moving);
      const auto c = static_cast<uint8_t>(group[i]);
      const auto step = static_cast<T>(*next_step[c]++);
      StoreAt<T>(values, i, LoadAt<T>(values, i) + Unzigzag(step));
    }
  }
  for (size_t c = 0; c < classes.count; ++c) {
    if (next_step[c] != steps.data() + starts.steps[c + 1] ||
        next_bit[c] != starts.bits[c + 1]) {
      frame.Fail();
    }
  }
}

}  // namespace

bool HasExponent(Element element) {
  return element.width == 2 || element == Element{4, true};
}

void WriteSorted(Element element, std::string_view base,
                 std::string_view changed, const char* steps,
                 std::string& frame, Instructions instructions) {
  ForLayout(element, instructions, [&]<typename F, typename Cpu>(F, Cpu) {
    WriteClasses<F, Cpu>(base, changed, steps, frame);
  });
}

void ApplySorted(Element element, RecordReader& frame, std::span<char> elements,
                 Instructions instructions) {
  ForLayout(element, instructions, [&]<typename F, typename Cpu>(F, Cpu) {
    ApplyClasses<F, Cpu>(frame, elements);
  });
}

}  // namespace tensorkeep::codec
