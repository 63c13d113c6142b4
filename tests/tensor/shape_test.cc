#include "tensorkeep/tensor/shape.h"

#include <set>

#include "tensorkeep/tensor/cut_plan.h"
#include "tests/tensor/matchers.h"

namespace tensorkeep {
namespace {

TEST(DTypeTest, EveryNameIsDistinctAndParses) {
  std::set<std::string_view> names;
  for (const DTypeInfo& info : AllDTypes()) {
    EXPECT_TRUE(names.insert(info.name).second) << info.name;
    EXPECT_EQ(Must(ParseDType(info.name)), info.dtype);
  }
  EXPECT_THAT(ParseDType("f32"),
              Fails(Reason::kInvalidTensor, "unknown dtype 'f32'"));
}

TEST(ShapeTest, ParsesEverySpelling) {
  for (const char* text : {"2,3", "2x3", "[2, 3]", " (2, 3,) "}) {
    EXPECT_EQ(Must(ParseShape(text)), Shape({2, 3})) << text;
  }
  for (const char* text : {"", "[]", "()"}) {
    EXPECT_EQ(Must(ParseShape(text)), Shape()) << text;
  }
  for (const char* text :
       {"-1", "2,,3", ",", "2.5", "[2", "18446744073709551616"}) {
    EXPECT_THAT(ParseShape(text),
                Fails(Reason::kInvalidTensor, "is not a shape"))
        << text;
  }
}

TEST(ShapeTest, SizesCountInBlocks) {
  EXPECT_EQ(Must(ByteSize(DType::kFloat64, {})), 8);
  EXPECT_EQ(Must(ByteSize(DType::kFloat32, {2, 0})), 0);
  EXPECT_EQ(Must(ByteSize(DType::kFloat4E2m1fn, {2, 3})), 3);
  EXPECT_EQ(Must(ByteSize(DType::kFloat6E2m3fn, {8})), 6);
  EXPECT_EQ(Must(ByteSize(DType::kQ4_0, {3, 64})), 108);
  EXPECT_THAT(ByteSize(DType::kFloat4E2m1fn, {3}),
              Fails(Reason::kInvalidTensor, "blocks of 2"));
  EXPECT_THAT(ByteSize(DType::kQ4_0, {2, 16}),
              Fails(Reason::kInvalidTensor, "a row"));
  EXPECT_THAT(ByteSize(DType::kString, {1}),
              Fails(Reason::kInvalidTensor, "no fixed size"));
}

TEST(ShapeTest, RefusesOverflowEvenBesideAZero) {
  constexpr uint64_t kHuge = uint64_t{1} << 32;
  for (const Shape& shape :
       {Shape{kHuge, kHuge}, Shape{0, kHuge, kHuge}, Shape{UINT64_MAX}}) {
    EXPECT_THAT(ElementCount(shape),
                Fails(Reason::kInvalidTensor, "overflows"));
  }
  EXPECT_THAT(ByteSize(DType::kFloat32, {uint64_t{1} << 62}),
              Fails(Reason::kInvalidTensor, "64-bit byte count"));
  EXPECT_THAT(ElementCount(Shape(65, 1)),
              Fails(Reason::kInvalidTensor, "rank 65"));
}

Box Sliced(std::string_view text, const Shape& shape) {
  return Must(ResolveSlice(Must(ParseSlice(text)), shape));
}

TEST(SliceTest, FollowsPython) {
  EXPECT_EQ(Sliced("1:3,:", {4, 5}), Box({{1, 0}, {2, 5}}));
  EXPECT_EQ(Sliced("-1:", {4, 5}), Box({{3, 0}, {1, 5}}));
  EXPECT_EQ(Sliced("-1,2", {4, 5}), Box({{3, 2}, {1, 1}}));
  EXPECT_EQ(Sliced("[:-1, -99:99]", {4, 5}), Box({{0, 0}, {3, 5}}));
  EXPECT_EQ(Sliced("3:1", {4}).shape, Shape({0}));
  EXPECT_EQ(Sliced("-9223372036854775808:", {4}), Box::Whole({4}));
}

TEST(SliceTest, RefusesStepsAndExtraDimensions) {
  for (const char* text : {"::2", "a", "", "1,,2", "9223372036854775807"}) {
    EXPECT_THAT(ParseSlice(text),
                Fails(Reason::kInvalidSlice, "is not a slice"))
        << text;
  }
  EXPECT_THAT(ResolveSlice(Slice(2), {4}),
              Fails(Reason::kInvalidSlice, "has 2 dimensions"));
}

TEST(BoxTest, FitsAndIntersects) {
  EXPECT_TRUE(Box({{1, 5}, {3, 0}}).FitsIn({4, 5}));
  EXPECT_FALSE(Box({{1}, {UINT64_MAX}}).FitsIn({4}));
  EXPECT_FALSE(Box::Whole({4}).FitsIn({4, 1}));
  EXPECT_EQ(Intersect({{0}, {4}}, {{3}, {4}}), Box({{3}, {1}}));
  EXPECT_EQ(Intersect({{0}, {3}}, {{3}, {4}}), std::nullopt);
}

TEST(CutPlanTest, EachSegmentIsCutFromItsOwnStart) {
  CutPlan plan(5, 4);
  plan.ExtendTo(5, 1);
  plan.ExtendTo(12, 3);
  std::vector<uint64_t> cuts;
  for (uint64_t offset = 0; offset <= 12; ++offset) {
    cuts.push_back(plan.NextCut(offset));
  }
  EXPECT_THAT(cuts,
              testing::ElementsAre(4, 4, 4, 4, 5, 8, 8, 8, 11, 11, 11, 12, 12));
  EXPECT_EQ(CutPlan(0).NextCut(0), 0);
}

TEST(CutPlanTest, ChunksHoldWholeBlocks) {
  EXPECT_EQ(ChunkBytes(DType::kFloat32), 1'048'576);
  EXPECT_EQ(ChunkBytes(DType::kString), 1'048'576);
  EXPECT_EQ(ChunkBytes(DType::kFloat6E3m2fn), 1'048'575);
  EXPECT_EQ(ChunkBytes(DType::kQ4_0), 1'048'572);
}

}  // namespace
}  // namespace tensorkeep
