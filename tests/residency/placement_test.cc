// Uploads for a device, budgets, and pins.

#include <filesystem>
#include <fstream>
#include <thread>

#include "tests/residency/fixture.h"

namespace tensorkeep::client {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

TEST_P(ResidencyTest, AnUploadIsServedFromItsDeviceAndPersisted) {
  EXPECT_THAT(Must(Place("m", 1)).notices, IsEmpty());
  EXPECT_THAT(ResidentRefs(), ElementsAre("m@1"));

  EXPECT_TRUE(Must(client_.Get<uint32_t>("m")) == Values(1));
  EXPECT_THAT(Must(client_.Get<uint32_t>("m", {.slice = {{1, 3}}})),
              ElementsAre(1, 2));
  EXPECT_EQ(Cache().hit_count, kVersionChunks + 1);
  EXPECT_EQ(Cache().miss_count, kVersionChunks);

  server_.Kill();
  server_.Start();
  EXPECT_THAT(ResidentRefs(), IsEmpty());
  EXPECT_TRUE(Must(client_.Get<uint32_t>("m")) == Values(1));
}

TEST_P(ResidencyTest, AFileIsDecodedIntoTheDevice) {
  ASSERT_THAT(Store("source", 1), IsOk());
  const ScratchFolder folder;
  const std::vector<std::string> paths = {folder / "model"};
  ASSERT_THAT(client_.Pull("source", paths[0]), IsOk());

  ASSERT_THAT(client_.Push(paths, "m", {.write = {.device = device_name()}}),
              IsOk());

  EXPECT_THAT(ResidentRefs(), ElementsAre("m@1"));
  EXPECT_TRUE(Holds(Must(Attach("m")).blobs.at(0).buffer(), Values(1)));
}

TEST_P(ResidencyTest, TheLeastRecentlyUsedGoesAndAPinStays) {
  ASSERT_THAT(Place("a", 1), IsOk());
  ASSERT_THAT(Place("b", 2), IsOk());
  ASSERT_THAT(client_.Get<uint32_t>("a"), IsOk());
  ASSERT_THAT(Place("c", 3), IsOk());
  EXPECT_THAT(ResidentRefs(), ElementsAre("a@1", "c@1"));

  ASSERT_THAT(Pin("a"), IsOk());
  ASSERT_THAT(Place("d", 4), IsOk());
  ASSERT_THAT(Place("e", 5), IsOk());
  EXPECT_THAT(ResidentRefs(), ElementsAre("a@1", "e@1"));
  EXPECT_EQ(Cache().used_bytes, 2 * kVersionBytes);
  EXPECT_EQ(Cache().pinned_bytes, kVersionBytes);
  EXPECT_TRUE(Must(client_.Get<uint32_t>("b")) == Values(2));
}

TEST_P(ResidencyTest, AFullDeviceRefusesAndLosesNothing) {
  for (const uint32_t seed : {1, 2, 3}) ASSERT_THAT(Store("m", seed), IsOk());
  ASSERT_THAT(Pin("m@1"), IsOk());
  ASSERT_THAT(Pin("m@2"), IsOk());

  EXPECT_THAT(Pin("m@3"), Fails(Reason::kDeviceFull, device_name()));
  EXPECT_THAT(Attach("m@3"), Fails(Reason::kDeviceFull, "unpin"));
  EXPECT_THAT(Place("m", 4), Fails(Reason::kDeviceFull, device_name()));

  EXPECT_THAT(ResidentRefs(), ElementsAre("m@1", "m@2"));
  EXPECT_EQ(Cache().used_bytes, 2 * kVersionBytes);
  EXPECT_EQ(Must(client_.GetStats()).pins.size(), 2);
  EXPECT_THAT(Must(client_.ListUploads()), IsEmpty());
  EXPECT_TRUE(Must(client_.Get<uint32_t>("m")) == Values(3));

  ASSERT_THAT(client_.Unpin("m@1"), IsOk());
  EXPECT_THAT(Pin("m@3"), IsOk());
}

TEST_P(ResidencyTest, AMissingDeviceIsNamed) {
  ASSERT_THAT(Store("m", 1), IsOk());
  EXPECT_THAT(client_.Pin("m", {.device = "cuda:99"}),
              Fails(Reason::kDeviceUnavailable, "cuda:99"));
  EXPECT_THAT(client_.Load("m", {}, {.device = "cuda:99"}),
              Fails(Reason::kDeviceUnavailable, "cuda:99"));
  EXPECT_THAT(Must(client_.GetStats()).pins, IsEmpty());
}

TEST_P(ResidencyTest, SimultaneousRequestsShareOneLoad) {
  ASSERT_THAT(Store("m", 1), IsOk());
  {
    std::vector<std::jthread> threads(8);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        EXPECT_TRUE(Holds(Must(Attach("m")).blobs.at(0).buffer(), Values(1)));
      });
    }
  }
  EXPECT_EQ(Cache().miss_count, kVersionChunks);
  EXPECT_EQ(Cache().used_bytes, kVersionBytes);
}

TEST_P(ResidencyTest, APinReturnsAfterARestart) {
  ASSERT_THAT(Store("m", 1), IsOk());
  ASSERT_THAT(Pin("m"), IsOk());
  server_.Kill();
  server_.Start();
  EXPECT_TRUE(
      Eventually([&] { return Cache().pinned_bytes == kVersionBytes; }));
  EXPECT_TRUE(Holds(Must(Attach("m")).blobs.at(0).buffer(), Values(1)));
}

