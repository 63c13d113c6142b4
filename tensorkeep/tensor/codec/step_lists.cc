#include "tensorkeep/tensor/codec/step_lists.h"

#include <algorithm>
#include <array>
#include <bit>
#include <iterator>
#include <string_view>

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
    size_t at = 0;
    for (size_t i = 0; i < symbols.size(); ++i) {
      const uint32_t symbol = static_cast<uint8_t>(symbols[i]);
      if (symbol >= kDenseSymbols || at > 8 * low_bits.size()) return false;
      const uint32_t low = std::max(symbol / kSymbolsPerWidth, 1U) - 1;
      room[i] = (symbol - low * kSymbolsPerWidth) << low |
                (BitsAt(low_bits, at / 8) >> at % 8 & ((1U << low) - 1));
      at += low;
    }
    return (at + 7) / 8 == low_bits.size();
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
  auto& large_room = OfThisThread<std::array<uint32_t, kMaxFloats>>();
  const std::span<const uint32_t> large(
      large_room.data(), ReadDense(frame, std::span(large_room).first(size)));
  const std::string_view symbols = ReadSymbols(frame, size);

  SparseCounts counts{.elements = size};
  const bool fits = RunVectorized([=, out = room.data(), &counts] {
    const uint32_t step_bits = 8 - gap_bits;
    const uint32_t escape = 0xffU >> gap_bits;
    size_t place = first;
    size_t kept = 0;
    size_t escaped = 0;
    for (const uint8_t symbol : symbols) {
      uint32_t step = symbol & escape;
      place += symbol >> step_bits;
      if (place >= first + size) return false;
      if (step == escape) [[unlikely]] {
        if (escaped == large.size()) return false;
        step = large[escaped++];
      }
      const uint64_t moves = step != 0 ? 1 : 0;
      changed[place / 64] |= moves << place % 64;
      out[kept] = step;
      kept += moves;
      ++place;
    }
    counts.steps = kept;
    return escaped == large.size();
  });
  if (!fits) frame.Fail();
  return counts;
}

}  // namespace tensorkeep::codec
