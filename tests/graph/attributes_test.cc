#include <cmath>

#include "tensorkeep/tensor/graph/attributes.h"
#include "tests/tensor/matchers.h"

namespace tensorkeep {
namespace {

using ::testing::ElementsAre;

TEST(AttributesTest, SetsReplacesAndRemoves) {
  Attributes attributes;
  EXPECT_EQ(Must(attributes.Get<int>("axis", -1)), -1);
  attributes.Set("axis", 2);
  attributes.Set("order", "NCHW");
  attributes.Set("pads", std::vector<int>{1, 0});
  attributes.Set("flags", std::vector<bool>{true, false});
  EXPECT_EQ(Must(attributes.Get<int>("axis", -1)), 2);
  EXPECT_EQ(Must(attributes.Get<std::string>("order")), "NCHW");
  EXPECT_THAT(Must(attributes.Get<std::vector<uint8_t>>("pads")),
              ElementsAre(1, 0));
  EXPECT_THAT(Must(attributes.Get<std::vector<bool>>("flags")),
              ElementsAre(true, false));

  attributes.Set("axis", 0.5F);
  EXPECT_EQ(attributes.all().front().type, Attribute::Type::kFloat);
  EXPECT_EQ(attributes.all().size(), 4);
  EXPECT_TRUE(attributes.Remove("axis"));
  EXPECT_FALSE(attributes.Remove("axis"));
  EXPECT_EQ(Must(attributes.Get<float>("axis", 3)), 3);
}

template <typename To, typename From>
bool Converts(const From& value) {
  Attributes attributes;
  attributes.Set("a", value);
  const absl::StatusOr<To> got = attributes.Get<To>("a");
  if (!got.ok()) {
    EXPECT_THAT(got, Fails(Reason::kTypeMismatch, "attribute 'a'"));
  }
  return got.ok();
}

TEST(AttributesTest, ConvertsOnlyWhatLosesNothing) {
  EXPECT_TRUE(Converts<int8_t>(-128));
  EXPECT_FALSE(Converts<int8_t>(128));
  EXPECT_FALSE(Converts<uint64_t>(-1));
  EXPECT_TRUE(Converts<bool>(1));
  EXPECT_FALSE(Converts<bool>(2));
  EXPECT_TRUE(Converts<int>(3.0));
  EXPECT_FALSE(Converts<int>(3.5));
  EXPECT_FALSE(Converts<int64_t>(0x1p63));
  EXPECT_FALSE(Converts<int64_t>(std::nan("")));
  EXPECT_TRUE(Converts<float>(1 << 24));
  EXPECT_FALSE(Converts<float>((1 << 24) + 1));
  EXPECT_FALSE(Converts<double>(INT64_MAX));
  EXPECT_TRUE(Converts<float>(0.1F));
  EXPECT_FALSE(Converts<float>(0.1));
  EXPECT_FALSE(Converts<float>(1e300));
  EXPECT_TRUE(Converts<float>(HUGE_VAL));
  EXPECT_FALSE(Converts<std::string>(1));
  EXPECT_FALSE(Converts<int>(std::string("1")));
  EXPECT_FALSE(Converts<int>(std::vector{1}));
  EXPECT_FALSE(Converts<std::vector<int>>(1));
  EXPECT_FALSE(Converts<std::vector<int8_t>>(std::vector{1, 300}));
  EXPECT_TRUE(Converts<std::vector<std::string>>(std::vector<int>{}));
}

TEST(AttributesTest, ARepeatMustBeExact) {
  const Attribute nan{
      .name = "x", .type = Attribute::Type::kFloat, .floats = {std::nan("")}};
  EXPECT_EQ(Must(Attributes::Of({nan, nan})).all().size(), 1);
  Attribute other = nan;
  other.floats = {1};
  EXPECT_THAT(Attributes::Of({nan, other}),
              Fails(Reason::kDamagedFile, "'x' is given twice"));
}

}  // namespace

}  // namespace tensorkeep
