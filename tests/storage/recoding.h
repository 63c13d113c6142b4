// A store with versions of weights, for the tests of what collection makes of
// them.

#ifndef TENSORKEEP_TESTS_STORAGE_RECODING_H_
#define TENSORKEEP_TESTS_STORAGE_RECODING_H_

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "tensorkeep/storage/store/chunk_fetcher.h"
#include "tests/rpc/as_text.h"
#include "tests/storage/rig.h"
#include "tests/tensor/weights.h"

namespace tensorkeep {

class RecoderTest : public StoreTest {
 protected:
  static constexpr size_t kBytes = 400'000;

  void Save(const std::string& ref, const std::string& data,
            const std::string& base = "") {
    v1::PutRequest put = PutOf(ref, data);
    *put.mutable_blobs(0)->mutable_spec() = Message(
        fmt::format("name: 'b' dtype: 'bfloat16' shape: {}", data.size() / 2));
    put.mutable_options()->set_base(base);
    saved_[Must(Put(put)).ref()] = data;
  }

  // Each a step from the one before.
  void SaveCheckpoints(int count, uint32_t percent = 3) {
    for (int i = 0; i < count; ++i) {
      weights_ = Tuned(weights_, percent, saved_.size() + 100);
      Save("m", weights_);
    }
  }

  void Drop(const std::string& ref) {
    ASSERT_OK(Purge(ref));
    saved_.erase("default/" + ref);
  }

  int64_t CountOf(int64_t codec) {
    return Sql("SELECT count(*) FROM chunks WHERE codec = ?1", {codec});
  }

  void SaveTraining(int count) {
    for (int i = 0; i < count; ++i) {
      weights_ = Trained(weights_, ++steps_);
      Save("m", weights_);
    }
  }

  // A quarter of each is noise, which stays plain, so no pack dies by itself.
  void SaveFullPacks(uint32_t count) {
    for (uint32_t i = 0; i < count; ++i) {
      const std::string id = Must(BeginBlob("m", kPackTargetBytes));
      const auto writer = Must(Writer(id));
      std::string weights = Weights(kMiB, i);
      std::string noise = Noise(kMiB, i);
      for (size_t at = 0; at < kPackTargetBytes; at += kMiB) {
        std::string& chunk = at / kMiB % 4 == 3 ? noise : weights;
        ++chunk.front();
        ASSERT_OK(WritePiece(*writer, "blob: 'b'", at, chunk));
      }
      ASSERT_OK(writer->Finish());
      ASSERT_OK(Commit(id));
    }
  }

  // The report, and the most that the packs held beside the stored chunks.
  std::pair<v1::CollectResponse, uint64_t> CollectAndWatchDeadBytes() {
    uint64_t most = 0;
    hooks.step = [&](Step step, const std::string&) {
      if (step == Step::kFinishPack)
        most = std::max(most, Stats().pack_size() - Stats().stored_size());
      return absl::OkStatus();
    };
    v1::CollectResponse report = Must(Collect(store(), {}));
    hooks = {};
    return {std::move(report), most};
  }

  // Of each version's one chunk, in order of ref.
  std::vector<size_t> Depths() {
    std::vector<size_t> depths;
    for (const auto& [ref, data] : saved_) {
      const auto row =
          Must(store().catalog().Query(FindChunk, "default", Digest::Of(data)));
      depths.push_back(row.value().bases.size());
    }
    return depths;
  }

  void FlipInChunkOf(const std::string& ref, size_t start = 0) {
    const Digest hash =
        Digest::Of(saved_.at("default/" + ref).substr(start, kMiB));
    const Location chunk = Must(store().catalog().Query([&](Transaction& txn) {
                             return LocateChunks(txn, "default", {&hash, 1});
                           })).front();
    FlipBit(folder / ("packs/" + chunk->pack_name + ".pack"),
            chunk->row.place.offset + 9);
  }

  // A reader that came at once would take the deltas before the decoders do.
  void LetFetcherRunAhead(const std::string& ref) {
    const auto indexed = Must(Load(ref));
    std::vector<ChunkRef> refs;
    for (const ChunkRef* chunk : indexed->chunks()) refs.push_back(*chunk);
    store().fetcher()->Expect("default", refs, ChunkForm::kPlain);
    absl::SleepFor(absl::Milliseconds(100));
  }

  void ExpectAllRead() {
    for (const auto& [ref, data] : saved_)
      EXPECT_THAT(Read(ref), Gives(data)) << ref;
    EXPECT_EQ(VerifyAll().damage_count(), 0);
  }

  // Within the one chunk that has this codec.
  void FlipIn(int64_t codec, int64_t offset) {
    std::map<int64_t, std::pair<std::string, int64_t>> places;
    ASSERT_OK(store().catalog().Inspect([&](Transaction& txn) {
      txn.Each(
          "SELECT c.id, name, pack_offset FROM chunks c JOIN packs p ON p.id = "
          "pack WHERE codec = ?1",
          {codec}, [&](const Row& row) {
            places[row.Int(0)] = {row.Text(1), row.Int(2)};
          });
    }));
    for (const auto& [id, place] : places)
      FlipBit(folder / ("packs/" + place.first + ".pack"),
              place.second + offset);
  }

  std::string weights_ = Weights(kBytes, 1);
  uint32_t steps_ = 0;
  std::map<std::string, std::string> saved_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_TESTS_STORAGE_RECODING_H_
