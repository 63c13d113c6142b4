// The table `protections`: the rules that guard tags.

#ifndef TENSORKEEP_STORAGE_CATALOG_TABLES_PROTECTION_TABLE_H_
#define TENSORKEEP_STORAGE_CATALOG_TABLES_PROTECTION_TABLE_H_

#include <optional>
#include <string>
#include <vector>

#include "tensorkeep/storage/catalog/tables/tag_table.h"

namespace tensorkeep {

struct ProtectionRow {
  std::string target;  // A model, or "namespace/".
  std::string tag;
  std::vector<std::string> movers;  // None is empty or holds a newline.
  bool require_finite = false;

  // From all the columns of the table.
  static ProtectionRow From(const Row& row);
};

// The rule that was set for exactly this target.
std::optional<ProtectionRow> ProtectionOfTarget(Transaction& txn,
                                                std::string_view target,
                                                std::string_view tag);

// The model's own rule for the tag, or else its namespace's.
std::optional<ProtectionRow> ProtectionOf(Transaction& txn, const Ref& tag);

// By target and tag: those in `range` that follow `last`.
std::vector<ProtectionRow> ProtectionsIn(Transaction& txn,
                                         const Scope::Range& range,
                                         const ProtectionRow& last, int limit);

// The protected tags that show on versions in `range`.
std::vector<TagRow> ProtectedTagsIn(Transaction& txn, const std::string& model,
                                    NumberRange range);

void SaveProtection(Transaction& txn, const ProtectionRow& rule);
void RemoveProtection(Transaction& txn, const ProtectionRow& rule);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_TABLES_PROTECTION_TABLE_H_
