// What every PackStore must do.

#include "tensorkeep/storage/packs/s3/pack_store.h"
#include <random>
#include "tensorkeep/storage/packs/disk_pack_store.h"
#include "tensorkeep/tensor/device.h"
#include "tests/storage/engines.h"

namespace tensorkeep {
namespace {

class PackStoreTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "S3" && bucket_.empty()) {
      GTEST_SKIP() << "tests/cluster runs it, with a server";
    }
    Reopen();
  }

  void Reopen() {
    const std::string url =
        bucket_ + '/' + fs::path(folder_.path()).filename().string();
    packs_ = Must(GetParam() == "S3"
                      ? OpenS3PackStore({.url = url}, folder_.path(),
                                        std::make_shared<EngineCounters>())
                      : OpenDiskPackStore(folder_ / "packs"));
  }

  void Make(const std::string& name, std::string_view bytes) {
    const auto writer = Must(packs_->Create(name));
    EXPECT_THAT(Must(writer->Append({&bytes, 1})), ElementsAre(0));
    EXPECT_EQ(Must(writer->Finish()), bytes.size());
  }

  absl::StatusOr<std::string> Range(const std::string& name, uint64_t offset,
                                    size_t size) {
    TK_ASSIGN_OR_RETURN(const Bytes bytes, packs_->Read(name, offset, size));
    return std::string(bytes.view());
  }

  const std::string bucket_ = TestVariable("TENSORKEEP_TEST_S3");
  TempFolder folder_;
  std::unique_ptr<PackStore> packs_;
};

TEST_P(PackStoreTest, ReadsBackWhatWasAppendedAtAnySizeAndAlignment) {
  const std::string noise = Noise(kMiB + 1, 1);
  const Buffer aligned = Must(HostDevice().Allocate(noise.size()));
  noise.copy(aligned.data(), noise.size());

  const auto writer = Must(packs_->Create("0a"));
  std::vector<std::pair<uint64_t, std::string_view>> appended;
  uint64_t end = 0;
  for (const size_t size : {size_t{1}, kMiB, size_t{4095}, 256 * kKiB,
                            256 * kKiB - 1, size_t{4096}, 300 * kKiB + 7}) {
    for (const size_t skew : {0, 1}) {
      const std::string_view bytes(aligned.data() + skew, size);
      const uint64_t offset = Must(writer->Append({&bytes, 1})).front();
      EXPECT_GE(offset, std::exchange(end, offset + size));
      appended.emplace_back(offset, bytes);
    }
  }
  EXPECT_EQ(Must(writer->Finish()), end);
  Reopen();
  for (const auto& [offset, bytes] : appended) {
    EXPECT_THAT(Range("0a", offset, bytes.size()), Gives(bytes)) << offset;
  }
}

TEST_P(PackStoreTest, TakesAndGivesAnyMixOfItemsTogether) {
  const Buffer noise = Must(Buffer::CopyOf(Noise(2 * kMiB, 1), HostDevice()));
  std::mt19937 random(1);
  const auto writer = Must(packs_->Create("0a"));
  std::vector<std::string_view> all;
  std::vector<PackRange> ranges;
  for (int call = 0; call < 12; ++call) {
    std::vector<std::string_view> items(1 + random() % 20);
    for (std::string_view& item : items)
      item = {noise.data() + random() % 200 * 4096 + random() % 4 / 3,
              1 + random() % (random() % 2 == 0 ? kMiB : 9000)};
    for (const uint64_t offset : Must(writer->Append(items)))
      ranges.push_back({offset, items[ranges.size() - all.size()].size(),
                        random() % 2 == 0});
    all.insert(all.end(), items.begin(), items.end());
  }
  ASSERT_EQ(Must(writer->Finish()), ranges.back().end());
  std::vector<Bytes> read;
  ASSERT_OK(packs_->ReadRanges("0a", ranges, [&](size_t, Bytes bytes) {
    read.push_back(std::move(bytes));
  }));
  ASSERT_EQ(read.size(), all.size());
  for (size_t i = 0; i < all.size(); ++i)
    EXPECT_TRUE(read[i].view() == all[i]) << i;
}

