#include "tensorkeep/storage/versions/rename.h"

#include <algorithm>
#include <climits>
#include <optional>
#include <string>
#include <vector>

#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/catalog/tables/protection_table.h"
#include "tensorkeep/storage/catalog/tables/rename_table.h"
#include "tensorkeep/storage/catalog/tables/rule_table.h"
#include "tensorkeep/storage/catalog/tables/upload_table.h"
#include "tensorkeep/storage/disk/disk.h"
#include "tensorkeep/storage/versions/protection.h"
#include "tensorkeep/storage/versions/receipts.h"

namespace tensorkeep {
namespace {

// A number must never name two different versions.
absl::Status CheckNameIsFree(Transaction& txn, const RenameRow& rename,
                             int64_t lowest_number) {
  const std::string& name = rename.new_name;
  if (EndOfRun(txn, name, 1, 1)) {
    return Error(Reason::kModelExists,
                 "{} has versions, if only deleted ones that are yet to be "
                 "collected",
                 Quote(name));
  }
  const int64_t used = LastNumberOf(txn, name).value_or(0);
  if (used < lowest_number) return absl::OkStatus();
  // The name may be one that this very model had before.
  if (FollowRenames(txn, name, lowest_number) == rename.model &&
      FollowRenames(txn, name, used) == rename.model) {
    return absl::OkStatus();
  }
  return Error(Reason::kModelExists,
               "{} has had other versions, up to @{}, and a number is never "
               "given twice; choose another name, or use cp",
               Quote(name), used);
}

std::vector<ProtectionRow> OwnProtections(Transaction& txn,
                                          const std::string& model) {
  return ProtectionsIn(txn, {model, model + '\x01'}, {}, INT_MAX);
}

absl::Status CheckMayRename(Transaction& txn, const RenameRow& rename,
                            const Author& author) {
  if (author.is_admin) return absl::OkStatus();
  for (const std::string& model : {rename.model, rename.new_name}) {
    if (RuleOfTarget(txn, model) || !OwnProtections(txn, model).empty()) {
      return Error(Reason::kPermissionDenied,
                   "{} has rules of its own, so this takes admin rights, which "
                   "token {} lacks",
                   Quote(model), Quote(author.name));
    }
  }
  for (const TagRow& tag : ProtectedTagsIn(txn, rename.model, {})) {
    TK_RETURN_IF_ERROR(
        CheckMover(txn, {.model = rename.model, .tag = tag.name}, author));
  }
  return absl::OkStatus();
}

// Such a write would bring the old name back, or lose what it derives from.
absl::Status CheckNoWriteIsOpen(Transaction& txn, const std::string& model) {
  const auto upload = AnyOpenUploadTo(txn, model);
  const std::vector<Ref> bases =
      BasesOfOpenUploads(txn, std::string(NamespaceOf(model)), txn.now(), 0);
  if (!upload && std::ranges::count(bases, model, &Ref::model) == 0)
    return absl::OkStatus();
  return Error(Reason::kModelInUse,
               "{} cannot be renamed while an upload {} it is open; wait, or "
               "see `tensorkeep uploads`",
               Quote(model), upload ? "to" : "that derives from");
}

// The old name keeps its rules, since programs may go on using it. Another rule
// on the new name would be lost, or would act on versions that it was not for.
absl::Status CopyRules(Transaction& txn, const RenameRow& rename) {
  const std::optional<KeepRule> keep = RuleOfTarget(txn, rename.model);
  const std::optional<KeepRule> other_keep = RuleOfTarget(txn, rename.new_name);
  bool differs = other_keep && other_keep != keep;
  for (const ProtectionRow& other : OwnProtections(txn, rename.new_name)) {
    const auto rule = ProtectionOfTarget(txn, rename.model, other.tag);
    differs = differs || !rule || rule->movers != other.movers ||
              rule->require_finite != other.require_finite;
  }
  if (differs) {
    return Error(Reason::kModelExists,
                 "{} has other rules than {}; clear them first",
                 Quote(rename.new_name), Quote(rename.model));
  }
  if (keep) SaveRule(txn, rename.new_name, keep);
  for (ProtectionRow& rule : OwnProtections(txn, rename.model)) {
    rule.target = rename.new_name;
    SaveProtection(txn, rule);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::RenameResponse> RenameModel(Store& store,
                                               const v1::RenameRequest& request,
                                               const Caller& caller) {
  RenameRow rename;
  TK_ASSIGN_OR_RETURN(rename.model, ParseModel(request.model()));
  TK_ASSIGN_OR_RETURN(rename.new_name, ParseModel(request.to()));
  const std::string_view space = NamespaceOf(rename.model);
  if (NamespaceOf(rename.new_name) != space) {
    return Error(Reason::kInvalidRequest,
                 "cannot rename {} to {}: namespaces share no data, so use cp "
                 "to bring a version to another",
                 Quote(rename.model), Quote(rename.new_name));
  }
  const absl::Status room = store.catalog_disk().Admit(request.ByteSizeLong());
  return WriteOnce<v1::RenameResponse>(
      store, space, request, [&](Transaction& txn, v1::RenameResponse& out) {
        TK_RETURN_IF_ERROR(room);
        TK_RETURN_IF_ERROR(FindVersion(txn, {.model = rename.model}).status());
        if (EndOfRun(txn, rename.model, 1, kMaxRenamedVersions + 1)) {
          return Error(Reason::kLimitExceeded,
                       "a model of more than {} versions cannot be renamed",
                       kMaxRenamedVersions);
        }
        const int64_t lowest = EndOfRun(txn, rename.model, 1, 1).value_or(0);
        rename.last_number = LastNumberOf(txn, rename.model).value_or(0);
        TK_RETURN_IF_ERROR(CheckNameIsFree(txn, rename, lowest));
        TK_RETURN_IF_ERROR(CheckMayRename(txn, rename, caller.In(space)));
        TK_RETURN_IF_ERROR(CheckNoWriteIsOpen(txn, rename.model));
        TK_RETURN_IF_ERROR(CopyRules(txn, rename));
        out.set_model(rename.model);
        out.set_to(rename.new_name);
        out.set_version_count(CountUnended(txn, rename.model));
        RenameRows(txn, rename, lowest);
        return absl::OkStatus();
      });
}

}  // namespace tensorkeep
