// What every Catalog must do.

#include <set>

#include "absl/synchronization/notification.h"
#include "tests/storage/engines.h"

namespace tensorkeep {
namespace {

class CatalogTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (on_postgres() && TempDatabase::ServerUrl().empty()) {
      GTEST_SKIP() << "tests/cluster runs it, with a server";
    }
    Reopen();
  }

  static bool on_postgres() { return GetParam() == "Postgres"; }

  std::unique_ptr<Catalog> Open(const Clock& clock) {
    return Must(on_postgres() ? database_.Open(clock)
                              : OpenSqliteCatalog(folder_ / "catalog", clock));
  }

  void Reopen() {
    catalog_.reset();
    catalog_ = Open([this] { return clock_.Now(); });
  }

  static absl::Status Insert(Transaction& txn, const std::string& name) {
    txn.Run("INSERT INTO models VALUES (?1, 0)", {name});
    return absl::OkStatus();
  }

  static int64_t Count(Transaction& txn) {
    return txn.Int("SELECT count(*) FROM models").value_or(-1);
  }

  absl::Status Add(const std::string& name,
                   Catalog::Sync sync = Catalog::Sync::kDurable) {
    return catalog_->Write(
        Lock::All(), [&](Transaction& txn) { return Insert(txn, name); }, sync);
  }

  int64_t Stored() { return Must(catalog_->Query(Count)); }

  TempFolder folder_;
  TempDatabase database_;
  FakeClock clock_;
  std::unique_ptr<Catalog> catalog_;
};

TEST_P(CatalogTest, KeepsValuesExactly) {
  const Digest digest = Digest::Of("x");
  const std::string binary("\0\xff'\0", 4);
  ASSERT_OK(catalog_->Write(Lock::All(), [&](Transaction& txn) {
    constexpr const char* kInsert =
        "INSERT INTO receipts VALUES (?1, ?2, ?3, ?4)";
    txn.Run(kInsert, {std::string_view{}, digest, Binary{}, kNever});
    txn.Run(kInsert, {std::string("é'; --"), digest, Binary{binary}, ~0ULL});
    return absl::OkStatus();
  }));
  Reopen();
  using Values = std::tuple<std::string, std::string, uint64_t>;
  std::vector<Values> rows;
  ASSERT_OK(catalog_->Read([&](Transaction& txn) {
    txn.Each("SELECT * FROM receipts ORDER BY key", {}, [&](const Row& row) {
      EXPECT_EQ(row.Hash(1), digest);
      rows.emplace_back(row.Text(0), row.Text(2), row.Uint(3));
    });
    return absl::OkStatus();
  }));
  EXPECT_THAT(rows, ElementsAre(Values("", "", kNever),
                                Values("é'; --", binary, ~0ULL)));
}

TEST_P(CatalogTest, CountsRowsAndReadsNullAsZero) {
  ASSERT_OK(Add("a"));
  ASSERT_OK(Add("b", Catalog::Sync::kLazy));
  EXPECT_OK(catalog_->Write(Lock::All(), [](Transaction& txn) {
    EXPECT_EQ(txn.Change("UPDATE models SET last_number = 1"), 2);
    EXPECT_EQ(txn.Change("DELETE FROM tags"), 0);
    EXPECT_EQ(txn.Each("SELECT * FROM models", {}, [](const Row&) {}), 2);
    EXPECT_EQ(txn.Int("SELECT sum(number) FROM tags"), 0);
    EXPECT_EQ(txn.Int("SELECT number FROM tags"), std::nullopt);
    return absl::OkStatus();
  }));
}

TEST_P(CatalogTest, ComparesTextByBytes) {
  for (const char* name : {"a/x", "B/x", "a-b/x", "é/x"}) ASSERT_OK(Add(name));
  std::vector<std::string> names;
  ASSERT_OK(catalog_->Read([&](Transaction& txn) {
    txn.Each("SELECT name FROM models ORDER BY name", {},
             [&](const Row& row) { names.push_back(row.Text(0)); });
    return absl::OkStatus();
  }));
  EXPECT_THAT(names, ElementsAre("B/x", "a-b/x", "a/x", "é/x"));
}

TEST_P(CatalogTest, RollsBackABodyThatFails) {
  EXPECT_THAT(catalog_->Write(Lock::All(),
                              [](Transaction& txn) {
                                Insert(txn, "a").IgnoreError();
                                return MakeError(Reason::kTagConflict, "no");
                              }),
              Fails(Reason::kTagConflict, "no"));
  EXPECT_EQ(Stored(), 0);
}

