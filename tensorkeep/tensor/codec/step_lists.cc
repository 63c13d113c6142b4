#include "tensorkeep/tensor/codec/step_lists.h"

#include <algorithm>
#include <array>
#include <bit>
#include <iterator>
#include <string_view>
#include <utility>

#include "tensorkeep/base/vectorized.h"
#include "tensorkeep/tensor/codec/bits.h"
#include "tensorkeep/tensor/codec/plane.h"
#include "tensorkeep/tensor/codec/scratch.h"

namespace tensorkeep::codec {
namespace {

// A symbol of a dense list stands for this many leading bits of a step.
constexpr int kLeadingBits = 4;
constexpr uint32_t kSymbolsPerWidth = 1 << (kLeadingBits - 1);
constexpr uint32_t kDenseSymbols = (34 - kLeadingBits) * kSymbolsPerWidth;

constexpr int kMaxGapBits = 6;

void WriteUint(uint64_t value, std::string& frame) {
  RecordWriter out;
  out.Uint(value);
  frame += out.bytes();
}

int LowBitsOf(uint32_t step) {
  return std::max(static_cast<int>(std::bit_width(step)) - kLeadingBits, 0);
}

constexpr uint8_t LowBitsOfSymbol(uint8_t symbol) {
  return std::max<uint8_t>(symbol / kSymbolsPerWidth, 1) - 1;
}

// For each symbol: its bits in their place, and how many bits follow them.
constexpr auto kSymbolParts = [] {
  std::array<std::pair<uint32_t, uint32_t>, kDenseSymbols> parts{};
  for (uint32_t symbol = 0; symbol < kDenseSymbols; ++symbol) {
    const uint32_t low = LowBitsOfSymbol(symbol);
    parts[symbol] = {(symbol - low * kSymbolsPerWidth) << low, low};
  }
  return parts;
}();

// Its symbols, after their number, which is at most `most`.
std::string_view ReadSymbols(RecordReader& frame, size_t most) {
  const uint64_t count = frame.Uint();
  if (count > most) frame.Fail();
  if (!frame.ok() || count == 0) return {};
  const char* symbols =
      ReadPlane(frame, {RoomFor(Room::kPlanes, count), count});
  return frame.ok() ? std::string_view(symbols, count) : std::string_view();
}

void WriteSymbols(std::string_view symbols, std::string& frame) {
  WriteUint(symbols.size(), frame);
  if (!symbols.empty()) WritePlane(symbols, Repeats::kUnlikely, frame);
}

// Enough for most gaps, unless that leaves too few for the steps.
int GapBitsFor(std::span<const uint32_t> steps, size_t size) {
  int bits = std::min<int>(
      kMaxGapBits,
      std::bit_width(size / std::max<size_t>(steps.size(), 1)) + 2);
  const auto too_large = [&](uint32_t step) { return step >= 0xffU >> bits; };
  while (bits > 1 && static_cast<size_t>(std::ranges::count_if(
                         steps, too_large)) > steps.size() / 8) {
    --bits;
  }
  return bits;
}

}  // namespace

void WriteDense(std::span<const uint32_t> steps, std::string& frame) {
  char* const symbols =
      RoomFor(Room::kPlanes, steps.size() * (1 + sizeof(uint32_t)) + 8);
  char* const low_bits = symbols + steps.size();
  const size_t bit_count = RunVectorized([=] {
    size_t at = 0;
    uint64_t pending = 0;
    for (size_t i = 0; i < steps.size(); ++i) {
      const uint32_t step = steps[i];
      const int low = LowBitsOf(step);
      symbols[i] = static_cast<char>(low * kSymbolsPerWidth + (step >> low));
      pending |= uint64_t{step & ((1U << low) - 1)} << at % 8;
      StoreAt(low_bits + at / 8, 0, pending);
      pending >>= (at % 8 + low) / 8 * 8;
      at += low;
    }
    return at;
  });
  WriteSymbols({symbols, steps.size()}, frame);
  WriteUint((bit_count + 7) / 8, frame);
  frame.append(low_bits, (bit_count + 7) / 8);
}

size_t ReadDense(RecordReader& frame, std::span<uint32_t> room) {
  const std::string_view symbols = ReadSymbols(frame, room.size());
  const std::string_view low_bits = frame.Text();
  if (!frame.ok()) return 0;
  const bool fits = RunVectorized([=] {
    // These checks go first, since they take many symbols at a time.
    uint8_t largest = 0;
    uint32_t bit_count = 0;
    for (const uint8_t symbol : symbols) {
      largest = std::max(largest, symbol);
      bit_count += LowBitsOfSymbol(symbol);
    }
    if (largest >= kDenseSymbols || (bit_count + 7) / 8 != low_bits.size())
      return false;
    // With room to read a whole word at any of its bytes.
    char* const bits = RoomFor(Room::kSteps, low_bits.size() + 8);
    low_bits.copy(bits, low_bits.size());
    uint32_t* out = room.data();
    size_t at = 0;
    for (const uint8_t symbol : symbols) {
      const auto [leading, low] = kSymbolParts[symbol];
      *out++ = leading | (LoadAt<uint64_t>(bits + at / 8, 0) >> at % 8 &
                          ((1ULL << low) - 1));
      at += low;
    }
    return true;
  });
  if (!fits) frame.Fail();
  return frame.ok() ? symbols.size() : 0;
}

void WriteSparse(std::span<const uint32_t> steps,
                 std::span<const uint32_t> places, size_t size,
                 std::string& frame) {
  const int gap_bits = GapBitsFor(steps, size);
  const int step_bits = 8 - gap_bits;
  const uint32_t escape = 0xffU >> gap_bits;
  const uint32_t longest = 0xffU >> step_bits;
  std::vector<uint32_t> large;
  std::ranges::copy_if(steps, std::back_inserter(large),
                       [=](uint32_t step) { return step >= escape; });
  WriteUint(size, frame);
  WriteUint(gap_bits, frame);
  WriteDense(large, frame);

  char* const symbols = RoomFor(Room::kPlanes, size);
  size_t count = 0;
  uint32_t next = 0;
  for (size_t i = 0; i < steps.size(); ++i) {
    uint32_t gap = places[i] - next;
    // A longer gap takes steps of 0.
    for (; gap > longest; gap -= longest + 1)
      symbols[count++] = static_cast<char>(longest << step_bits);
    symbols[count++] =
        static_cast<char>(gap << step_bits | std::min(steps[i], escape));
    next = places[i] + 1;
  }
  WriteSymbols({symbols, count}, frame);
}

SparseCounts ReadSparse(RecordReader& frame, std::span<uint32_t> room,
                        uint64_t* changed, size_t first) {
  const uint64_t size = frame.Uint();
  const uint64_t gap_bits = frame.Uint();
  if (size > room.size() || gap_bits > kMaxGapBits) frame.Fail();
  if (!frame.ok()) return {};
  uint32_t* const large =
      OfThisThread<std::array<uint32_t, kMaxFloats>>().data();
  const size_t large_count = ReadDense(frame, {large, size});
  const std::string_view symbols = ReadSymbols(frame, size);

  const bool fits = RunVectorized([=, out = room.data()] {
    const uint32_t step_bits = 8 - gap_bits;
    const uint32_t escape = 0xffU >> gap_bits;
    // First all that can be done for many symbols at a time.
    uint32_t gaps = 0;
    uint32_t escapes = 0;
    for (size_t i = 0; i < symbols.size(); ++i) {
      const uint32_t symbol = static_cast<uint8_t>(symbols[i]);
      out[i] = symbol & escape;
      gaps += symbol >> step_bits;
      escapes += (symbol & escape) == escape ? 1 : 0;
    }
    if (gaps + symbols.size() > size || escapes != large_count) return false;
    const uint32_t* next_large = large;
    size_t place = first - 1;
    for (size_t i = 0; i < symbols.size(); ++i) {
      place += (uint32_t{static_cast<uint8_t>(symbols[i])} >> step_bits) + 1;
      changed[place / 64] |= 1ULL << place % 64;
      if (out[i] == escape) [[unlikely]]
        out[i] = *next_large++;
    }
    return true;
  });
  if (fits) return {.elements = size, .steps = symbols.size()};
  frame.Fail();
  return {};
}

}  // namespace tensorkeep::codec
