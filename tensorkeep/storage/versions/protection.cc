#include "tensorkeep/storage/versions/protection.h"

#include <algorithm>
#include <set>
#include <vector>

#include "absl/strings/cord.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/catalog/tables/protection_table.h"
#include "tensorkeep/storage/catalog/tables/version_flags.h"
#include "tensorkeep/storage/model/paging.h"
#include "tensorkeep/storage/versions/receipts.h"
#include "tensorkeep/storage/versions/rule_target.h"

namespace tensorkeep {
namespace {

constexpr int kMaxMovers = 32;
// So that a page of the largest rules fits one message.
constexpr uint32_t kMaxProtectionsPerPage = 256;
constexpr const char* kUnscannedPayload = "tensorkeep/unscanned";

absl::StatusOr<ProtectionRow> ParseProtection(const v1::Protection& rule) {
  ProtectionRow row{.tag = rule.tag(), .require_finite = rule.require_finite()};
  TK_ASSIGN_OR_RETURN(row.target, ParseRuleTarget(rule.target()));
  TK_RETURN_IF_ERROR(ValidateTag(row.tag));
  if (rule.movers_size() > kMaxMovers) {
    return Error(Reason::kLimitExceeded, "a rule names at most {} tokens",
                 kMaxMovers);
  }
  for (const std::string& name :
       std::set(rule.movers().begin(), rule.movers().end())) {
    if (name.empty() || name.size() > kMaxWordBytes ||
        Printable(name) != name) {
      return Error(Reason::kInvalidName, "{} cannot be the name of a token",
                   Quote(name));
    }
    row.movers.push_back(name);
  }
  return row;
}

v1::Protection ProtoOfProtection(const ProtectionRow& row) {
  v1::Protection rule;
  rule.set_target(row.target);
  rule.set_tag(row.tag);
  rule.mutable_movers()->Add(row.movers.begin(), row.movers.end());
  rule.set_require_finite(row.require_finite);
  return rule;
}

absl::Status CheckAuthor(const ProtectionRow& rule, const Ref& tag,
                         const Author& author) {
  if (author.is_admin || std::ranges::count(rule.movers, author.name) > 0)
    return absl::OkStatus();
  return Error(Reason::kPermissionDenied,
               "tag {} is protected: token {} may not move it, only admins{}",
               Quote(tag.ToString()), Quote(author.name),
               rule.movers.empty() ? "" : " and " + QuoteList(rule.movers));
}

}  // namespace

absl::StatusOr<v1::SetProtectionResponse> SetProtection(
    Store& store, const v1::SetProtectionRequest& request, const Scope& scope) {
  TK_ASSIGN_OR_RETURN(const ProtectionRow rule,
                      ParseProtection(request.rule()));
  return WriteOnce<v1::SetProtectionResponse>(
      store, NamespaceOf(rule.target), request,
      [&](Transaction& txn, v1::SetProtectionResponse& out) {
        TK_RETURN_IF_ERROR(
            RefuseAmbiguousTarget(txn, request.rule().target(), scope));
        if (!request.clear()) {
          SaveProtection(txn, rule);
          *out.mutable_rule() = ProtoOfProtection(rule);
          return absl::OkStatus();
        }
        const auto old = ProtectionOfTarget(txn, rule.target, rule.tag);
        if (!old) {
          return Error(Reason::kTagNotFound,
                       "{} has no rule of its own for tag {}",
                       Quote(rule.target), Quote(rule.tag));
        }
        RemoveProtection(txn, rule);
        *out.mutable_rule() = ProtoOfProtection(*old);
        return absl::OkStatus();
      });
}

absl::StatusOr<v1::ListProtectionsResponse> ListProtections(
    Store& store, const v1::ListProtectionsRequest& request,
    const Scope& scope) {
  ProtectionRow last;
  if (const std::string& token = request.page_token(); !token.empty()) {
    const size_t colon = token.find(':');
    if (colon == std::string::npos || token.find('\0') != std::string::npos)
      return BadPageToken(token);
    last = {token.substr(0, colon), token.substr(colon + 1)};
  }
  const int limit = std::min(PageLimit(request.page_size()),
                             PageLimit(kMaxProtectionsPerPage));
  return store.catalog().Query([&](Transaction& txn) {
    v1::ListProtectionsResponse out;
    for (const Scope::Range& range : scope.Ranges(request.prefix(), "")) {
      for (const ProtectionRow& row :
           ProtectionsIn(txn, range, last, limit - out.rules_size())) {
        *out.add_rules() = ProtoOfProtection(row);
      }
    }
    out.set_next_page_token(
        EndPage(*out.mutable_rules(), limit, [](const v1::Protection& rule) {
          return rule.target() + ':' + rule.tag();
        }));
    return out;
  });
}

absl::Status CheckMover(Transaction& txn, const Ref& tag,
                        const Author& author) {
  if (author.is_admin || tag.tag.empty()) return absl::OkStatus();
  const std::optional<ProtectionRow> rule = ProtectionOf(txn, tag);
  return rule ? CheckAuthor(*rule, tag, author) : absl::OkStatus();
}

absl::Status CheckMoveTo(Transaction& txn, const Ref& tag, const Author& author,
                         const VersionRow& version) {
  return CheckMoveToNew(txn, tag, author, version.expires != kNever, &version);
}

absl::Status CheckMoveToNew(Transaction& txn, const Ref& tag,
                            const Author& author, bool expires,
                            const VersionRow* source) {
  if (tag.tag.empty()) return absl::OkStatus();
  const std::optional<ProtectionRow> rule = ProtectionOf(txn, tag);
  if (!rule) return absl::OkStatus();
  TK_RETURN_IF_ERROR(CheckAuthor(*rule, tag, author));
  const auto refusal = [&](std::string_view why) {
    return Error(Reason::kTagProtected, "tag {} is protected, and {}",
                 Quote(tag.ToString()), why);
  };
  if (expires) return refusal("cannot go on a version with a time to live");
  if (!rule->require_finite) return absl::OkStatus();
  if (source == nullptr) {
    return refusal(
        "needs weights that were checked to be finite; write to the model, and "
        "then tag the version");
  }
  if (HasVersionFlag(txn, source->model, source->number, VersionFlag::kFinite))
    return absl::OkStatus();
  absl::Status status = refusal(
      Quote(source->ref()) + " has not been checked to be finite; try again");
  status.SetPayload(kUnscannedPayload, absl::Cord(source->ReadRef()));
  return status;
}

std::optional<std::string> UnscannedVersionOf(const absl::Status& failure) {
  const auto payload = failure.GetPayload(kUnscannedPayload);
  return payload ? std::optional(std::string(*payload)) : std::nullopt;
}

absl::StatusOr<bool> IsMarkedFinite(Store& store, const VersionRow& version) {
  return store.catalog().Query(HasVersionFlag, version.model, version.number,
                               VersionFlag::kFinite);
}

absl::Status MarkFinite(Store& store, const VersionRow& version) {
  return store.catalog().Apply(
      Lock::Of(NamespaceOf(version.model)),
      [&](Transaction& txn) {
        SetVersionFlag(txn, version.model, version.number, VersionFlag::kFinite,
                       true);
      },
      Catalog::Sync::kLazy);
}

absl::Status CheckDeletable(Transaction& txn, const std::string& model,
                            NumberRange range) {
  const std::vector<TagRow> tags = ProtectedTagsIn(txn, model, range);
  if (tags.empty()) return absl::OkStatus();
  return Error(Reason::kTagProtected,
               "{} has the protected tag {}, which must be moved first",
               Quote(fmt::format("{}@{}", model, tags.front().number)),
               Quote(tags.front().name));
}

}  // namespace tensorkeep
