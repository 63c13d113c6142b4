// Mapping the server's memory, and the leases that keep it.

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "tensorkeep/tensor/layout.h"
#include "tests/residency/fixture.h"

namespace tensorkeep::client {
namespace {

TEST_P(ResidencyTest, EveryKindOfBlobIsAttachedWhereItBelongs) {
  const std::vector<float> numbers = {1, 2, 3};
  const std::vector<std::string> words = {"one", ""};
  const std::vector<Blob> blobs = {
      BlobOf(BlobSpec::ForBytes("bytes", "string", 3), "abc"),
      Must(Tensor::FromValues<float>("empty", {}, {2, 0})),
      Must(Tensor::FromValues<float>("lod", numbers, {3}, {{0, 1, 3}})),
      Must(
          Tensor::FromValues<float>("scalar", std::span(numbers).first(1), {})),
      Must(Tensor::FromStrings("words", words, {2}))};
  ASSERT_THAT(client_.Save("m", blobs, {.metadata = {{"step", "7"}}}), IsOk());

  for (const Model& model :
       {Must(Attach("m")),
        Must(client_.Load("m", {}, {.device = device_name()}))}) {
    EXPECT_EQ(model.metadata.at("step"), "7");
    ASSERT_EQ(model.blobs.size(), blobs.size());
    for (size_t i = 0; i < blobs.size(); ++i) {
      const Blob& blob = model.blobs[i];
      EXPECT_EQ(blob.spec(), blobs[i].spec());
      EXPECT_EQ(BytesOf(blob.buffer()), blobs[i].bytes());
      EXPECT_EQ(&blob.buffer().device(),
                blob.spec().is_dense() ? &device() : &HostDevice());
    }
  }
  for (const Blob& blob : Must(Attach("m")).blobs) {
    EXPECT_EQ(
        reinterpret_cast<uintptr_t>(blob.buffer().data()) % kBlobAlignment, 0);
  }
}

TEST_P(ResidencyTest, ALeaseOutlastsUnpinDeleteAndPressure) {
  ASSERT_THAT(Store("m", 1), IsOk());
  ASSERT_THAT(Pin("m"), IsOk());
  Buffer attached = Must(Attach("m")).blobs.at(0).buffer();

  ASSERT_THAT(client_.Unpin("m"), IsOk());
  ASSERT_THAT(client_.Delete("m@1", {.purge = true}), IsOk());
  ASSERT_THAT(client_.Collect(), IsOk());
  for (const uint32_t seed : {2, 3, 4}) ASSERT_THAT(Place("n", seed), IsOk());

  EXPECT_TRUE(Holds(attached, Values(1)));
  EXPECT_EQ(ResidentRefs(), (Refs{"m@1", "n@3"}));
  EXPECT_EQ(Cache().attached_bytes, kVersionBytes);

  attached = {};
  EXPECT_TRUE(Eventually([&] { return ResidentRefs() == Refs{"n@3"}; }));
}

TEST_P(ResidencyTest, ALeaseEndsWhenItsProcessIsKilled) {
  ASSERT_THAT(Store("m", 1), IsOk());
  std::optional<Model> attached = Must(Attach("m"));
  // The child inherits the lease, and is then alone in having it.
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (true) pause();
  }
  attached.reset();
  ASSERT_THAT(Place("n", 2), IsOk());
  EXPECT_EQ(Cache().lease_count, 1);

  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  EXPECT_TRUE(Eventually([&] { return Cache().lease_count == 0; }));
  EXPECT_EQ(Cache().attached_bytes, 0);
}

TEST_P(ResidencyTest, AttachedMemoryOutlivesTheServer) {
  ASSERT_THAT(Store("m", 1), IsOk());
  const Model model = Must(Attach("m"));
  server_.Kill();
  EXPECT_TRUE(Holds(model.blobs.at(0).buffer(), Values(1)));
}

TEST(AttachTest, AWriteOnTheHostIsPrivate) {
  const ServerProcess server;
  const Client client(server.address());
  ASSERT_THAT(client.Put("m", Counting(10)), IsOk());
  const Buffer written = Must(client.Attach("m")).blobs.at(0).buffer();
  const Buffer other = Must(client.Attach("m")).blobs.at(0).buffer();

  written.span()[0] = 'x';

  EXPECT_EQ(written.span()[0], 'x');
  EXPECT_TRUE(Holds(other, Counting(10)));
  EXPECT_EQ(Must(client.Get<uint32_t>("m")), Counting(10));
}

TEST(AttachTest, ASocketFileWorksAcrossRestartsAndIsNamedWhenOutOfReach) {
  const ScratchFolder folder;
  ServerProcess server({"--attach-socket", folder / "attach"});
  const Client client(server.address());
  ASSERT_THAT(client.Put("m", Counting(10)), IsOk());
  server.Kill();
  server.Start();
  EXPECT_TRUE(
      Holds(Must(client.Attach("m")).blobs.at(0).buffer(), Counting(10)));

  std::filesystem::remove(folder / "attach");
  EXPECT_THAT(client.Attach("m"),
              Fails(Reason::kCannotAttach, "--attach-socket"));
}

TEST(AttachTest, ItCanBeSwitchedOff) {
  const ServerProcess server({"--attach-socket", "off"});
  const Client client(server.address());
  ASSERT_THAT(client.Put("m", Counting(10)), IsOk());
  EXPECT_THAT(client.Attach("m"), Fails(Reason::kCannotAttach, "off"));
}

}  // namespace

}  // namespace tensorkeep::client
