#include "tests/serializers/flax/files.h"
#include "tests/serializers/harness.h"

namespace tensorkeep::flax {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;
using std::string_literals::operator""s;

absl::StatusOr<Collected> DecodeTree(const std::string& tree) {
  return DecodeFile({.path = "m.msgpack", .format = "flax"}, tree);
}

std::string OneByte() { return NumpyArray({}, "uint8", "x"); }

TEST(FlaxTest, ArraysAreNamedByTheirPaths) {
  const Collected got =
      Must(DecodeFile({.path = "checkpoint_7"}, SampleTree()));
  EXPECT_EQ(got.result.format, "flax");
  EXPECT_EQ(got.result.notice, "");
  EXPECT_THAT(got.specs,
              ElementsAre(TensorSpec("dense.kernel", DType::kBfloat16, {1, 2}),
                          TensorSpec("split", DType::kUint8, {2, 3})));
  EXPECT_THAT(got.contents, ElementsAre("abcd", "123456"));
  EXPECT_EQ(got.offsets.front(), SampleTree().find("abcd"));
  EXPECT_THAT(got.metadata, ElementsAre(Pair("step", "7")));
}

TEST(FlaxTest, NamesAreDistinct) {
  const Collected got =
      Must(DecodeTree(Map({{"a.0", OneByte()}, {"a", "\x91" + OneByte()}})));
  EXPECT_EQ(got.specs.at(0).name, "a.0");
  EXPECT_EQ(got.specs.at(1).name, "a.0~2");
  EXPECT_EQ(Must(DecodeTree(OneByte())).specs.at(0).name, "m");
}

TEST(FlaxTest, PlainValuesAreSpelledAsPythonDoes) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"\x7f", "127"},
      {"\xff", "-1"},
      {"\xd1\xfe\x00"s, "-512"},
      {"\xcd\x01\x00"s, "256"},
      {"\xcf" + std::string(8, '\xff'), "18446744073709551615"},
      {"\xca\x40\x00\x00\x00"s, "2.0"},
      {"\xcb\x3f\xe0\0\0\0\0\0\0"s, "0.5"},
      {"\xc2", "False"},
      {"\xa2hi", "hi"},
      {"\xd9\x02hi", "hi"}};
  for (const auto& [value, text] : cases) {
    EXPECT_THAT(
        Must(DecodeTree(Map({{"x", value}, {"w", OneByte()}}))).metadata,
        ElementsAre(Pair("x", text)));
  }
}

TEST(FlaxTest, WhatCannotBeATensorIsSkippedAlone) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {NumpyArray({1}, "int4", "x"),
       "'odd' (no tensor has NumPy's dtype 'int4')"},
      {Extension(9, "data"), "'odd' (msgpack's extension 9)"}};
  for (const auto& [value, notice] : cases) {
    const Collected got =
        Must(DecodeTree(Map({{"odd", value}, {"w", OneByte()}})));
    EXPECT_THAT(got.contents, ElementsAre("x"));
    EXPECT_THAT(got.result.notice, HasSubstr(notice));
  }
}

TEST(FlaxTest, NamesEachDefect) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"\xc1", "not msgpack"},
      {Extension(1, "\x01"), "an array is malformed"},
      {SplitArray(NumpyArray({4}, "uint8", "1234"),
                  NumpyArray({2}, "int8", "56")),
       "differ in dtype"},
      {std::string(100'000, '\x91') + OneByte(), "more than 100 deep"},
      {Tagged('\xdd', UINT32_MAX), "truncated"},
      {Tagged('\xdb', UINT32_MAX), "truncated"},
  };
  for (const auto& [value, message] : cases) {
    EXPECT_THAT(DecodeTree(Map({{"w", value}})),
                Fails(Reason::kDamagedFile, message));
  }
  EXPECT_THAT(DecodeTree(Map({{"w", NumpyArray({3}, "uint8", "x")}})),
              Fails(Reason::kDamagedFile, "array 'w'"));
}

TEST(FlaxTest, OtherMsgpackIsKeptInSilence) {
  const Collected got =
      Must(DecodeFile({.path = "vocab.msgpack"}, Map({{"the", Count(1)}})));
  EXPECT_EQ(got.result.format, "");
  EXPECT_EQ(got.result.notice, "");
}

TEST(FlaxTest, AnIndexJoinsShards) {
  const std::vector<DecodedSet> sets = Must(DecodeFolder({
      {"flax_model.msgpack.index.json",
       R"({"weight_map": {"a/w": "1.msgpack", "b/w": "2.msgpack"}})"},
      {"1.msgpack", Map({{"a", Map({{"w", OneByte()}})}})},
      {"2.msgpack", Map({{"b", Map({{"w", OneByte()}})}})},
  }));
  ASSERT_EQ(sets.size(), 1);
  EXPECT_EQ(sets[0].blobs.held.size(), 2);
}

}  // namespace
}  // namespace tensorkeep::flax
