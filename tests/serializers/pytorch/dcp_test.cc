#include "tests/serializers/harness.h"
#include "tests/serializers/pytorch/dcp_files.h"

namespace tensorkeep::pytorch {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

absl::StatusOr<Collected> DecodeIndex(const Folder& folder) {
  return DecodeFile({.path = ".metadata"}, folder.at(".metadata"), folder);
}

TEST(DcpTest, AFolderIsOneSetOfWholeTensors) {
  const std::vector<DecodedSet> sets = Must(DecodeFolder(SampleDcpFolder()));
  ASSERT_EQ(sets.size(), 1);
  EXPECT_EQ(sets[0].plan.format, "pytorch.dcp");
  EXPECT_THAT(sets[0].blobs.held,
              ElementsAre(TensorSpec("w", DType::kUint8, {2, 3})));
  EXPECT_THAT(sets[0].blobs.contents, ElementsAre("abcdef"));
  EXPECT_THAT(sets[0].metadata, ElementsAre(Pair("step", "7")));
}

TEST(DcpTest, TensorsWithinAnotherValueAreFound) {
  const Collected got = Must(DecodeIndex(DcpFolder(
      {}, {{"extra",
            0,
            {},
            ZipCheckpoint(Instance("my", "State", {{"seed", ByteAt(1)}}))}})));
  EXPECT_EQ(got.BytesOf("extra.seed"), "b");
}

TEST(DcpTest, MoreShardsThanTilesAreJoined) {
  constexpr int kRows = kMaxTilesPerBlob + 7;
  const std::string whole = Pattern(kRows);
  std::vector<TestItem> items;
  items.reserve(kRows);
  for (int row = 0; row < kRows; ++row)
    items.push_back(
        {"w", row, {row, 0}, ShardFile(1, 1, whole.substr(row, 1))});
  EXPECT_EQ(
      Must(DecodeIndex(DcpFolder({{"w", {kRows, 1}}}, items))).BytesOf("w"),
      whole);
}

TEST(DcpTest, ATensorThatItsShardsDoNotMakeIsSkippedAlone) {
  const TestItem sound = {"w", 0, {0, 0}, ShardFile(1, 1, "x")};
  const TestItem half = {"odd", 0, {0, 0}, ShardFile(1, 2, "ab")};
  const std::vector<std::pair<std::vector<TestItem>, std::string>> cases = {
      {{sound, half}, "its shards have only 2 of its 4 bytes"},
      {{sound, half, half}, "its shards overlap"},
      {{sound, {"odd", 0, {0, 0}, ZipCheckpoint(Int(1), {})}},
       "one of its shards is no plain tensor"},
  };
  for (const auto& [items, why] : cases) {
    const Collected got =
        Must(DecodeIndex(DcpFolder({{"w", {1, 1}}, {"odd", {2, 2}}}, items)));
    EXPECT_THAT(got.contents, ElementsAre("x"));
    EXPECT_THAT(got.result.notice, HasSubstr("'odd' (" + why + ")"));
  }
}

TEST(DcpTest, NamesEachDefect) {
  EXPECT_THAT(
      DecodeIndex(DcpFolder({{"w", {2, 2}}},
                            {{"w", 0, {1, 0}, ShardFile(2, 2, "abcd")}})),
      Fails(Reason::kDamagedFile, "does not fit uint8 [2, 2]"));
  Folder folder = SampleDcpFolder();
  folder["__1_0.distcp"].pop_back();
  EXPECT_THAT(DecodeIndex(folder),
              Fails(Reason::kDamagedFile, "'__1_0.distcp' is truncated"));
  folder.erase("__1_0.distcp");
  EXPECT_THAT(DecodeIndex(folder),
              Fails(Reason::kMissingShard, "'__1_0.distcp' is missing"));
}

TEST(DcpTest, ARanksFileIsKeptWithoutItsIndex) {
  const Collected got = Must(DecodeFile({.path = "__0_0.distcp"},
                                        SampleDcpFolder().at("__0_0.distcp")));
  EXPECT_EQ(got.result.format, "");
  EXPECT_THAT(got.result.notice, HasSubstr(".metadata that describes it"));
}

}  // namespace
}  // namespace tensorkeep::pytorch
