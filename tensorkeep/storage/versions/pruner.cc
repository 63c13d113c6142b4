#include "tensorkeep/storage/versions/pruner.h"

#include <algorithm>

#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/catalog/tables/tag_table.h"
#include "tensorkeep/storage/catalog/tables/upload_table.h"
#include "tensorkeep/storage/catalog/tables/variable_table.h"
#include "tensorkeep/storage/catalog/tables/version_flags.h"
#include "tensorkeep/storage/catalog/tables/version_table.h"
#include "tensorkeep/storage/model/scope.h"

namespace tensorkeep {
namespace {

// How many versions a write looks at to say what a rule spared. Few, since
// every write of a long run does.
constexpr int64_t kSparedNamed = 20;

std::vector<uint64_t> PruneOneBatch(Transaction& txn, Store& store,
                                    const std::string& model, KeepRule keep,
                                    int64_t id) {
  const std::string variable = std::string(Variable::kPrunedTo) + model;
  const std::optional<int64_t> paused = GetVariable(txn, variable);
  std::vector<uint64_t> deleted;
  int64_t budget = kPruneBatch;
  const auto prune = [&](int64_t below) {
    Pruner pruner(txn, store, model, keep, id);
    below = pruner.Judge(below, budget);
    pruner.Delete();
    deleted.insert(deleted.end(), pruner.doomed().begin(),
                   pruner.doomed().end());
    return below;
  };
  int64_t below = paused ? prune(*paused) : 0;
  if (below == 0) below = prune(kAboveAllVersions);
  if (below != 0) {
    SetVariable(txn, variable, below);
  } else if (paused) {
    ClearVariable(txn, variable);
  }
  std::ranges::sort(deleted);
  return deleted;
}

// The versions that `count` alone would delete and `keep` does not, in words;
// empty if there are none.
std::string SparedVersions(Transaction& txn, Store& store,
                           const std::string& model, uint32_t count,
                           const std::optional<KeepRule>& keep, int64_t id) {
  int64_t budget = kSparedNamed;
  Pruner asked(txn, store, model, {.last = count}, id);
  const bool more = asked.Judge(kAboveAllVersions, budget) != 0;
  std::vector<uint64_t> spared = asked.doomed();
  if (keep && !spared.empty()) {
    budget = kSparedNamed;
    Pruner allowed(txn, store, model, *keep, id);
    allowed.Judge(kAboveAllVersions, budget);
    std::erase_if(spared, [&](uint64_t number) {
      return std::ranges::count(allowed.doomed(), number) != 0;
    });
  }
  if (spared.empty()) return "";
  std::ranges::sort(spared);
  const bool to_the_end = spared.front() == asked.doomed().back();
  return FormatVersionNumbers(spared) +
         (more && to_the_end ? " and perhaps older versions" : "");
}

}  // namespace

int64_t Pruner::Judge(int64_t below, int64_t& budget) {
  below = std::min(below, OldestKept(txn_.now()));
  if (below == 0) return 0;
  const std::vector<VersionAge> versions =
      AgesBelow(txn_, model_, below, budget);
  budget -= std::ssize(versions);
  std::vector<int64_t> old;
  for (const auto& [number, created, ends] : versions) {
    below = number;
    if (ends <= txn_.now()) continue;
    if (keep_.age > 0 && horizon() - created < keep_.age) continue;
    if (ends == kNever && IsAmongLastDurable(number)) continue;
    old.push_back(number);
  }
  if (!old.empty()) {
    // A following pin holds the newest version or a tagged one, so it needs no
    // check.
    const std::vector<bool> cared_for = AreCaredFor(
        txn_, model_, old, After(horizon(), -store_.options().tag_grace));
    for (size_t i = 0; i < old.size(); ++i) {
      if (!cared_for[i] && !IsNeeded(old[i])) doomed_.push_back(old[i]);
    }
  }
  return budget > 0 ? 0 : below;
}

void Pruner::Delete() {
  std::vector<NumberRange> ranges;
  ranges.reserve(doomed_.size());
  for (const int64_t number : doomed_) ranges.push_back({number, number});
  HideVersions(txn_, model_, ranges, store_.options().grace, txn_.now(),
               /*again=*/false);
}

int64_t Pruner::OldestKept(Micros time) {
  return NthNewestNumber(txn_, model_, time, std::max(keep_.last, 1U) - 1);
}

Micros Pruner::horizon() {
  if (!horizon_) horizon_ = store_.horizon().At(txn_);
  return *horizon_;
}

// Versions with a time to live do not count toward keep_last for versions
// without one.
bool Pruner::IsAmongLastDurable(int64_t number) {
  if (!oldest_durable_kept_) oldest_durable_kept_ = OldestKept(kNever - 1);
  return number >= *oldest_durable_kept_;
}

// As a fall-back for a damaged version, or as the base of an upload.
bool Pruner::IsNeeded(int64_t number) {
  if (!newest_damaged_) newest_damaged_ = NewestDamagedVersion(txn_, model_);
  if (number < *newest_damaged_) return true;
  if (!bases_) bases_ = BasesOfUploads();
  return bases_->contains(number);
}

absl::flat_hash_set<uint64_t> Pruner::BasesOfUploads() {
  const std::string space(NamespaceOf(model_));
  absl::flat_hash_set<uint64_t> numbers;
  for (const Ref& ref :
       BasesOfOpenUploads(txn_, space, horizon(), committing_)) {
    if (ref.model != model_) continue;
    if (const auto base = FindVersion(txn_, ref); base.ok()) {
      numbers.insert(base->number);
    }
  }
  return numbers;
}

KeptLast KeepLast(Transaction& txn, Store& store, const std::string& model,
                  uint32_t count, int64_t id) {
  const std::optional<TargetedRule> rule = RuleOfModel(
      model,
      [&](const std::string& target) { return RuleOfTarget(txn, target); });
  std::optional<KeepRule> keep = KeepRule{.last = count};
  KeptLast kept;
  if (rule && rule->keep.KeepsMoreThanLast(count)) {
    keep = {std::max(count, rule->keep.last), rule->keep.age};
    if (rule->keep.keeps_all()) keep.reset();
    const std::string spared =
        SparedVersions(txn, store, model, count, keep, id);
    if (!spared.empty()) {
      kept.notice = fmt::format(
          "keep_last {} spared {}, which the retention rule of {} keeps", count,
          spared, Quote(rule->target));
    }
  }
  if (keep) kept.deleted = PruneOneBatch(txn, store, model, *keep, id);
  return kept;
}

std::string FormatVersionNumbers(std::span<const uint64_t> numbers) {
  std::vector<std::string> runs;
  for (size_t i = 0; i < numbers.size(); ++i) {
    const uint64_t first = numbers[i];
    while (i + 1 < numbers.size() && numbers[i + 1] == numbers[i] + 1) ++i;
    runs.push_back(first == numbers[i]
                       ? fmt::format("@{}", first)
                       : fmt::format("@{} to @{}", first, numbers[i]));
  }
  return Join(runs, ", ");
}

}  // namespace tensorkeep