TEST_P(CatalogTest, AFailedStatementFailsItsTransactionOnly) {
  EXPECT_THAT(catalog_->Write(Lock::All(),
                              [](Transaction& txn) {
                                Insert(txn, "a").IgnoreError();
                                Insert(txn, "a").IgnoreError();
                                EXPECT_EQ(Count(txn), -1);
                                return Insert(txn, "b");
                              }),
              Fails(Reason::kIoError, "catalog"));
  EXPECT_EQ(Stored(), 0);
  EXPECT_OK(Add("a"));
}

TEST_P(CatalogTest, AReadCannotWrite) {
  EXPECT_THAT(catalog_->Read([](Transaction& txn) { return Insert(txn, "a"); }),
              Fails(Reason::kIoError, "catalog"));
  EXPECT_EQ(Stored(), 0);
}

TEST_P(CatalogTest, AReadSeesOneMoment) {
  const Micros start = absl::ToUnixMicros(clock_.Now());
  EXPECT_OK(catalog_->Read([&](Transaction& txn) {
    EXPECT_EQ(Count(txn), 0);
    InParallel(1, [&](int) { EXPECT_OK(Add("a")); });
    clock_.Advance(absl::Hours(1));
    EXPECT_EQ(Count(txn), 0);
    EXPECT_EQ(txn.now(), start);
    return absl::OkStatus();
  }));
  EXPECT_EQ(Stored(), 1);
}

TEST_P(CatalogTest, NeverRepeatsAnId) {
  std::set<int64_t> ids;
  for (int i = 0; i < 6; ++i) {
    ids.insert(Must(catalog_->Update(
        Lock::All(), [](Transaction& txn) { return txn.NextId(); })));
    if (i % 2 == 0) Reopen();
  }
  EXPECT_THAT(ids, SizeIs(6));
  EXPECT_GT(*ids.begin(), 0);
}

TEST_P(CatalogTest, ConcurrentWritesAreSerialAndFailAlone) {
  constexpr int kThreads = 8;
  constexpr int kRounds = 20;
  InParallel(kThreads, [&](int) {
    for (int round = 0; round < kRounds; ++round) {
      const bool keep = round % 2 == 0;
      const absl::Status status =
          catalog_->Write(Lock::All(), [&](Transaction& txn) {
            // Two that saw the same count would clash on the name.
            Insert(txn, std::to_string(Count(txn))).IgnoreError();
            return keep ? absl::OkStatus()
                        : MakeError(Reason::kCancelled, "no");
          });
      EXPECT_EQ(status.ok(), keep) << status;
    }
  });
  EXPECT_EQ(Stored(), kThreads * kRounds / 2);
}

TEST_P(CatalogTest, SumsAreExact) {
  for (const int64_t value :
       {int64_t{0}, int64_t{10'000}, int64_t{-123'400'000'005}, kNever}) {
    EXPECT_OK(catalog_->Write(Lock::All(), [&](Transaction& txn) {
      txn.Run("DELETE FROM models");
      txn.Run("INSERT INTO models VALUES ('a', ?1)", {value});
      EXPECT_EQ(txn.Int("SELECT sum(last_number) FROM models"), value);
      return absl::OkStatus();
    }));
  }
}

// Each would write only if the other had not, and they write different rows.
TEST_P(CatalogTest, WritesThatReadEachOtherAreSerial) {
  for (int round = 0; round < 20; ++round) {
    InParallel(4, [&](int i) {
      EXPECT_OK(catalog_->Write(Lock::All(), [&](Transaction& txn) {
        if (Count(txn) != round) return absl::OkStatus();
        return Insert(txn, fmt::format("{}-{}", round, i));
      }));
    });
    ASSERT_EQ(Stored(), round + 1);
  }
}

