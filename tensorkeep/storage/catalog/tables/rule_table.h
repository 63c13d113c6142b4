// The table `retentions`: the rules that delete old versions.

#ifndef TENSORKEEP_STORAGE_CATALOG_TABLES_RULE_TABLE_H_
#define TENSORKEEP_STORAGE_CATALOG_TABLES_RULE_TABLE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tensorkeep/base/names.h"
#include "tensorkeep/storage/catalog/catalog.h"
#include "tensorkeep/storage/catalog/tables/change_table.h"
#include "tensorkeep/storage/model/scope.h"

namespace tensorkeep {

// A version stays if either field keeps it. The newest always does.
struct KeepRule {
  uint32_t last = 0;
  Micros age = 0;

  bool operator==(const KeepRule&) const = default;
  bool keeps_all() const { return last == 0 && age == 0; }

  // Whether it may keep a version that is not among the last `count`.
  bool KeepsMoreThanLast(uint32_t count) const {
    return keeps_all() || last > count || age > 0;
  }
};

struct TargetedRule {
  std::string target;  // A model, or "namespace/".
  KeepRule keep;

  // From all the columns of the table.
  static TargetedRule From(const Row& row) {
    return {row.Text(0), {static_cast<uint32_t>(row.Int(1)), row.Int(2)}};
  }
};

// The rule that was set for exactly this target.
inline std::optional<KeepRule> RuleOfTarget(Transaction& txn,
                                            const std::string& target) {
  const auto rule = txn.One<TargetedRule>(
      "SELECT * FROM retentions WHERE target = ?1", {target});
  return rule ? std::optional(rule->keep) : std::nullopt;
}

inline std::vector<TargetedRule> RulesIn(Transaction& txn,
                                         const Scope::Range& range, int limit) {
  return txn.All<TargetedRule>(
      "SELECT * FROM retentions WHERE target >= ?1 AND target < ?2 "
      "ORDER BY target LIMIT ?3",
      {range.first, range.second, limit});
}

// Without `keep`, it removes the target's rule.
inline void SaveRule(Transaction& txn, const std::string& target,
                     const std::optional<KeepRule>& keep) {
  txn.Run("DELETE FROM retentions WHERE target = ?1", {target});
  NoteChange(txn, {Subject::Kind::kRule, target});
  if (!keep) return;
  txn.Run("INSERT INTO retentions VALUES (?1, ?2, ?3)",
          {target, keep->last, keep->age});
}

// The model's own rule, or else its namespace's. `find` looks up one target.
template <typename Find>
std::optional<TargetedRule> RuleOfModel(const std::string& model,
                                        const Find& find) {
  for (const std::string& target :
       {model, std::string(NamespaceOf(model)) + '/'}) {
    if (const std::optional<KeepRule> keep = find(target)) {
      return TargetedRule{target, *keep};
    }
  }
  return std::nullopt;
}

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_TABLES_RULE_TABLE_H_
