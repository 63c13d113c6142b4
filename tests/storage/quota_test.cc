#include "tensorkeep/storage/versions/quotas.h"
#include "tensorkeep/storage/versions/usage.h"
#include "tests/storage/rig.h"
#include "tests/tensor/weights.h"

namespace tensorkeep {
namespace {

class QuotaTest : public StoreTest {
 protected:
  v1::Usage Set(const std::string& request) {
    return Must(SetQuota(store(), Message(request))).usage();
  }
  void Limit(uint64_t size) {
    Set(fmt::format("namespace: 'default' size: {}", size));
  }
  uint64_t Used() {
    return Must(GetUsage(store(), {}, Scope::Of({"default"})))
        .namespaces(0)
        .stored_size();
  }

  // Sends all but the first byte first, so that the commit must cut it again.
  std::string StageAskew(const std::string& data) {
    std::string id = Must(Begin(fmt::format(
        "ref: 'm' files {{ path: 'a.toy' size: {} }}", data.size())));
    EXPECT_OK(Send(id, "file: 'a.toy'", 1, data.substr(1)));
    EXPECT_OK(Send(id, "file: 'a.toy'", 0, data.substr(0, 1)));
    return id;
  }

  // Returns how many steps passed before the quota refused one.
  static int CountUntilRefused(int most,
                               const std::function<absl::Status(int)>& step) {
    for (int count = 0; count < most; ++count) {
      if (const absl::Status status = step(count); !status.ok()) {
        EXPECT_THAT(status, Fails(Reason::kQuotaExceeded, "quota"));
        return count;
      }
    }
    ADD_FAILURE() << "nothing was refused";
    return most;
  }
};

TEST_F(QuotaTest, HoldsToTheByteAndSaysHowToMakeRoom) {
  Limit(1000);
  ASSERT_OK(Put("m", Noise(600, 1)));
  const auto refused = Put("m", Noise(401, 2));
  EXPECT_THAT(refused, Fails(Reason::kQuotaExceeded,
                             fmt::format("'default' uses {} of its quota of {}",
                                         FormatBytes(600), FormatBytes(1000))));
  EXPECT_THAT(refused, Fails(Reason::kQuotaExceeded, "rm --purge"));
  EXPECT_EQ(Must(Put("m", Noise(400, 2))).number(), 2);
  EXPECT_EQ(Used(), 1000);
  EXPECT_OK(Put("other/m", Noise(2000, 3)));
}

TEST_F(QuotaTest, ANamespaceOutranksTheDefault) {
  options.default_quota = 10;
  ASSERT_OK(Reopen());
  EXPECT_THAT(Put("a/m", Noise(11, 1)), Fails(Reason::kQuotaExceeded, "'a'"));
  EXPECT_EQ(Set("namespace: 'a' size: 11").quota_size(), 11);
  EXPECT_OK(Put("a/m", Noise(11, 1)));
  EXPECT_FALSE(Set("namespace: 'a' unlimited: true").has_quota_size());
  EXPECT_OK(Put("a/m", Noise(99, 2)));
  EXPECT_FALSE(
      Set("namespace: 'a' size: 18446744073709551615").has_quota_size());
  EXPECT_EQ(Set("namespace: 'a'").quota_size(), 10);
  EXPECT_THAT(SetQuota(store(), Message("namespace: 'a/b' size: 1")),
              Fails(Reason::kInvalidName, "a/b"));
}

TEST_F(QuotaTest, UsageListsQuotasAndOpenUploads) {
  Set("namespace: 'b' size: 0");
  Set("namespace: 'c' size: 10");
  Set("namespace: 'd' size: 10");
  ASSERT_OK(BeginBlob("a/m", 1));
  ASSERT_OK(Put("c/m", Noise(9, 1)));
  ASSERT_OK(Put("d/m", Noise(8, 1)));
  const auto listed = [&](const Scope& scope) {
    std::string names;
    const auto page = Must(GetUsage(store(), {}, scope));
    for (const v1::Usage& usage : page.namespaces()) {
      names += usage.namespace_();
    }
    return names;
  };
  EXPECT_EQ(listed(Scope::All()), "abcd");
  EXPECT_EQ(listed(Scope::Of({"b", "x"})), "b");
  EXPECT_EQ(Stats().near_quota_count(), 1);
  clock.Advance(options.upload_lease);
  ASSERT_OK(CollectFully());
  EXPECT_EQ(listed(Scope::All()), "bcd");
}

TEST_F(QuotaTest, RoomComesBackWithCollection) {
  Limit(2 * kPacked);
  ASSERT_OK(Put("m", Noise(kPacked, 1)));
  const std::string id = Must(BeginBlob("open", kPacked));
  ASSERT_OK(Send(id, "blob: 'b'", 0, Noise(kPacked, 2)));
  ASSERT_OK(Delete("m@1"));
  ASSERT_OK(CollectFully());
  EXPECT_THAT(Put("m", Noise(kPacked, 3)),
              Fails(Reason::kQuotaExceeded, "quota"));
  EXPECT_THAT(PackPaths(), SizeIs(2));

  ASSERT_OK(AbortUpload(store(), Message("upload_id: '" + id + "'")));
  ASSERT_OK(Purge("m@1"));
  ASSERT_OK(Collect(store(), {}));
  EXPECT_EQ(Used(), 0);
  EXPECT_OK(Put("m", Noise(2 * kPacked, 3)));
}

TEST_F(QuotaTest, RacingWritersFillItExactly) {
  constexpr int kFit = 5;
  Limit(kFit * kPacked);
  std::atomic<int> stored = 0;
  InParallel(12, [&](int i) {
    const std::string data = Noise(kPacked, i);
    const auto version = i % 2 == 0 ? Put("m", data) : Upload("m", data);
    if (version.ok()) ++stored;
    if (!version.ok()) {
      EXPECT_THAT(version, Fails(Reason::kQuotaExceeded, "quota"));
    }
  });
  EXPECT_EQ(stored, kFit);
  EXPECT_EQ(Used(), kFit * kPacked);
}

TEST_F(QuotaTest, RacingWritersOfTheSameBytesPayOnce) {
  const std::string data = Noise(2 * kMiB, 1);
  Limit(data.size());
  InParallel(4, [&](int) { EXPECT_OK(Upload("m", data)); });
}

TEST_F(QuotaTest, DedupAndHealingPassEvenAboveIt) {
  const std::string data = Noise(kPacked, 1);
  ASSERT_OK(Put("m", data));
  Limit(1);
  for (const bool upload : {false, true}) {
    EXPECT_OK(upload ? Upload("again", data) : Put("again", data));
    for (const std::string& pack : PackPaths()) FlipBit(pack, 10);
    ASSERT_THAT(Read("m"), Fails(Reason::kDamagedData, "damaged"));
    EXPECT_OK(upload ? Upload("healer", data) : Put("healer", data));
    EXPECT_THAT(Read("m"), Gives(data));
  }
  EXPECT_EQ(Used(), kPacked);
}

TEST_F(QuotaTest, HealingPassesThoughItUndoesCompression) {
  const std::string data = Weights(kPacked, 1);
  ASSERT_OK(Put("m", data));
  for (const bool upload : {false, true}) {
    ASSERT_OK(CollectFully());
    ASSERT_LT(Used(), kPacked);
    Limit(Used());
    for (const std::string& pack : PackPaths()) FlipBit(pack, 100);
    ASSERT_THAT(Read("m"), Fails(Reason::kDamagedData, "damaged"));
    EXPECT_OK(upload ? Upload("healer", data) : Put("healer", data));
    EXPECT_THAT(Read("m"), Gives(data));
    EXPECT_THAT(Put("more", "x"), Fails(Reason::kQuotaExceeded, "quota"));
  }
}

TEST_F(QuotaTest, StopsAnUploadAtItsFirstRoundTooManyAndLetsItGoOn) {
  const std::string data = Noise(20 * kMiB, 1);
  Limit(2 * kMiB);
  int appends = 0;
  hooks.step = [&](Step step, const std::string&) {
    if (step == Step::kAppend) ++appends;
    return absl::OkStatus();
  };
  const std::string id = Must(BeginBlob("m", data.size()));
  EXPECT_THAT(Send(id, "blob: 'b'", 0, data),
              Fails(Reason::kQuotaExceeded, "quota"));
  EXPECT_EQ(appends, 16 + 1);  // And the pack's index.
  EXPECT_THAT(PackPaths(), IsEmpty());

  Limit(data.size());
  ASSERT_OK(Send(id, "blob: 'b'", 0, data));
  ASSERT_OK(Commit(id));
  EXPECT_THAT(Read("m"), Gives(data));
}

TEST_F(QuotaTest, AModelThatIsMostlyStoredNeedsOnlyTheRest) {
  const std::string base = Noise(6 * kMiB, 1);
  Limit(7 * kMiB);
  ASSERT_OK(Upload("m", base));
  EXPECT_OK(Upload("m", Noise(kMiB, 2) + base));
}

TEST_F(QuotaTest, AFileThatIsCutAgainCountsOnce) {
  const std::string data = Noise(3 * kMiB, 1);
  Limit(data.size());
  const std::string id = StageAskew(data);
  ASSERT_OK(Commit(id));
  EXPECT_GT(Stats().pack_size(), data.size() * 3 / 2);
  EXPECT_EQ(Used(), data.size());
}

TEST_F(QuotaTest, TheSecondCopyTakesNoRoomFromOtherWriters) {
  // More than a pack, so that some is recorded before the last transaction.
  const std::string data = Noise(34 * kMiB, 1);
  Limit(data.size() + 10);
  const std::string id = StageAskew(data);
  int packs = 0;
  hooks.step = [&](Step step, const std::string&) {
    if (step == Step::kCreatePack && ++packs == 2) {
      EXPECT_GT(Stats().stored_size(), 60 * kMiB);
      EXPECT_EQ(Used(), data.size());
      EXPECT_OK(Put("small", Noise(10, 2)));
      EXPECT_THAT(Put("small", "x"), Fails(Reason::kQuotaExceeded, "quota"));
    }
    return absl::OkStatus();
  };
  ASSERT_OK(Commit(id));
  EXPECT_EQ(packs, 2);
  EXPECT_EQ(Used(), data.size() + 10);
}

TEST_F(QuotaTest, ACommitIsJudgedByWhatItKeeps) {
  // Its staged pieces are another version's, so they cost nothing and stay.
  const std::string data = Noise(3 * kMiB, 1);
  Limit(4 * kMiB);
  ASSERT_OK(Upload("plain", data));
  EXPECT_THAT(Commit(StageAskew(data)), Fails(Reason::kQuotaExceeded, "quota"));
  EXPECT_LE(Used(), 4 * kMiB);
}

TEST_F(QuotaTest, MetadataAndEmptyVersionsCount) {
  Limit(0);
  v1::PutRequest put = PutOf("m", "");
  (*put.mutable_options()->mutable_metadata())["k"].assign(300 * kKiB, 'x');
  EXPECT_EQ(CountUntilRefused(9, [&](int) { return Put(put).status(); }), 3);
  EXPECT_GT(CountUntilRefused(300, [&](int) { return Put("m", "").status(); }),
            100);
  ASSERT_OK(Delete("m", "all: true purge: true"));
  ASSERT_OK(CollectFully());
  EXPECT_OK(Put(put));
}

TEST_F(QuotaTest, DeclarationsCount) {
  Limit(0);
  const std::string id = Must(BeginBlob("m", 1));
  const auto declare = [&](int round) {
    v1::ExtendUploadRequest request = Message("upload_id: '" + id + "'");
    for (int i = 0; i < 100; ++i) {
      request.add_files()->set_path(fmt::format("{}/{:0>200}", round, i));
    }
    return ExtendUpload(store(), request);
  };
  EXPECT_GT(CountUntilRefused(30, declare), 15);
  EXPECT_OK(declare(0));
}

TEST_F(QuotaTest, PiecesOfStoredChunksCount) {
  Limit(1);
  const std::string id = Must(BeginBlob("m", kMiB));
  CountUntilRefused(20, [&](int round) {
    const auto writer = Must(Writer(id));
    for (int i = 0; i < 1000; ++i) {
      v1::Piece piece;
      piece.set_blob("b");
      piece.set_offset(2 * (round * 1000 + i));
      const std::string_view data[] = {"x"};
      TK_RETURN_IF_ERROR(writer->Write(piece, data));
    }
    return writer->Finish();
  });
}

}  // namespace
}  // namespace tensorkeep
