// One flipped bit or zeroed page in a SQLite catalog, with a fresh store each
// time. tests/reliability/test_flips.py runs the full form, and reads its
// counts.

#include <algorithm>
#include <iostream>

#include "tensorkeep/storage/catalog/sqlite/page_checksum.h"
#include "tensorkeep/storage/versions/pins.h"
#include "tensorkeep/storage/versions/tags.h"
#include "tests/storage/rig.h"
#include "tests/tensor/weights.h"

namespace tensorkeep {
namespace {

class SqliteFlipsTest : public testing::Test, public Rig {
 protected:
  using Answer = absl::StatusOr<std::string>;
  using Answers = std::map<std::string, Answer>;

  static constexpr size_t kPage = kSqlitePageBytes;
  static constexpr int kSmallVersions = 60;  // Enough for trees of two levels.

  // Its versions are gone, so only its row keeps their numbers from reuse.
  static constexpr const char* kEmptied = "other/emptied";
  static constexpr uint64_t kEmptiedLastNumber = 3;

  void SetUp() override {
    if (on_postgres()) GTEST_SKIP() << "it is about SQLite";
    ASSERT_OK(Open());
    ASSERT_NO_FATAL_FAILURE(Fill());
    right_ = Ask();
    for (const auto& [question, answer] : right_) ASSERT_OK(answer) << question;
    free_pages_ = Sql("PRAGMA freelist_count");
    Close();
    sound_ = Slurp(path_);
    fs::copy(folder / "packs", saved_.path());
  }

  void TearDown() override {
    for (const auto& [outcome, count] : outcomes_) {
      std::cout << "figure: " << outcome << ": " << count << "\n";
    }
  }

  static uint64_t Setting(const char* name, uint64_t otherwise) {
    return ParseUint(TestVariable(name)).value_or(otherwise);
  }

  // `page` counts from 0, and `bytes` take its place.
  void TryDamage(size_t page, const std::string& bytes) {
    Restore(page, bytes);
    const bool opens = Open().ok();
    const bool reported = !opens || VerifyAll().damage_count() > 0;

    Restore(page, bytes);
    const bool met = UseStore();
    ASSERT_TRUE(reported || !met) << "verify missed it";
    ++outcomes_[!opens     ? "the store did not open"
                : met      ? "a call failed, and verify reported it"
                : reported ? "only verify met it"
                           : "it was in a free page"];
    if (!reported) unreported_pages_.insert(page);
    ASSERT_LE(unreported_pages_.size(), free_pages_);

    // With the page mended, all must be there.
    Close();
    std::string file = Slurp(path_);
    if (file.substr(page * kPage, kPage) == bytes) {
      Spit(path_,
           file.replace(page * kPage, kPage, sound_, page * kPage, kPage));
    }
    ASSERT_OK(Open());
    ASSERT_FALSE(CompareAnswers()) << "something live was lost";
  }

  std::string sound_;
  std::mt19937_64 random_{Setting("TENSORKEEP_TEST_SEED", 1)};

 private:
  void Fill() {
    for (int step = 1; step <= 3; ++step) {
      ASSERT_OK(Put("team/tuned:prod", Tuned(Weights(kPacked, 1), 3, step)));
    }
    for (int i = 0; i < kSmallVersions; ++i) {
      ASSERT_OK(Put(fmt::format("team/small:t{}", i % 20),
                    Noise(i % 20 == 0 ? 9000 : 50, i)));
    }
    for (uint64_t i = 0; i < kEmptiedLastNumber; ++i) {
      ASSERT_OK(Put(kEmptied, Noise(9000, 100 + i)));
    }
    ASSERT_OK(AddPin(store(), {}, Message("ref: 'team/small@2'")));
    ASSERT_OK(Send(Must(BeginBlob("team/open", 2)), "blob: 'b'", 0, "ab"));
    ASSERT_OK(Delete("team/small@3"));
    ASSERT_OK(Delete(kEmptied, "all: true purge: true"));
    ASSERT_OK(CollectFully());
    // Work for a collection: a base that deltas need, and a shared chunk.
    ASSERT_OK(Purge("team/tuned@1"));
    ASSERT_OK(Put("team/twin", Noise(50, 1)));
    ASSERT_OK(Purge("team/twin@1"));
  }

