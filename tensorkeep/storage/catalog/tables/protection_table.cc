#include "tensorkeep/storage/catalog/tables/protection_table.h"

#include <utility>

#include "tensorkeep/base/text.h"

namespace tensorkeep {
namespace {

constexpr const char* kProtectionOfTarget =
    "SELECT * FROM protections WHERE target = ?1 AND tag = ?2";

std::string NamespaceTargetOf(std::string_view model) {
  return std::string(NamespaceOf(model)) + '/';
}

}  // namespace

ProtectionRow ProtectionRow::From(const Row& row) {
  ProtectionRow rule{.target = row.Text(0),
                     .tag = row.Text(1),
                     .require_finite = row.Int(3) != 0};
  for (const std::string_view name : Split(row.View(2), '\n')) {
    if (!name.empty()) rule.movers.emplace_back(name);
  }
  return rule;
}

std::optional<ProtectionRow> ProtectionOfTarget(Transaction& txn,
                                                std::string_view target,
                                                std::string_view tag) {
  return txn.One<ProtectionRow>(kProtectionOfTarget, {target, tag});
}

std::optional<ProtectionRow> ProtectionOf(Transaction& txn, const Ref& tag) {
  const auto own =
      txn.Ask<ProtectionRow>(kProtectionOfTarget, {tag.model, tag.tag});
  const auto shared = txn.Ask<ProtectionRow>(
      kProtectionOfTarget, {NamespaceTargetOf(tag.model), tag.tag});
  return own->has_value() ? *own : *shared;
}

std::vector<ProtectionRow> ProtectionsIn(Transaction& txn,
                                         const Scope::Range& range,
                                         const ProtectionRow& last, int limit) {
  const bool goes_on = last.target >= range.first;
  return txn.All<ProtectionRow>(
      "SELECT * FROM protections WHERE (target, tag) > (?1, ?2) "
      "AND target < ?3 ORDER BY target, tag LIMIT ?4",
      {goes_on ? last.target : range.first, goes_on ? last.tag : std::string(),
       range.second, limit});
}

// A model may have far more tags than rules, so this starts from the rules.
std::vector<TagRow> ProtectedTagsIn(Transaction& txn, const std::string& model,
                                    NumberRange range) {
  std::vector<TagRow> tags;
  for (const std::string& name : txn.All<std::string>(
           "SELECT tag FROM protections WHERE target = ?1 UNION ALL "
           "SELECT tag FROM protections WHERE target = ?2",
           {model, NamespaceTargetOf(model)})) {
    const uint64_t number = TaggedNumber(txn, {.model = model, .tag = name});
    if (number != 0 && std::cmp_greater_equal(number, range.first) &&
        std::cmp_less_equal(number, range.last)) {
      tags.push_back({name, number});
    }
  }
  return tags;
}

void SaveProtection(Transaction& txn, const ProtectionRow& rule) {
  RemoveProtection(txn, rule);
  txn.Run(
      "INSERT INTO protections VALUES (?1, ?2, ?3, ?4)",
      {rule.target, rule.tag, Join(rule.movers, "\n"), rule.require_finite});
}

void RemoveProtection(Transaction& txn, const ProtectionRow& rule) {
  txn.Run("DELETE FROM protections WHERE target = ?1 AND tag = ?2",
          {rule.target, rule.tag});
  NoteChange(txn, {Subject::Kind::kProtection, rule.target, rule.tag});
}

}  // namespace tensorkeep
