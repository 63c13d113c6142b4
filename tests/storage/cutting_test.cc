// However bytes arrive, a version gets the same chunks.

#include <algorithm>

#include "tensorkeep/storage/chunks/pack_builder.h"
#include "tensorkeep/storage/ingest/write_behind.h"
#include "tests/storage/rig.h"

namespace tensorkeep {
namespace {

struct Sent {
  std::string part;
  std::string bytes;
};

class CuttingTest : public StoreTest {
 protected:
  std::string BeginParts(const std::string& ref) {
    return Must(Begin("ref: '" + ref + "'" + R"(
        files { path: 'a.toy' size: 1300000 }
        files { path: 'small' size: 300 }
        files { path: 'empty' }
        blobs { spec { name: 'q' dtype: 'q4_0' shape: [60000, 32] } })"));
  }

  // In ranges that overlap now and then, shuffled over up to three streams.
  void SendRandomly(const std::string& id, std::mt19937_64& random) {
    std::vector<std::tuple<const Sent*, size_t, size_t>> ranges;
    for (const Sent& sent : parts_) {
      for (size_t at = 0; at < sent.bytes.size();) {
        const size_t start =
            random() % 4 == 0 ? at - random() % (at / 2 + 1) : at;
        at += 1 + random() % (random() % 3 == 0 ? 20 : 700'000);
        ranges.emplace_back(&sent, start, at - start);
      }
    }
    if (random() % 4 != 0) std::ranges::shuffle(ranges, random);
    const int streams = 1 + static_cast<int>(random() % 3);
    InParallel(streams, [&](int stream) {
      const auto writer = Must(Writer(id));
      for (size_t i = stream; i < ranges.size(); i += streams) {
        const auto& [sent, start, size] = ranges[i];
        EXPECT_OK(WritePiece(*writer, sent->part, start,
                             sent->bytes.substr(start, size)));
      }
      EXPECT_OK(writer->Finish());
    });
  }

  int CountPackReadsInCommit(const std::string& id) {
    int reads = 0;
    hooks.step = [&](Step step, const std::string&) {
      reads += step == Step::kReadPack ? 1 : 0;
      return absl::OkStatus();
    };
    EXPECT_OK(Commit(id));
    hooks = {};
    return reads;
  }

  const std::vector<Sent> parts_ = {{"file: 'a.toy'", Noise(1300000, 1)},
                                    {"file: 'small'", Noise(300, 2)},
                                    {"blob: 'q'", Noise(1080000, 3)}};
};

TEST_F(CuttingTest, AnySplitOrderAndOverlapGivesOneDigest) {
  const std::string plain = BeginParts("plain/m");
  for (const Sent& sent : parts_)
    ASSERT_OK(Send(plain, sent.part, 0, sent.bytes));
  const std::string digest = Must(Commit(plain)).digest();
  const uint64_t size = Stats().stored_size();

  for (uint64_t seed = 1; seed <= 12; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    std::mt19937_64 random(seed);
    const std::string ref = fmt::format("seed{}/m", seed);
    const std::string id = BeginParts(ref);
    SendRandomly(id, random);
    ASSERT_EQ(Must(Commit(id)).digest(), digest);
    EXPECT_THAT(ReadFile(ref, "a.toy"), Gives(parts_[0].bytes));
    EXPECT_THAT(ReadFile(ref, "small"), Gives(parts_[1].bytes));
    EXPECT_THAT(ReadFile(ref, "empty"), Gives(""));
    EXPECT_THAT(Read(ref, "q"), Gives(parts_[2].bytes));
    EXPECT_EQ(Stats().stored_size(), (seed + 1) * size);
  }
}

TEST_F(CuttingTest, AStreamInOrderIsNotReadAgain) {
  const std::string id = BeginParts("m");
  const auto writer = Must(Writer(id));
  for (const Sent& sent : parts_) {
    for (size_t at = 0, size = 3; at < sent.bytes.size(); at += size) {
      size = std::min<size_t>(2 * size, 100'000);
      ASSERT_OK(
          WritePiece(*writer, sent.part, at, sent.bytes.substr(at, size)));
    }
  }
  ASSERT_OK(writer->Finish());
  EXPECT_EQ(CountPackReadsInCommit(id), 0);
}

TEST_F(CuttingTest, StreamsThatFollowAPlanAreNotReadAgain) {
  const std::string& file = parts_[0].bytes;
  const std::string id =
      Must(Begin("ref: 'm' files { path: 'a.toy' size: 1300000 }"));
  EXPECT_EQ(Must(Must(Writer(id))->Plan("a.toy", "x")).head_bytes_needed,
            kToyHeader);
  const size_t cut = Must(Must(Writer(id))->Plan("a.toy", file.substr(0, 99)))
                         .cuts.NextCut(kToyHeader);
  EXPECT_EQ(cut, kToyHeader + kMiB);
  ASSERT_OK(Send(id, "file: 'a.toy'", cut, file.substr(cut)));
  ASSERT_OK(Send(id, "file: 'a.toy'", 0, file.substr(0, cut)));
  EXPECT_EQ(CountPackReadsInCommit(id), 0);
  EXPECT_THAT(ReadFile("m", "a.toy"), Gives(file));
}

TEST_F(CuttingTest, AFileCostsOnlyWhatItAddsToItsTensor) {
  const std::string body = Noise(kMiB + 5, 1);
  ASSERT_OK(Put("tensor", body));
  const std::string id = Must(Begin(fmt::format(
      "ref: 'm' files {{ path: 'a.toy' size: {} }}", body.size() + 20)));
  ASSERT_OK(Send(id, "file: 'a.toy'", 0, Noise(kToyHeader, 2) + body + "tail"));
  ASSERT_OK(Commit(id));
  EXPECT_EQ(Stats().stored_size(), body.size() + 20);
  EXPECT_THAT(Read("m", "body"), Gives(body));
}

TEST_F(CuttingTest, ALongStreamBecomesDurableAsItGoes) {
  // However slow the disk is, the last write waits until the rest fits in the
  // queue.
  const size_t chunks = (kPackTargetBytes + kMaxQueuedBytes) / kMiB + 2;
  const std::string id = Must(BeginBlob("m", chunks * kMiB));
  const auto writer = Must(Writer(id));
  std::string chunk = Noise(kMiB, 1);
  for (size_t i = 0; i < chunks; ++i) {
    chunk[0] = static_cast<char>(i);
    ASSERT_OK(WritePiece(*writer, "blob: 'b'", i * kMiB, chunk));
  }
  EXPECT_GE(
      Must(ListUploads(store(), {}, Scope::All())).uploads(0).durable_size(),
      kPackTargetBytes);
  ASSERT_OK(writer->Finish());
  ASSERT_OK(Commit(id));
  EXPECT_THAT(PackPaths(), SizeIs(4));
  EXPECT_EQ(VerifyAll().size(), chunks * kMiB);
  EXPECT_EQ(Stats().damaged_chunk_count(), 0);
}

}  // namespace
}  // namespace tensorkeep
