#include "tensorkeep/tensor/codec/sorted_delta.h"

#include <algorithm>
#include <array>
#include <bit>

#include "tensorkeep/tensor/codec/bits.h"
#include "tensorkeep/tensor/codec/masks.h"
#include "tensorkeep/tensor/codec/scratch.h"
#include "tensorkeep/tensor/codec/step_lists.h"

namespace tensorkeep::codec {
namespace {

constexpr size_t kMaxClasses = 32;
// Each costs the decoder a pass over all elements.
constexpr size_t kMaxSparseClasses = 7;
constexpr size_t kExponents = 256;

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
};

// The class of each element of one block. Those past its end have a class that
// no mask selects.
class BlockClasses {
 public:
  template <typename F>
  BlockClasses(F, const Classes& classes, const char* __restrict elements,
               size_t size)
      : groups_((size + kGroup - 1) / kGroup) {
    const uint8_t first = classes.lowest;
    const auto last = static_cast<uint8_t>(classes.count - 1);
    for (size_t i = 0; i < size; ++i) {
      const auto exponent = static_cast<uint8_t>(
          F::ExponentOf(LoadAt<typename F::T>(elements, i)));
      of_[i] = std::min(static_cast<uint8_t>(std::max(exponent, first) - first),
                        last);
    }
    std::fill(of_.begin() + size, of_.begin() + groups_ * kGroup, kMaxClasses);
  }

  size_t groups() const { return groups_; }
  const uint8_t* group(size_t index) const { return &of_[index * kGroup]; }
  uint8_t operator[](size_t element) const { return of_[element]; }

 private:
  const size_t groups_;
  alignas(kGroup) std::array<uint8_t, kBlock> of_;
};

// Calls `loop` with the element's Float, and with Portable or its like.
template <typename Loop>
void ForLayout(Element element, Instructions instructions, Loop loop) {
  WithMasks(instructions, [&](auto cpu) {
    if (element.width == 4) return loop(Float<uint32_t, 23>(), cpu);
    if (element.rotated) return loop(Float<uint16_t, 7>(), cpu);
    loop(Float<uint16_t, 10>(), cpu);
  });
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
  size_t listed = 0;
  size_t taken = 0;
  // Which of a group's elements a sparse class has, and how many come before.
  // The first row is for the dense classes, which need no places.
  struct Members {
    uint64_t mask = 0;
    uint32_t before = 0;
  };
  std::array<std::array<Members, kBlockGroups>, 1 + kMaxSparseClasses> members;
  for (size_t start = 0; start < count; start += kBlock) {
    const BlockClasses block(F(), classes, base.data() + start * sizeof(T),
                             std::min(kBlock, count - start));
    BlockBits moved;
    BlockBits wanted;
    for (size_t g = 0; g < block.groups(); ++g) {
      moved[g] = BitsAt(changed, start / 8 + g * sizeof(uint64_t));
      wanted[g] = moved[g] | Cpu::Below(block.group(g), classes.dense);
    }
    for (size_t c = classes.dense; c < classes.count; ++c) {
      uint32_t size = sizes[c];
      for (size_t g = 0; g < block.groups(); ++g) {
        const uint64_t mask = Cpu::Equal(block.group(g), c);
        members[1 + c - classes.dense][g] = {mask, size};
        size += std::popcount(mask);
      }
      sizes[c] = size;
    }
    for (const size_t i : SetBits(Cpu(), wanted, block.groups())) {
      const size_t c = block[i];
      const auto [mask, before] =
          members[std::max(1 + c, classes.dense) - classes.dense][i / kGroup];
      const uint64_t moves = moved[i / kGroup] >> i % kGroup & 1;
      steps[listed] = LoadAt<T>(given_steps, taken) & -moves;
      taken += moves;
      places[listed] =
          before + std::popcount(mask & ((1ULL << i % kGroup) - 1));
      class_of[listed++] = c;
      ++starts[c + 1];
    }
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

// A bit for each element of the block that has a step. It takes the bits of
// each sparse class from `changed`, and moves `next_bit` past them.
template <typename Cpu>
BlockBits FindMoving(const Classes& classes, const BlockClasses& block,
                     const uint64_t* changed, std::span<size_t> next_bit) {
  BlockBits moving;
  for (size_t g = 0; g < block.groups(); ++g)
    moving[g] = Cpu::Below(block.group(g), classes.dense);
  for (size_t c = classes.dense; c < classes.count; ++c) {
    size_t at = next_bit[c];
    for (size_t g = 0; g < block.groups(); ++g) {
      const uint64_t mask = Cpu::Equal(block.group(g), c);
      const uint64_t* const words = changed + at / 64;
      moving[g] |=
          Cpu::Deposit(words[0] >> at % 64 | words[1] << 1 << ~at % 64, mask);
      at += std::popcount(mask);
    }
    next_bit[c] = at;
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

  for (uint32_t& step : steps.first(starts.steps[classes.count]))
    step = Unzigzag<T>(step);

  std::array<const uint32_t*, kMaxClasses> next_step{};
  for (size_t c = 0; c < classes.count; ++c)
    next_step[c] = steps.data() + starts.steps[c];
  auto next_bit = starts.bits;
  for (size_t start = 0; start < count; start += kBlock) {
    char* const values = elements.data() + start * sizeof(T);
    const BlockClasses block(F(), classes, values,
                             std::min(kBlock, count - start));
    const BlockBits moving = FindMoving<Cpu>(classes, block, changed, next_bit);
    for (const size_t i : SetBits(Cpu(), moving, block.groups())) {
      StoreAt<T>(values, i, LoadAt<T>(values, i) + *next_step[block[i]]++);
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