TEST_P(PackStoreTest, AMissingOrShortPackIsDamage) {
  EXPECT_THAT(Range("0a", 0, 1), Fails(Reason::kDamagedData, "0a"));
  for (const size_t size : {size_t{10}, 512 * kKiB, 512 * kKiB + 10}) {
    const std::string name = ToHex(std::to_string(size));
    Make(name, Noise(size, 1));
    EXPECT_THAT(Range(name, 1, size), Fails(Reason::kDamagedData, name));
    EXPECT_THAT(Range(name, size, size), Fails(Reason::kDamagedData, name));
  }
}

TEST_P(PackStoreTest, ListsAndRemovesPacks) {
  Make("0a", "first");
  Make("0b", "second");
  ASSERT_OK(packs_->WriteMarker("not a pack"));
  EXPECT_THAT(Must(packs_->List()), UnorderedElementsAre("0a", "0b"));
  EXPECT_EQ(Must(packs_->ListSizes()), PackSizes({{"0a", 5}, {"0b", 6}}));
  EXPECT_OK(packs_->Remove("0a"));
  EXPECT_OK(packs_->Remove("0a"));
  EXPECT_THAT(Must(packs_->List()), ElementsAre("0b"));
  EXPECT_THAT(Range("0b", 2, 3), Gives("con"));
}

TEST_P(PackStoreTest, AnUnfinishedPackCanBeRemoved) {
  const std::string noise = Noise(kMiB, 1);
  ASSERT_OK(
      Must(packs_->Create("0a"))->Append(std::vector<std::string_view>{noise}));
  EXPECT_OK(packs_->Remove("0a"));
  EXPECT_THAT(Must(packs_->List()), IsEmpty());
}

TEST_P(PackStoreTest, WritesPacksInParallel) {
  InParallel(4, [&](int i) { Make(fmt::format("0{}", i), Noise(kMiB, i)); });
  InParallel(4, [&](int i) {
    EXPECT_THAT(Range(fmt::format("0{}", i), 0, kMiB), Gives(Noise(kMiB, i)));
  });
}

TEST_P(PackStoreTest, ReplacesTheMarker) {
  EXPECT_EQ(Must(packs_->ReadMarker()), std::nullopt);
  ASSERT_OK(packs_->WriteMarker("a longer one"));
  ASSERT_OK(packs_->WriteMarker("two"));
  Reopen();
  EXPECT_EQ(Must(packs_->ReadMarker()), "two");
}

TEST_P(PackStoreTest, RacingWritersLeaveAWholeMarker) {
  InParallel(4, [&](int i) {
    for (int round = 0; round < 25; ++round) {
      ASSERT_OK(packs_->WriteMarker(fmt::format("marker {}", i)));
      ASSERT_THAT(Must(packs_->ReadMarker()), testing::Optional(SizeIs(8)));
    }
  });
}

TEST_P(PackStoreTest, ReadsManyRangesAtOnceUpToTheFirstThatIsShort) {
  const std::string bytes = Noise(3 * kMiB, 1);
  Make("0a", bytes);
  const std::vector<PackRange> ranges = {
      {5, 1}, {6, kMiB}, {2 * kMiB, 9}, {3 * kMiB - 1, 2}};
  for (const size_t count : {3, 4}) {
    size_t taken = 0;
    const absl::Status status = packs_->ReadRanges(
        "0a", std::span(ranges).first(count),
        [&](size_t index, const Bytes& got) {
          EXPECT_EQ(index, taken++);
          EXPECT_TRUE(got.view() ==
                      bytes.substr(ranges[index].offset, ranges[index].size));
        });
    EXPECT_EQ(taken, 3);
    EXPECT_EQ(ReasonOf(status),
              count == 3 ? Reason::kUnknown : Reason::kDamagedData);
  }
}

// Its reader may remove it next, and counts on the room.
TEST_P(PackStoreTest, APackIsClosedBeforeItsLastRangeIsHandedOver) {
  Make("0a", "bytes");
  const PackRange range{0, 5};
  std::vector<std::string> open;
  ASSERT_OK(packs_->ReadRanges("0a", {&range, 1}, [&](size_t, const Bytes&) {
    std::error_code gone;
    for (const auto& entry : fs::directory_iterator("/proc/self/fd"))
      open.push_back(fs::read_symlink(entry, gone).filename());
  }));
  EXPECT_THAT(open, testing::AllOf(testing::Not(IsEmpty()),
                                   testing::Not(testing::Contains("0a.pack"))));
}

INSTANTIATE_TEST_SUITE_P(Kinds, PackStoreTest, testing::Values("Disk", "S3"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace tensorkeep
