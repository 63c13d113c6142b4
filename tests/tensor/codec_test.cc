#include "tensorkeep/tensor/codec/codec.h"

#include <random>
#include <string>
#include <vector>

#include "tensorkeep/base/digest.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/tensor/codec/shuffle.h"
#include "tensorkeep/tensor/codec/sorted_delta.h"
#include "tests/fuzz/seeds.h"
#include "tests/tensor/matchers.h"
#include "tests/tensor/weights.h"

namespace tensorkeep::codec {
namespace {

constexpr Element kBfloat16{2, true};
constexpr Element kElements[] = {{1},       {2}, kBfloat16, {4},
                                 {4, true}, {8}, {8, true}};

std::string RandomText(size_t size, uint32_t seed) {
  std::mt19937 random(seed);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

// Empty on failure.
std::string Expanded(std::string_view frame, size_t size,
                     std::string_view base = {}) {
  std::string out(size, '?');
  return Expand(frame, out, base).ok() ? out : "";
}

TEST(CodecTest, AnySizeAndElementComesBack) {
  for (const size_t size : {size_t{1000}, size_t{1001}, size_t{4095},
                            size_t{70'007}, kMaxChunkBytes}) {
    // At an odd address, as the pieces of a file may be.
    const std::string held = "x" + Weights(size, 1);
    const std::string_view base = std::string_view{held}.substr(1);
    const std::string plain = Tuned(std::string(base), 10, 2);
    for (const Element element : kElements) {
      SCOPED_TRACE(fmt::format("{} of {}", size, element.width));
      const std::string alone = Compress(base, element).value();
      EXPECT_TRUE(Expanded(alone, size) == base);
      EXPECT_EQ(Element::OfFrame(alone), element);
      const std::string delta = CompressAgainst(plain, base, element).value();
      EXPECT_TRUE(Expanded(delta, size, base) == plain);
      KeepAsSeed("codec", alone);
      KeepAsSeed("codec", delta);
    }
  }
}

TEST(CodecTest, WeightsComeCloseToTheirEntropy) {
  // Ten bits of sixteen; and 0.47 for where a tenth changed, and 0.1 for how.
  const std::string base = Weights(kMiB, 1);
  EXPECT_LT(Compress(base, kBfloat16)->size(), kMiB * 0.63);
  EXPECT_LT(CompressAgainst(Tuned(base, 10, 2), base, kBfloat16)->size(),
            kMiB * 0.045);
  EXPECT_LT(CompressAgainst(base, base, kBfloat16)->size(), 64);
  EXPECT_LT(Compress(std::string(kMiB, '\0'), {4, true})->size(), 256);
}

TEST(CodecTest, DifferencesWrapAround) {
  for (const Element element : kElements) {
    std::string base(4096, '\0');
    std::string plain = base;
    base.replace(0, 8, 8, '\xff');
    plain.replace(8, 8, 8, '\xff');
    plain[16 + element.width - 1] = '\x80';
    EXPECT_EQ(Expanded(*CompressAgainst(plain, base, element), 4096, base),
              plain);
  }
}

TEST(CodecTest, WhatGainsNothingGivesNoFrame) {
  const std::string noise = RandomText(100'000, 1);
  for (const Element element : kElements) {
    EXPECT_FALSE(Compress(noise, element));
    EXPECT_FALSE(CompressAgainst(noise, RandomText(100'000, 2), element));
    EXPECT_FALSE(Compress("", element));
    EXPECT_FALSE(CompressAgainst("a", "a", element));
  }
}

TEST(CodecTest, KnowsElementsByDTypeOrBySight) {
  EXPECT_EQ(Element::Of(DType::kBfloat16), kBfloat16);
  EXPECT_EQ(Element::Of(DType::kInt64), Element{8});
  for (const DTypeInfo& info : AllDTypes()) {
    EXPECT_THAT(kElements, testing::Contains(Element::Of(info.dtype)));
  }
  EXPECT_EQ(Element::Guess(Weights(kMiB, 1)), kBfloat16);
  EXPECT_EQ(Element::Guess(RandomText(kMiB, 1)), Element());
  EXPECT_EQ(Element::Guess(""), Element());
  std::string floats = RandomText(kMiB, 1);
  const std::string high = Weights(kMiB / 2, 2);
  for (size_t i = 0; i < kMiB / 4; ++i)
    floats.replace(4 * i + 2, 2, high, 2 * i, 2);
  EXPECT_EQ(Element::Guess(floats), (Element{4, true}));
}

// Worked out from docs/internals/storage-format.md, with planes that are raw.
TEST(CodecTest, ReadsFramesAsTheyAreDefined) {
  EXPECT_EQ(Expanded(*FromHex("1205"
                              "000103"
                              "007f80"
                              "2a"),
                     5),
            *FromHex("80bf"
                     "01c0"
                     "2a"));
  // The first and third of three change, by +1 and by -2.
  EXPECT_EQ(Expanded(*FromHex("2206"
                              "0005"
                              "000203"
                              "000000"),
                     6,
                     *FromHex("ff00"
                              "3412"
                              "0100")),
            *FromHex("0001"
                     "3412"
                     "ffff"));
}

TEST(CodecTest, RefusesWhatDoesNotFit) {
  const std::string base = Weights(1002, 1);
  const std::string delta =
      *CompressAgainst(Tuned(base, 10, 2), base, kBfloat16);
  for (size_t size = 0; size < delta.size(); ++size) {
    EXPECT_EQ(Expanded(delta.substr(0, size), 1002, base), "") << size;
  }
  EXPECT_EQ(Expanded(delta + "x", 1002, base), "");
  EXPECT_EQ(Expanded(delta, 1000, base.substr(0, 1000)), "");
  EXPECT_EQ(Expanded(delta, 1002), "");
  // A change past the last element; a width of 3; an unknown flag.
  EXPECT_EQ(Expanded(*FromHex("2101"
                              "0002"
                              "0002"),
                     1, "a"),
            "");
  EXPECT_EQ(Expanded(*FromHex("0301"
                              "0061"),
                     1),
            "");
  EXPECT_EQ(Expanded(*FromHex("4101"
                              "0061"),
                     1),
            "");
}

bool IsSorted(std::string_view frame) { return (frame.front() & 0x40) != 0; }

std::string SortedPart(Element element, std::string_view plain,
                       std::string_view base, Instructions instructions) {
  const size_t count = plain.size() / element.width;
  std::string changed((count + 7) / 8, '\0');
  std::string steps(plain.size() + element.width, '\0');
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): by `count`.
  Subtract(element.width, plain.data(), base.data(), count, changed.data(),
           steps.data(), instructions);
  std::string part;
  WriteSorted(element, base, changed, steps.data(), part, instructions);
  return part;
}

TEST(SortedDeltaTest, TrainingTakesFarLessThanUnsorted) {
  const std::string base = Weights(kMiB, 1) + "x";
  const std::string_view odd = std::string_view{base}.substr(2);
  const std::string plain = Trained(std::string(odd), 2);
  const std::string sorted = *CompressAgainst(plain, odd, kBfloat16);
  const std::string unsorted =
      *CompressAgainst(plain, odd, kBfloat16, Sorting::kNever);
  EXPECT_TRUE(IsSorted(sorted) && !IsSorted(unsorted));
  EXPECT_LT(sorted.size(), unsorted.size() * 0.8);
  EXPECT_TRUE(Expanded(sorted, odd.size(), odd) == plain);
}

TEST(SortedDeltaTest, ChangesInRunsTakeNoMoreThanUnsorted) {
  const std::string base = Weights(kMiB, 1);
  std::string plain = base;
  for (size_t row = 0; row < kMiB; row += 4096)
    plain.replace(row, 2048, Tuned(base.substr(row, 2048), 100, row));
  EXPECT_EQ(CompressAgainst(plain, base, kBfloat16),
            CompressAgainst(plain, base, kBfloat16, Sorting::kNever));
}

TEST(SortedDeltaTest, AnyValuesComeBackWithAllInstructions) {
  for (const size_t size : {4, 124, 128, 260, 9000, 300'000}) {
    const std::string weights = Weights(size, 1);
    const std::string noise = RandomText(size, 2);
    const std::string zeros(size, '\0');
    const std::string ones(size, '\xff');
    const std::pair<std::string, std::string> pairs[] = {
        {weights, weights},
        {weights, Trained(weights, 3)},
        {weights, Tuned(weights, 1, 4)},
        {weights, noise},
        {noise, Tuned(noise, 50, 5)},
        {zeros, weights},
        {zeros, ones},
        {ones, Tuned(ones, 3, 6)}};
    for (const Element element : {Element{2}, kBfloat16, Element{4, true}}) {
      for (const auto& [base, plain] : pairs) {
        const std::string part =
            SortedPart(element, plain, base, Instructions::kFastest);
        for (const auto with : kAllInstructions) {
          ASSERT_TRUE(part == SortedPart(element, plain, base, with));
          std::string out = base;
          RecordReader in(part);
          ApplySorted(element, in, out, with);
          ASSERT_TRUE(in.done() && out == plain) << size;
        }
        if (size <= 9000 && element == kBfloat16 && base == weights)
          KeepAsSeed("codec.sorted",
                     fmt::format("{}{}", static_cast<char>(size / 4), part));
      }
    }
  }
}

// Worked out from docs/internals/storage-format.md. The exponents are 1, 2, 1,
// 3 and 2. The dense class moves by +1 and -20. The sparse one skips an
// element, and moves by -1 and, with an escape, by +2.
TEST(SortedDeltaTest, ReadsFramesAsTheyAreDefined) {
  const std::string frame = *FromHex(
      "720a"
      "010101"
      "0200021901"
      "03"
      "0306"
      "01000400"
      "02000503");
  const std::string base = *FromHex(
      "8000"
      "0001"
      "c000"
      "8001"
      "1001");
  EXPECT_EQ(Expanded(frame, 10, base), *FromHex("8100"
                                                "0001"
                                                "ac00"
                                                "7f01"
                                                "1201"));
  // This base has another number of elements in each class.
  EXPECT_EQ(Expanded(frame, 10, std::string(10, '\0')), "");
  for (size_t size = 0; size < frame.size(); ++size)
    EXPECT_EQ(Expanded(frame.substr(0, size), 10, base), "") << size;
}

TEST(SortedDeltaTest, NoFlippedBitPassesTheChecksumWithWrongBytes) {
  const std::string base = Weights(60'000, 1);
  const std::string plain = Trained(base, 2);
  const std::string frame = *CompressAgainst(plain, base, kBfloat16);
  ASSERT_TRUE(IsSorted(frame));
  for (size_t bit = 0; bit < 8 * frame.size(); ++bit) {
    std::string flipped = frame;
    flipped[bit / 8] = static_cast<char>(flipped[bit / 8] ^ 1 << bit % 8);
    const auto bytes =
        ExpandChecked(flipped, plain.size(), Checksum(plain), base);
    ASSERT_TRUE(bytes.ok() ? bytes->view() == plain
                           : ReasonOf(bytes.status()) == Reason::kDamagedData);
  }
}

TEST(SortedDeltaTest, AFrameThatIsCutShortIsDamaged) {
  const std::string base = Weights(60'000, 1);
  const std::string plain = Trained(base, 2);
  const std::string frame = *CompressAgainst(plain, base, kBfloat16);
  ASSERT_TRUE(IsSorted(frame));
  for (size_t size = 0; size < frame.size(); ++size) {
    const auto bytes = ExpandChecked(frame.substr(0, size), plain.size(),
                                     Checksum(plain), base);
    ASSERT_EQ(ReasonOf(bytes.status()), Reason::kDamagedData) << size;
  }
}

TEST(CodecTest, NoFlippedBitPassesTheChecksumWithWrongBytes) {
  const std::string plain = Weights(1000, 1);
  const std::string frame = *Compress(plain, kBfloat16);
  size_t refused = 0;
  for (size_t bit = 0; bit < 8 * frame.size(); ++bit) {
    std::string flipped = frame;
    flipped[bit / 8] = static_cast<char>(flipped[bit / 8] ^ 1 << bit % 8);
    const auto bytes = ExpandChecked(flipped, plain.size(), Checksum(plain));
    ASSERT_TRUE(!bytes.ok() || bytes->view() == plain);
    refused += ReasonOf(bytes.status()) == Reason::kDamagedData ? 1 : 0;
  }
  EXPECT_GT(refused, 7 * frame.size());
}

}  // namespace
}  // namespace tensorkeep::codec