TEST_P(ResidencyTest, UnpinningAndDeletingFreeTheMemory) {
  ASSERT_THAT(Place("placed", 1), IsOk());
  ASSERT_THAT(Store("pinned", 2), IsOk());
  ASSERT_THAT(Pin("pinned"), IsOk());
  EXPECT_THAT(Must(client_.Unpin("placed")), IsEmpty());
  EXPECT_EQ(Must(client_.Unpin("pinned")).size(), 1);
  EXPECT_EQ(Cache().used_bytes, 0);

  ASSERT_THAT(Place("placed", 1), IsOk());
  ASSERT_THAT(Pin("pinned"), IsOk());
  ASSERT_THAT(client_.Delete("placed@2"), IsOk());
  ASSERT_THAT(client_.Delete("pinned@1"), IsOk());
  EXPECT_EQ(Cache().used_bytes, 0);
}

TEST_P(ResidencyTest, APinFollowsItsTagEvenWithRoomForOneVersion) {
  ASSERT_THAT(Store("other", 9), IsOk());
  ASSERT_THAT(Pin("other"), IsOk());
  ASSERT_THAT(Store("m:prod", 1), IsOk());
  ASSERT_THAT(Store("m", 2), IsOk());
  const auto reaches = [&](const std::string& ref) {
    return Eventually([&] {
      return ResidentRefs() == Refs{ref, "other@1"} &&
             Must(client_.GetStats()).pins.back().problem.empty();
    });
  };
  EXPECT_THAT(Pin("m@1", true), Fails(Reason::kInvalidRequest, "never moves"));
  EXPECT_THAT(Pin("m:none", true), Fails(Reason::kTagNotFound, "none"));
  EXPECT_EQ(Must(Pin("m:prod", true)).pin.follows, "default/m:prod");

  ASSERT_THAT(client_.SetTag("m@2", "prod"), IsOk());
  EXPECT_TRUE(reaches("m@2"));
  server_.Kill();
  server_.Start();
  ASSERT_THAT(client_.UndoTag("m:prod"), IsOk());
  EXPECT_TRUE(reaches("m@1"));

  ASSERT_THAT(client_.DeleteTag("m:prod"), IsOk());
  EXPECT_TRUE(Eventually([&] { return ResidentRefs() == Refs{"other@1"}; }));
  ASSERT_THAT(Store("m:prod", 3), IsOk());
  EXPECT_TRUE(reaches("m@3"));

  EXPECT_THAT(client_.Unpin("m@3"),
              Fails(Reason::kInvalidRequest, "'default/m:prod'"));
  EXPECT_EQ(Must(client_.Unpin("m:prod")).size(), 1);
  EXPECT_THAT(ResidentRefs(), ElementsAre("other@1"));
}

TEST_P(ResidencyTest, APinThatCannotFollowSaysWhyAndCatchesUp) {
  ASSERT_THAT(Store("other", 9), IsOk());
  ASSERT_THAT(Pin("other"), IsOk());
  ASSERT_THAT(Store("m", 1), IsOk());
  ASSERT_THAT(Pin("m", true), IsOk());
  const auto follower = [&] { return Must(client_.GetStats()).pins.back(); };
  std::optional<Model> attached = Must(Attach("m"));

  ASSERT_THAT(Store("m", 2), IsOk());
  EXPECT_TRUE(Eventually([&] {
    return testing::Matches(HasSubstr("attached processes hold"))(
        follower().problem);
  }));

  attached.reset();
  EXPECT_TRUE(Eventually([&] { return follower().problem.empty(); }));
  EXPECT_THAT(ResidentRefs(), ElementsAre("m@2", "other@1"));
}

TEST_P(ResidencyTest, DamageFailsThePinAndLeavesNothing) {
  ASSERT_THAT(Store("m", 1), IsOk());
  for (const auto& entry :
       std::filesystem::directory_iterator(server_.data() / "packs")) {
    if (entry.path().extension() != ".pack") continue;
    std::fstream(entry.path(), std::ios::in | std::ios::out) << "damage";
  }
  EXPECT_THAT(Pin("m"), Fails(Reason::kDamagedData, "'value'"));
  EXPECT_EQ(Cache().used_bytes, 0);
  EXPECT_THAT(Must(client_.GetStats()).pins, IsEmpty());
}

TEST_P(ResidencyTest, AVersionOnTheHostReachesAnotherDeviceWithoutTheDisk) {
  const std::vector<uint32_t> values = Values(1);
  const std::vector<Blob> blobs = {
      Must(Tensor::FromValues<uint32_t>("a", std::span(values).first(5), {5})),
      BlobOf(BlobSpec::ForBytes("note", "string", 2), "hi"),
      Must(Tensor::FromValues<uint32_t>("z", values, {values.size()}))};
  ASSERT_THAT(client_.Save("m", blobs, {.device = "cpu"}), IsOk());
  std::filesystem::remove_all(server_.data() / "packs");

  const Model model = Must(Attach("m"));
  for (size_t i = 0; i < blobs.size(); ++i) {
    EXPECT_TRUE(BytesOf(model.blobs.at(i).buffer()) == blobs[i].bytes()) << i;
  }
}

}  // namespace

}  // namespace tensorkeep::client
