#include "tensorkeep/serializers/reorder.h"

#include <random>

#include "tests/serializers/harness.h"

namespace tensorkeep {
namespace {

std::string NaiveTranspose(const std::string& bytes, const Shape& shape,
                           size_t element_bytes) {
  std::string out;
  for (size_t element = 0; element < bytes.size() / element_bytes; ++element) {
    size_t rest = element;
    size_t from = 0;
    for (size_t d = shape.size(); d-- > 0;) {
      from = from * shape[d] + rest % shape[d];
      rest /= shape[d];
    }
    out += bytes.substr(from * element_bytes, element_bytes);
  }
  return out;
}

TEST(TransposedSourceTest, AgreesWithANaiveLoopForAnyWindow) {
  for (unsigned seed = 0; seed < 500; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Shape shape(1 + random() % 4);
    for (uint64_t& size : shape) size = 1 + random() % 5;
    const uint32_t element_bytes = 1U << random() % 5;
    const std::string bytes =
        Pattern(Must(ElementCount(shape)) * element_bytes);
    const std::string expected = NaiveTranspose(bytes, shape, element_bytes);

    PiecewiseSource source(bytes);
    TransposedSource transposed(source, shape, element_bytes,
                                element_bytes + random() % bytes.size());
    ASSERT_EQ(Must(transposed.ReadString(0, bytes.size())), expected);
    const size_t offset = random() % bytes.size();
    ASSERT_EQ(Must(transposed.ReadString(offset, bytes.size() - offset)),
              expected.substr(offset));
  }
}

TEST(TransposedSourceTest, MakesOneForwardPassForEachWindow) {
  const Shape shape = {8, 10, 10};
  const std::string bytes = Pattern(800);
  PiecewiseSource source(bytes);
  TransposedSource transposed(source, shape, 1, 200);
  EXPECT_EQ(Must(transposed.ReadString(0, 800)),
            NaiveTranspose(bytes, shape, 1));
  EXPECT_EQ(source.rewinds(), 3);
}

TEST(SwappedSourceTest, ReadsFromInsideAWordAndAcrossPieces) {
  const std::string bytes = Pattern(kMiB + 64);
  MemorySource whole(Bytes("head" + bytes + "tail"));
  RangeSource range(whole, 4, bytes.size());
  SwappedSource swapped(range, DType::kFloat64);
  std::string expected = bytes;
  for (size_t i = 0; i < bytes.size(); ++i) expected[i] = bytes[i ^ 7];
  EXPECT_TRUE(Must(swapped.ReadString(3, bytes.size() - 3)) ==
              expected.substr(3));
  EXPECT_EQ(Must(range.ReadAt(bytes.size() - 1)).size(), 1);
}

}  // namespace
}  // namespace tensorkeep
