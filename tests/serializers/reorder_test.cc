#include "tensorkeep/serializers/reorder.h"

#include <random>

#include "tests/serializers/harness.h"

namespace tensorkeep {
namespace {

std::string NaiveGather(const std::string& bytes, const StridedView& view) {
  std::string out;
  for (size_t element = 0; out.size() < view.Size(); ++element) {
    size_t rest = element;
    size_t from = 0;
    for (size_t d = view.shape.size(); d-- > 0;) {
      from += rest % view.shape[d] * view.strides[d];
      rest /= view.shape[d];
    }
    out += bytes.substr(from * view.element_bytes, view.element_bytes);
  }
  return out;
}

TEST(StridedSourceTest, AgreesWithANaiveLoopForAnyStridesAndWindow) {
  for (unsigned seed = 0; seed < 1000; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Shape shape(1 + random() % 4);
    for (uint64_t& size : shape) size = 1 + random() % 5;
    StridedView view = StridedView::ColumnMajor(shape, 1U << random() % 5);
    if (seed % 2 == 0) {
      for (uint64_t& stride : view.strides)
        stride = random() % 3 * (random() % 9);
    }
    const std::string bytes = Pattern(*view.Span());
    const std::string expected = NaiveGather(bytes, view);
    EXPECT_TRUE(!view.IsRowMajor() || expected == bytes);

    PiecewiseSource source(bytes);
    StridedSource gathered(source, view,
                           view.element_bytes + random() % view.Size());
    ASSERT_EQ(Must(gathered.ReadString(0, view.Size())), expected);
    const size_t offset = random() % view.Size();
    ASSERT_EQ(Must(gathered.ReadString(offset, view.Size() - offset)),
              expected.substr(offset));
  }
}

TEST(StridedSourceTest, MakesOneForwardPassForEachWindow) {
  const std::string bytes = Pattern(800);
  for (const StridedView& view : {StridedView::ColumnMajor({8, 10, 10}, 1),
                                  StridedView{{8, 10, 10}, {1, 80, 8}}}) {
    PiecewiseSource source(bytes);
    StridedSource gathered(source, view, 200);
    EXPECT_TRUE(view.ReadsForwards());
    EXPECT_EQ(Must(gathered.ReadString(0, 800)), NaiveGather(bytes, view));
    EXPECT_EQ(source.rewinds(), 3);
  }
}

TEST(StridedViewTest, PassesStayFewAtAnySize) {
  const auto square = [](uint64_t side) {
    return StridedView::ColumnMajor({side, side}, 1);
  };
  EXPECT_EQ(square(1024).Passes(), 1);
  EXPECT_EQ(square(16 * 1024).WindowBytes(), 64 * kMiB);
  EXPECT_EQ(square(1024 * 1024).Passes(), 16);
  EXPECT_EQ(StridedView::RowMajor({1024, 1024}, 4).WindowBytes(), 0);
}

TEST(StridedViewTest, NoticesOverlapAndOverflow) {
  EXPECT_TRUE((StridedView{{9, 4}, {0, 1}}).ReadsForwards());
  EXPECT_FALSE((StridedView{{9, 4}, {1, 1}}).ReadsForwards());
  EXPECT_EQ((StridedView{{9, 4}, {1, 1}, 2}).Span(), 24);
  EXPECT_EQ((StridedView{{3}, {uint64_t{1} << 63}}).Span(), std::nullopt);
  EXPECT_EQ((StridedView{{2}, {uint64_t{1} << 62}, 4}).Span(), std::nullopt);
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