  void Restore(size_t page, const std::string& bytes) {
    Close();
    fs::remove_all(folder.path());
    fs::create_directories(folder / "packs");
    // Packs never change, and the marker is replaced whole.
    fs::copy(saved_.path(), folder / "packs",
             fs::copy_options::create_hard_links | fs::copy_options::recursive);
    Spit(path_, std::string(sound_).replace(page * kPage, kPage, bytes));
  }

  Answers Ask() {
    Answers answers;
    const auto list = [&](const std::string& question, const auto& answer) {
      answers[question] =
          answer.ok() ? Answer(answer->SerializeAsString()) : answer.status();
    };
    list("models",
         ListModels(store(), Message("prefix: 'team/'"), Scope::All()));
    list("uploads", ListUploads(store(), {}, Scope::All()));
    const auto pins = ListPins(store());
    answers["pins"] = pins.ok() ? Answer(pins->at(0).ref()) : pins.status();
    std::vector<std::string> refs = {"team/tuned:prod", "team/tuned@2"};
    for (const std::string model : {"team/tuned", "team/small"}) {
      const std::string request = "model: '" + model + "' ";
      list("versions of " + model,
           ListVersions(store(), Message(request + "include_deleted: true")));
      list("tags of " + model, ListTags(store(), Message(request)));
      refs.push_back(model);
    }
    for (int i = 0; i < kSmallVersions; ++i) {
      if (i < 20) refs.push_back(fmt::format("team/small:t{}", i));
      if (i != 2 && i < 40) refs.push_back(fmt::format("team/small@{}", i + 1));
    }
    for (const std::string& ref : refs) {
      answers[ref] = Read(ref);
      if (ref.find(':') == std::string::npos) continue;
      list("moves of " + ref,
           ListTagMoves(store(), Message("ref: '" + ref + "'")));
    }
    return answers;
  }

  // Whether it is an error, which must then be damage.
  static bool MetDamage(const absl::Status& status) {
    if (status.ok()) return false;
    EXPECT_EQ(ReasonOf(status), Reason::kDamagedData) << status;
    return true;
  }

  // No answer may be wrong. Returns whether any was refused.
  bool CompareAnswers() {
    bool met = false;
    for (const auto& [question, answer] : Ask()) {
      met |= MetDamage(answer.status());
      EXPECT_TRUE(!answer.ok() || answer == right_.at(question)) << question;
    }
    return met;
  }

  bool TakeNextNumber() {
    const absl::StatusOr<v1::Version> made = Put(kEmptied, "next");
    EXPECT_TRUE(!made.ok() || made->number() == kEmptiedLastNumber + 1);
    return MetDamage(made.status());
  }

  // In a random order, since the first call to meet the damage stops the writes
  // of the others. Returns whether any met it.
  bool UseStore() {
    if (MetDamage(Open())) return true;
    std::vector<std::function<bool()>> uses = {
        [&] { return CompareAnswers(); }, [&] { return TakeNextNumber(); },
        [&] { return MetDamage(Collect(store(), {}).status()); }};
    std::ranges::shuffle(uses, random_);
    bool met = false;
    for (const auto& use : uses) met |= use();
    return met;
  }

  const std::string path_ = folder / "catalog.sqlite";
  const TempFolder saved_;
  Answers right_;
  size_t free_pages_ = 0;
  std::set<size_t> unreported_pages_;
  std::map<std::string, int> outcomes_;
};

TEST_F(SqliteFlipsTest, AFlippedBit) {
  for (uint64_t left = Setting("TENSORKEEP_TEST_FLIPS", 20); left > 0;) {
    const size_t offset = random_() % sound_.size();
    if (sound_[offset] == 0) continue;  // Most of a small catalog is unused.
    --left;
    const int bit = static_cast<int>(random_() % 8);
    SCOPED_TRACE(fmt::format("bit {} at offset {}", bit, offset));
    std::string page = sound_.substr(offset / kPage * kPage, kPage);
    page[offset % kPage] = static_cast<char>(sound_[offset] ^ (1 << bit));
    TryDamage(offset / kPage, page);
    ASSERT_FALSE(HasFailure());
  }
}

TEST_F(SqliteFlipsTest, EveryPageZeroed) {
  for (size_t page = 0; page < sound_.size() / kPage; ++page) {
    SCOPED_TRACE(fmt::format("page {}", page + 1));
    TryDamage(page, std::string(kPage, '\0'));
    ASSERT_FALSE(HasFailure());
  }
}

}  // namespace
}  // namespace tensorkeep
