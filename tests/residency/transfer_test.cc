// Clients whose tensors are on a device, and the device that a tensor records.

#include "tests/cuda/gpu_test.h"
#include "tests/residency/fixture.h"

namespace tensorkeep::client {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

Blob SavedFrom(const std::string& name, std::optional<Origin> origin,
               size_t count = 10) {
  BlobSpec spec = Must(BlobSpec::ForTensor(name, DType::kUint32, {count}));
  spec.origin = std::move(origin);
  const std::vector<uint32_t> values = Counting(count);
  return BlobOf(spec, AsChars(std::span(values)));
}

std::vector<std::string> DevicesOf(const Model& model) {
  std::vector<std::string> names;
  for (const Blob& blob : model.blobs) {
    EXPECT_TRUE(Holds(blob.buffer(), Counting(blob.spec().shape[0])));
    names.push_back(blob.buffer().device().name());
  }
  return names;
}

TEST_P(ResidencyTest, ClientsPutFromTheDeviceAndGetIntoIt) {
  // One call, and streams that end within a chunk.
  for (const size_t count : {size_t{10}, 3 * kMiB + 5}) {
    const std::vector<uint32_t> values = Counting(count);
    const Buffer from =
        Must(Buffer::CopyOf(AsChars(std::span(values)), device()));
    const BlobView view{Must(BlobSpec::ForTensor("w", DType::kUint32, {count})),
                        {from.data(), from.size()},
                        &device()};
    ASSERT_THAT(client_.Save("m", {&view, 1}), IsOk());
    EXPECT_TRUE(Must(client_.Get<uint32_t>("m")) == values);

    const Buffer into = Must(device().Allocate(from.size()));
    ASSERT_THAT(client_.GetIntoTarget("m", {.out = {into.data(), into.size()},
                                            .device = &device()}),
                IsOk());
    EXPECT_TRUE(Holds(into, values));

    const Tensor tensor =
        Must(client_.GetTensor("m", {}, {.device = "as-saved"}));
    EXPECT_EQ(&tensor.buffer().device(), &device());
    EXPECT_TRUE(Holds(tensor.buffer(), values));
  }
}

class GpuTest : public testing::Test {
 protected:
  const ServerProcess server_{{"--gpu-cache-size", "64MiB,cuda:0=4MiB"}};
  const Client client_{server_.address()};
};

TEST_F(GpuTest, HostMemoryIsNotTakenForTheGpus) {
  std::vector<uint32_t> values = Counting(10);
  Device* gpu = Must(FindDevice("cuda:0"));
  const BlobView view{Must(BlobSpec::ForTensor("w", DType::kUint32, {10})),
                      AsChars(std::span(values)), gpu};
  EXPECT_THAT(client_.Save("m", {&view, 1}),
              Fails(Reason::kInvalidRequest, "'w'"));
  ASSERT_THAT(client_.Put("m", values), IsOk());
  EXPECT_THAT(
      client_.GetIntoTarget(
          "m", {.out = AsWritableChars(std::span(values)), .device = gpu}),
      Fails(Reason::kInvalidRequest, "'value'"));
}

TEST_F(GpuTest, AttachedMemoryIsRefusedAsATarget) {
  ASSERT_THAT(client_.Put("m", Counting(10)), IsOk());
  const Buffer attached =
      Must(client_.Attach("m", {.device = "cuda:0"})).blobs.at(0).buffer();
  EXPECT_THAT(
      client_.GetIntoTarget("m", {.out = {attached.data(), attached.size()},
                                  .device = &attached.device()}),
      Fails(Reason::kInvalidRequest, "read-only"));
  EXPECT_TRUE(Holds(attached, Counting(10)));
}

TEST_F(GpuTest, AsSavedHonoursEachRecordOrSaysWhyNot) {
  const std::vector<Blob> blobs = {
      SavedFrom("a", Origin{"cuda", 0}), SavedFrom("b", Origin{"cuda", 99}),
      SavedFrom("c", {}), SavedFrom("d", Origin{"npu"})};
  const auto notices =
      ElementsAre(HasSubstr("'cuda:99'"), HasSubstr("'npu:0'"));
  EXPECT_THAT(Must(client_.Save("m", blobs, {.device = "as-saved"})).notices,
              notices);
  EXPECT_EQ(Must(client_.GetStats()).residents.size(), 2);
  EXPECT_THAT(Must(client_.Pin("m", {.device = "as-saved"})).notices, notices);

  const ReadOptions as_saved{.device = "as-saved"};
  for (const Model& model : {Must(client_.Attach("m", as_saved)),
                             Must(client_.Load("m", {}, as_saved))}) {
    EXPECT_THAT(DevicesOf(model), ElementsAre("cuda:0", "cpu", "cpu", "cpu"));
    EXPECT_THAT(model.notices, notices);
  }
}

TEST_F(GpuTest, AsSavedFallsBackFromAFullGpu) {
  const std::vector<Blob> blobs = {SavedFrom("a", Origin{"cuda", 0}, 2 * kMiB),
                                   SavedFrom("b", {})};
  EXPECT_THAT(Must(client_.Save("m", blobs, {.device = "as-saved"})).notices,
              ElementsAre(HasSubstr("--gpu-cache-size")));
  EXPECT_THAT(DevicesOf(Must(client_.Attach("m", {.device = "as-saved"}))),
              ElementsAre("cpu", "cpu"));
}

TEST_F(GpuTest, APinEndsOnOneDeviceAlone) {
  ASSERT_THAT(client_.Put("m", Counting(10)), IsOk());
  ASSERT_THAT(client_.Pin("m"), IsOk());
  EXPECT_EQ(Must(client_.Pin("m", {.device = "cuda"})).pin.device, "cuda:0");
  EXPECT_EQ(Must(client_.Unpin("m", {.device = "cuda"})).size(), 1);
  EXPECT_THAT(Must(client_.GetStats()).residents,
              ElementsAre(testing::Field(&Resident::device, "cpu")));
}

TEST_F(GpuTest, EachGpuHasItsOwnBudget) {
  if (!FindDevice("cuda:1").ok()) GTEST_SKIP() << "it needs two GPUs";
  ASSERT_THAT(client_.Put("m", Counting(2 * kMiB)), IsOk());
  EXPECT_THAT(client_.Pin("m", {.device = "cuda:0"}),
              Fails(Reason::kDeviceFull, "4.0 MiB"));
  EXPECT_THAT(client_.Pin("m", {.device = "cuda:1"}), IsOk());
}

TEST(GpuNumberingTest, AttachFindsTheGpuHoweverTheServerNumbersIt) {
  if (!OnSimulatedGpu()) GTEST_SKIP() << "it needs the simulated driver";
  const ServerProcess server({}, {"CUDA_VISIBLE_DEVICES=1"});
  const Client client(server.address());
  ASSERT_THAT(client.Put("m", Counting(10), {10}, {.device = "cuda:0"}),
              IsOk());
  EXPECT_THAT(DevicesOf(Must(client.Attach("m", {.device = "cuda:1"}))),
              ElementsAre("cuda:1"));
  EXPECT_EQ(Must(client.GetStats()).residents.size(), 1);
  EXPECT_THAT(client.Attach("m", {.device = "cuda:0"}),
              Fails(Reason::kDeviceUnavailable, "GPU-"));

  const std::vector<Blob> blobs = {SavedFrom("a", Origin{"cuda", 0}),
                                   SavedFrom("b", Origin{"cuda", 1})};
  ASSERT_THAT(client.Save("m", blobs), IsOk());
  const Model model = Must(client.Attach("m", {.device = "as-saved"}));
  EXPECT_THAT(DevicesOf(model), ElementsAre("cpu", "cuda:1"));
  EXPECT_THAT(model.notices, ElementsAre(HasSubstr("'cuda:0'")));
}

TEST(GpuShortageTest, TheUnpinnedMakeWayWhenTheGpuHasLessThanItsBudget) {
  if (!OnSimulatedGpu()) GTEST_SKIP() << "it needs the simulated driver";
  const ServerProcess server({"--gpu-cache-size", "1GiB"},
                             {"TENSORKEEP_SIMULATED_GPU_MIB=12"});
  const Client client(server.address());
  const auto place = [&] {
    return Must(
        client.Put("m", Counting(2 * kMiB), {2 * kMiB}, {.device = "cuda:0"}));
  };
  EXPECT_THAT(place().notices, IsEmpty());
  EXPECT_THAT(place().notices, IsEmpty());

  // A placement that fails late does not fail the commit.
  ASSERT_THAT(client.Pin("m", {.device = "cuda:0"}), IsOk());
  EXPECT_THAT(place().notices,
              ElementsAre(HasSubstr("stored, but not placed")));
  EXPECT_THAT(Must(client.GetStats()).residents,
              ElementsAre(testing::Field(&Resident::ref, "default/m@2")));
  EXPECT_TRUE(Must(client.Get<uint32_t>("m@3")) == Counting(2 * kMiB));

  // Nothing is evicted where that would not be enough.
  ASSERT_THAT(client.Put("small", Counting(1), {1}, {.device = "cuda:0"}),
              IsOk());
  EXPECT_THAT(client.Pin("m@3", {.device = "cuda:0"}),
              Fails(Reason::kDeviceFull, "are free"));
  EXPECT_EQ(Must(client.GetStats()).residents.size(), 2);
  EXPECT_THAT(
      client.Put("m", Counting(4 * kMiB), {4 * kMiB}, {.device = "cuda:0"}),
      Fails(Reason::kDeviceFull, "which has 12.0 MiB"));
}

}  // namespace

}  // namespace tensorkeep::client
