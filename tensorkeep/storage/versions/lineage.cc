#include "tensorkeep/storage/versions/lineage.h"

#include <utility>

#include "google/protobuf/util/time_util.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/rpc/convert.h"
#include "tensorkeep/storage/catalog/tables/annotation_table.h"
#include "tensorkeep/storage/catalog/tables/rename_table.h"
#include "tensorkeep/storage/catalog/tables/tag_table.h"
#include "tensorkeep/storage/disk/disk.h"
#include "tensorkeep/storage/versions/quotas.h"
#include "tensorkeep/storage/versions/receipts.h"

namespace tensorkeep {
namespace {

// A version can also have its base and the version that it derives from.
constexpr size_t kMaxRecordedParents = kMaxParents + 2;

bool HasContentOf(const VersionRow& version, const ParentRecord& record) {
  return version.digest == record.digest && version.created == record.created;
}

v1::Parent ShowParent(Transaction& txn, const ParentRecord& record) {
  v1::Parent out;
  if (record.is_url()) {
    out.set_ref(record.name);
    out.set_state(v1::Parent::STATE_EXTERNAL);
    return out;
  }
  const Ref ref{.model = FollowRenames(txn, record.name, record.number),
                .number = record.number};
  std::optional<VersionRow> row = FindUnended(txn, ref.model, ref.number);
  if (!row || !HasContentOf(*row, record)) {
    // A copy to this server may have given it another number.
    const auto copied =
        FindVersion(txn, {.model = ref.model, .digest = record.digest});
    row.reset();
    if (copied.ok() && HasContentOf(*copied, record)) row = *copied;
  }
  // A search finds the children of one that is gone by the name in their
  // records.
  out.set_ref(row ? row->ref()
                  : fmt::format("{}@{}", record.name, record.number));
  out.set_digest(record.digest.ToString());
  ToProto(absl::FromUnixMicros(record.created), out.mutable_create_time());
  out.set_state(!row           ? v1::Parent::STATE_GONE
                : row->deleted ? v1::Parent::STATE_DELETED
                               : v1::Parent::STATE_LIVE);
  return out;
}

absl::StatusOr<ParentRecord> ParseShownParent(const v1::Parent& parent) {
  using google::protobuf::util::TimeUtil;
  if (IsParentUrl(parent.ref())) {
    TK_RETURN_IF_ERROR(ValidateParentUrl(parent.ref()));
    return ParentRecord{parent.ref()};
  }
  TK_ASSIGN_OR_RETURN(const Ref ref,
                      Ref::Parse(parent.ref() + '@' + parent.digest()));
  const int64_t seconds = parent.create_time().seconds();
  if (ref.number == 0 || !ref.digest || seconds < 0 ||
      seconds > TimeUtil::kTimestampMaxSeconds) {
    return Error(Reason::kInvalidRequest,
                 "parent {} needs a number, a digest and a time",
                 Quote(parent.ref()));
  }
  return ParentRecord{ref.model, ref.number, *ref.digest,
                      absl::ToUnixMicros(FromProto(parent.create_time()))};
}

absl::Status TooManyParents() {
  return Error(Reason::kLimitExceeded, "a version names at most {} parents",
               kMaxParents);
}

}  // namespace

absl::StatusOr<v1::GetDetailsResponse> GetDetails(
    Store& store, const v1::GetDetailsRequest& request, const Scope& scope) {
  TK_ASSIGN_OR_RETURN(const Ref ref, Ref::Parse(request.ref()));
  return store.catalog().Query(
      [&](Transaction& txn) -> absl::StatusOr<v1::GetDetailsResponse> {
        TK_ASSIGN_OR_RETURN(const VersionRow version, FindToRead(txn, ref));
        v1::GetDetailsResponse out;
        *out.mutable_version() = version.ToProto();
        if (!version.deleted) {
          const auto tags = TagsOf(txn, {&version, 1});
          out.mutable_tags()->Add(tags.front().begin(), tags.front().end());
        }
        *out.mutable_annotations() = ShowAnnotations(txn, version, scope);
        return out;
      });
}

absl::StatusOr<v1::SetNotesResponse> SetNotes(
    Store& store, const v1::SetNotesRequest& request) {
  TK_ASSIGN_OR_RETURN(const Ref ref, Ref::Parse(request.ref()));
  const absl::Status room =
      request.set().empty()
          ? absl::OkStatus()
          : store.catalog_disk().Admit(request.ByteSizeLong());
  return WriteOnce<v1::SetNotesResponse>(
      store, NamespaceOf(ref.model), request,
      [&](Transaction& txn, v1::SetNotesResponse& out) {
        TK_RETURN_IF_ERROR(room);
        const QuotaGuard quota(txn, store.options(), NamespaceOf(ref.model));
        TK_ASSIGN_OR_RETURN(const VersionRow version, FindVersion(txn, ref));
        const Annotations before =
            AnnotationsOf(txn, version.model, version.number);
        Annotations after = before;
        for (const std::string& key : request.remove()) after.notes.erase(key);
        for (const auto& [key, value] : request.set()) after.notes[key] = value;
        TK_RETURN_IF_ERROR(ValidateNotes(after.notes));
        SaveAnnotations(txn, version.model, version.number, before, after);
        *out.mutable_version() = version.ToProto();
        out.mutable_notes()->insert(after.notes.begin(), after.notes.end());
        return quota.Check();
      });
}

absl::Status ValidateParents(std::span<const std::string> parents) {
  if (parents.size() > kMaxParents) return TooManyParents();
  for (const std::string& parent : parents) {
    TK_RETURN_IF_ERROR(IsParentUrl(parent) ? ValidateParentUrl(parent)
                                           : Ref::Parse(parent).status());
  }
  return absl::OkStatus();
}

absl::StatusOr<Annotations> ResolveParents(
    Transaction& txn, std::span<const std::string> parents) {
  Annotations annotations;
  for (const std::string& parent : parents) {
    if (IsParentUrl(parent)) {
      annotations.AddParent({parent});
      continue;
    }
    TK_ASSIGN_OR_RETURN(const Ref ref, Ref::Parse(parent));
    TK_ASSIGN_OR_RETURN(const VersionRow version,
                        About("parent", parent, FindToRead(txn, ref)));
    annotations.AddParent(RecordOfParent(version));
  }
  return annotations;
}

bool IsRecordOf(Transaction& txn, const ParentRecord& record,
                const VersionRow& version) {
  return HasContentOf(version, record) &&
         FollowRenames(txn, record.name, record.number) == version.model;
}

v1::Annotations ShowAnnotations(Transaction& txn, const VersionRow& version,
                                const Scope& scope) {
  const Annotations stored = AnnotationsOf(txn, version.model, version.number);
  v1::Annotations out;
  for (const ParentRecord& parent : stored.parents) {
    if (parent.is_url() || scope.Contains(NamespaceOf(parent.name)))
      *out.add_parents() = ShowParent(txn, parent);
  }
  out.mutable_notes()->insert(stored.notes.begin(), stored.notes.end());
  return out;
}

absl::StatusOr<Annotations> ParseAnnotations(const v1::Annotations& shown) {
  if (std::cmp_greater(shown.parents_size(), kMaxRecordedParents))
    return TooManyParents();
  Annotations annotations{
      .notes = {shown.notes().begin(), shown.notes().end()}};
  TK_RETURN_IF_ERROR(ValidateNotes(annotations.notes));
  for (const v1::Parent& parent : shown.parents()) {
    TK_ASSIGN_OR_RETURN(ParentRecord record, ParseShownParent(parent));
    annotations.AddParent(std::move(record));
  }
  return annotations;
}

}  // namespace tensorkeep
