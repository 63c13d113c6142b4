#include "tensorkeep/storage/versions/rule_target.h"

#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/catalog/tables/account_table.h"
#include "tensorkeep/storage/catalog/tables/rule_table.h"
#include "tensorkeep/storage/catalog/tables/version_table.h"

namespace tensorkeep {
namespace {

bool IsNamespaceInUse(Transaction& txn, const std::string& space) {
  const Scope::Range range = {space + '/', PastNamespace(space)};
  return FirstModelFrom(txn, range.first).value_or(range.second) <
             range.second ||
         !RulesIn(txn, range, 1).empty() || *AskForOwnQuota(txn, space);
}

}  // namespace

absl::Status RefuseAmbiguousTarget(Transaction& txn, const std::string& text,
                                   const Scope& scope) {
  if (text.find('/') != std::string::npos || !scope.Contains(text) ||
      !IsNamespaceInUse(txn, text)) {
    return absl::OkStatus();
  }
  TK_ASSIGN_OR_RETURN(const std::string model, ParseModel(text));
  return Error(
      Reason::kInvalidName,
      "{} is ambiguous: write {} for the namespace, or {} for the model",
      Quote(text), Quote(text + '/'), Quote(model));
}

}  // namespace tensorkeep
