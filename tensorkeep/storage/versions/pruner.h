// Which of one model's versions retention deletes. docs/reference/retention.md
// gives the rules.

#ifndef TENSORKEEP_STORAGE_VERSIONS_PRUNER_H_
#define TENSORKEEP_STORAGE_VERSIONS_PRUNER_H_

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "tensorkeep/storage/catalog/tables/rule_table.h"
#include "tensorkeep/storage/store/store.h"

namespace tensorkeep {

// The most versions that one transaction judges.
inline constexpr int64_t kPruneBatch = 1000;

inline constexpr int64_t kAboveAllVersions =
    std::numeric_limits<int64_t>::max();

// Works within one transaction, and must not outlive it or the store.
class Pruner {
 public:
  // `committing` is the id of an upload that no longer needs its base.
  Pruner(Transaction& txn, Store& store, std::string model, KeepRule keep,
         int64_t committing = 0)
      : txn_(txn),
        store_(store),
        model_(std::move(model)),
        keep_(keep),
        committing_(committing) {}

  // Decides which versions below the number `below` must go, newest first, and
  // takes one from `budget` for each. Returns the `below` for the next call, or
  // 0 if it reached the oldest. It only reads.
  int64_t Judge(int64_t below, int64_t& budget);

  // Deletes what was judged to go.
  void Delete();

  // Their numbers, in the order in which they were judged.
  const std::vector<uint64_t>& doomed() const { return doomed_; }

 private:
  // The oldest that KeepRule::last keeps, among those that end after `time`; 0
  // if it keeps them all.
  int64_t OldestKept(Micros time);
  Micros horizon();
  bool IsAmongLastDurable(int64_t number);
  bool IsNeeded(int64_t number);
  absl::flat_hash_set<uint64_t> BasesOfUploads();

  Transaction& txn_;
  Store& store_;
  const std::string model_;
  const KeepRule keep_;
  const int64_t committing_;
  std::vector<uint64_t> doomed_;

  // These are looked up when they are first needed.
  std::optional<Micros> horizon_;
  std::optional<int64_t> newest_damaged_;
  std::optional<int64_t> oldest_durable_kept_;
  std::optional<absl::flat_hash_set<uint64_t>> bases_;
};

struct KeptLast {
  std::vector<uint64_t> deleted;      // The numbers, rising.
  std::optional<std::string> notice;  // What a lasting rule spared.
};

// WriteOptions.keep_last, for the write that made the version `id`. It deletes
// nothing that the model's lasting rule keeps. It judges one batch, and the
// next such write goes on from there.
KeptLast KeepLast(Transaction& txn, Store& store, const std::string& model,
                  uint32_t count, int64_t id);

// "@1 to @3, @5", for rising numbers.
std::string FormatVersionNumbers(std::span<const uint64_t> numbers);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_VERSIONS_PRUNER_H_
