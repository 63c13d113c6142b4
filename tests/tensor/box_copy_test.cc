#include "tensorkeep/tensor/box_copy.h"

#include <random>

#include "tests/tensor/matchers.h"

namespace tensorkeep {
namespace {

using BytePairs = std::vector<std::pair<uint64_t, uint64_t>>;

Box RandomBox(const Shape& shape, std::mt19937& random) {
  Box box = Box::Whole(shape);
  for (size_t d = 0; d < shape.size(); ++d) {
    if (random() % 2 == 0) continue;  // Whole dimensions make runs merge.
    box.start[d] = random() % shape[d];
    box.shape[d] = random() % (shape[d] - box.start[d] + 1);
  }
  return box;
}

// Visits every element of `from`, and looks for it in `to`.
BytePairs NaivePairs(const Box& from, const Box& to, uint64_t element_bytes) {
  BytePairs pairs;
  const uint64_t count = Must(ElementCount(from.shape));
  for (uint64_t element = 0; element < count; ++element) {
    uint64_t rest = element;
    uint64_t place = 0;
    uint64_t stride = 1;
    bool inside = true;
    for (size_t d = from.shape.size(); d-- > 0;) {
      const uint64_t index = from.start[d] + rest % from.shape[d];
      rest /= from.shape[d];
      inside =
          inside && index >= to.start[d] && index < to.start[d] + to.shape[d];
      place += (index - to.start[d]) * stride;
      stride *= to.shape[d];
    }
    for (uint64_t byte = 0; inside && byte < element_bytes; ++byte) {
      pairs.emplace_back(element * element_bytes + byte,
                         place * element_bytes + byte);
    }
  }
  return pairs;
}

TEST(BoxCopyTest, AgreesWithANaiveLoop) {
  for (unsigned seed = 0; seed < 2000; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Shape shape(random() % 5);
    for (uint64_t& size : shape) size = 1 + random() % 4;
    const Box from = RandomBox(shape, random);
    const Box to = RandomBox(shape, random);
    const BoxCopy copy = Must(BoxCopy::Plan(DType::kInt16, from, to));

    BytePairs pairs;
    for (uint64_t i = 0; i < copy.run_count(); ++i) {
      const BoxCopy::Run run = copy.RunAt(i);
      for (uint64_t byte = 0; byte < copy.run_bytes(); ++byte) {
        pairs.emplace_back(run.from + byte, run.to + byte);
      }
      ASSERT_EQ(copy.FirstRunPast(run.to + copy.run_bytes() - 1), i);
      ASSERT_EQ(copy.FirstRunPast(run.to + copy.run_bytes()), i + 1);
    }
    ASSERT_EQ(pairs, NaivePairs(from, to, 2));
  }
}

TEST(BoxCopyTest, WholeRowsAreOneRun) {
  const BoxCopy copy = Must(
      BoxCopy::Plan(DType::kFloat32, Box::Whole({100, 7}), {{10, 0}, {20, 7}}));
  EXPECT_EQ(copy.run_count(), 1);
  EXPECT_EQ(copy.run_bytes(), 560);
  EXPECT_EQ(copy.RunAt(0).from, 280);
}

TEST(BoxCopyTest, NeverCutsThroughABlock) {
  const Box whole = Box::Whole({2, 64});
  const BoxCopy copy =
      Must(BoxCopy::Plan(DType::kQ4_0, whole, {{0, 32}, {2, 32}}));
  EXPECT_EQ(copy.run_bytes(), 18);
  EXPECT_EQ(copy.RunAt(1).from, 54);
  EXPECT_THAT(BoxCopy::Plan(DType::kFloat4E2m1fn, whole, {{0, 1}, {1, 2}}),
              Fails(Reason::kInvalidSlice, "cuts through one"));
}

}  // namespace
}  // namespace tensorkeep