TEST_P(CatalogTest, AStatementRunsForEachItem) {
  using Item = std::pair<std::string, int64_t>;
  const auto name_of = [](const Item& item) { return std::tie(item.first); };
  for (const size_t count : {0, 1, 2, 30'000}) {
    std::vector<Item> items;
    items.reserve(count);
    for (size_t i = 0; i < count; ++i)
      items.emplace_back(fmt::format("é'\"{{,}}\\{:200}", i), -i);
    EXPECT_OK(catalog_->Apply(Lock::All(), [&](Transaction& txn) {
      const auto added = txn.AskToChangeEach(
          "INSERT INTO models VALUES (?1, ?2) ON CONFLICT DO NOTHING", items,
          [](const Item& item) { return std::tie(item.first, item.second); });
      std::vector<Item> asked = {{"absent", 0}};
      asked.insert(asked.end(), items.rbegin(), items.rend());
      const auto found = txn.AskForEach<int64_t>(
          "SELECT last_number FROM models WHERE name = ?1", asked, name_of);
      const auto removed = txn.AskToChangeEach(
          "DELETE FROM models WHERE name = ?1", asked, name_of);
      EXPECT_EQ(*removed, count);
      EXPECT_EQ(*added, count);
      EXPECT_EQ(found->front(), std::nullopt);
      for (size_t i = 1; i < asked.size(); ++i)
        ASSERT_EQ((*found)[i], asked[i].second);
    }));
  }
}

TEST_P(CatalogTest, WritesWithANameInCommonTakeTurns) {
  const std::unique_ptr<Catalog> other =
      catalog_->shared() ? Open(nullptr) : nullptr;
  const Lock locks[] = {
      Lock::Of("a"), Lock::Of("a"), {.names = {"b", "a"}}, Lock::All()};
  InParallel(8, [&](int i) {
    Catalog& catalog = other && i >= 4 ? *other : *catalog_;
    for (int round = 0; round < 10; ++round) {
      // Two that saw the same count would add one row between them.
      EXPECT_OK(catalog.Apply(locks[i % 4], [](Transaction& txn) {
        txn.Run("INSERT INTO models VALUES (?1, 0) ON CONFLICT DO NOTHING",
                {std::to_string(Count(txn))});
      }));
    }
  });
  EXPECT_EQ(Stored(), 80);
}

TEST_P(CatalogTest, ABusyNamespaceTakesOneConnection) {
  if (!on_postgres()) GTEST_SKIP() << "SQLite has one writer";
  absl::Notification entered;
  absl::Notification other_done;
  InParallel(9, [&](int i) {
    if (i == 0) {
      entered.WaitForNotification();
      for (int round = 0; round < 20; ++round) {
        EXPECT_OK(catalog_->Write(Lock::Of("b"), [&](Transaction& txn) {
          return Insert(txn, std::to_string(round));
        }));
      }
      return other_done.Notify();
    }
    EXPECT_OK(catalog_->Apply(Lock::Of("a"), [&](Transaction& txn) {
      Count(txn);
      if (!entered.HasBeenNotified()) entered.Notify();
      other_done.WaitForNotification();
    }));
  });
  EXPECT_EQ(Stored(), 20);
}

TEST_P(CatalogTest, ACommitIsPublishedToEveryServer) {
  const std::unique_ptr<Catalog> other =
      catalog_->shared() ? Open(nullptr) : nullptr;
  absl::Notification heard;
  const auto subscription =
      (other ? other : catalog_)->feed().Subscribe([&](std::string_view model) {
        if (model == "a/b" && !heard.HasBeenNotified()) heard.Notify();
      });
  // Until the other has begun to listen.
  for (int i = 0; i < 600 && !heard.WaitForNotificationWithTimeout(
                                 absl::Milliseconds(i == 0 ? 0 : 100));
       ++i) {
    ASSERT_OK(catalog_->Apply(Lock::None(),
                              [](Transaction& txn) { txn.Announce("a/b"); }));
  }
  EXPECT_TRUE(heard.HasBeenNotified());
}

TEST_P(CatalogTest, OneServerAtATimeHasADuty) {
  auto claim = Must(catalog_->TryClaim(Catalog::Duty::kScrub));
  ASSERT_NE(claim, nullptr);
  if (!catalog_->shared()) return;
  const std::unique_ptr<Catalog> other = Open(nullptr);
  EXPECT_EQ(Must(other->TryClaim(Catalog::Duty::kScrub)), nullptr);
  EXPECT_NE(Must(other->TryClaim(Catalog::Duty::kCollection)), nullptr);
  claim.reset();
  EXPECT_NE(Must(other->TryClaim(Catalog::Duty::kScrub)), nullptr);
}

INSTANTIATE_TEST_SUITE_P(Engines, CatalogTest,
                         testing::Values("Sqlite", "Postgres"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace tensorkeep
