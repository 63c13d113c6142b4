#include "tensorkeep/storage/versions/versions.h"

#include <algorithm>
#include <string>
#include <vector>

#include "google/protobuf/util/time_util.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/rpc/convert.h"
#include "tensorkeep/storage/catalog/tables/pin_table.h"
#include "tensorkeep/storage/catalog/tables/protection_table.h"
#include "tensorkeep/storage/catalog/tables/tag_table.h"
#include "tensorkeep/storage/catalog/tables/version_flags.h"
#include "tensorkeep/storage/model/paging.h"
#include "tensorkeep/storage/versions/protection.h"
#include "tensorkeep/storage/versions/receipts.h"

namespace tensorkeep {
namespace {

// All of a model's numbers, in ranges that each fit one transaction. The oldest
// go first, so that the model keeps its newest version until the last.
std::vector<NumberRange> StepsToDeleteAll(Transaction& txn,
                                          const std::string& model) {
  std::vector<NumberRange> steps(1);
  while (const std::optional<int64_t> last =
             EndOfRun(txn, model, steps.back().first, kDeletionsPerStep)) {
    steps.back().last = *last;
    steps.push_back({.first = *last + 1});
  }
  return steps;
}

absl::StatusOr<NumberRange> RangeToDelete(Transaction& txn, const Ref& ref,
                                          bool purge) {
  absl::StatusOr<VersionRow> row = FindVersion(txn, ref);
  if (!row.ok() && purge) {
    if (auto deleted = FindVersion(txn, ref, VersionState::kDeleted);
        deleted.ok()) {
      row = std::move(deleted);
    }
  }
  if (!row.ok() && purge && ref.number != 0 && !ref.digest) {
    // It may have ended by the clock alone, and be waiting for the horizon.
    const auto number = static_cast<int64_t>(ref.number);
    return NumberRange{number, number};
  }
  TK_RETURN_IF_ERROR(row.status());
  const auto number = static_cast<int64_t>(row->number);
  return NumberRange{number, number};
}

void CountDeleted(const std::vector<Micros>& ends, v1::DeleteResponse& out) {
  out.set_deleted_count(out.deleted_count() + ends.size());
  const Micros last_end = ends.empty() ? 0 : std::ranges::max(ends);
  if (last_end > google::protobuf::util::TimeUtil::TimestampToMicroseconds(
                     out.purge_time()))
    ToProto(absl::FromUnixMicros(last_end), out.mutable_purge_time());
}

absl::Status RefuseTagged(Transaction& txn, const std::string& model,
                          NumberRange range) {
  const std::optional<TagRow> tag = FindTagIn(txn, model, range);
  if (!tag) return absl::OkStatus();
  return Error(Reason::kVersionTagged,
               "{} has the tag {}; remove the tag first, or use --force",
               Quote(fmt::format("{}@{}", model, tag->number)),
               Quote(tag->name));
}

}  // namespace

absl::StatusOr<VersionRow> ResolveVersion(Store& store, std::string_view ref) {
  TK_ASSIGN_OR_RETURN(const Ref parsed, Ref::Parse(ref));
  return store.catalog().Query(FindToRead, parsed);
}

absl::Duration TimeLeft(Transaction& txn, const VersionRow& version) {
  return version.ends == kNever ? absl::InfiniteDuration()
                                : absl::Microseconds(version.ends - txn.now());
}

absl::StatusOr<v1::ListModelsResponse> ListModels(
    Store& store, const v1::ListModelsRequest& request, const Scope& scope) {
  const int limit = PageLimit(request.page_size());
  const std::string text = AsciiLower(request.contains());
  if (text.find('\0') != std::string::npos) return v1::ListModelsResponse();
  return store.catalog().Query([&](Transaction& txn) {
    v1::ListModelsResponse out;
    for (const Scope::Range& range :
         scope.Ranges(request.prefix(), request.page_token())) {
      for (const VersionRow& version :
           NewestOfModels(txn, range, text, limit - out.newest_size())) {
        *out.add_newest() = version.ToProto();
      }
    }
    out.set_next_page_token(
        EndPage(*out.mutable_newest(), limit,
                [](const v1::Version& version) { return version.model(); }));
    return out;
  });
}

absl::StatusOr<v1::ListVersionsResponse> ListVersions(
    Store& store, const v1::ListVersionsRequest& request) {
  TK_ASSIGN_OR_RETURN(const std::string model, ParseModel(request.model()));
  TK_ASSIGN_OR_RETURN(const int64_t below,
                      DescendingToken(request.page_token()));
  const int limit = PageLimit(request.page_size());
  v1::ListVersionsResponse out;
  TK_RETURN_IF_ERROR(store.catalog().Read([&](Transaction& txn) {
    out.Clear();
    if (!LastNumberOf(txn, model)) {
      return Error(Reason::kVersionNotFound, "model {} not found",
                   Quote(model));
    }
    for (const VersionRow& version :
         VersionsBelow(txn, model, below, request.include_deleted(), limit)) {
      *out.add_versions() = version.ToProto();
    }
    return absl::OkStatus();
  }));
  out.set_next_page_token(
      EndPage(*out.mutable_versions(), limit,
              [](const v1::Version& version) { return version.number(); }));
  return out;
}

absl::StatusOr<v1::DeleteResponse> DeleteVersions(
    Store& store, const v1::DeleteRequest& request) {
  TK_ASSIGN_OR_RETURN(const Ref ref, Ref::Parse(request.ref()));
  if (!ref.tag.empty() || ref.names_a_version() == request.all()) {
    return Error(
        Reason::kInvalidRequest,
        "cannot delete {}: name one version, such as {}, or a model with --all",
        Quote(request.ref()), Quote(ref.model + "@1"));
  }
  const absl::Duration grace =
      request.purge() ? absl::ZeroDuration() : store.options().grace;
  std::vector<NumberRange> steps(1);
  if (request.all()) {
    TK_ASSIGN_OR_RETURN(steps,
                        store.catalog().Query(StepsToDeleteAll, ref.model));
  }
  return WriteInSteps<v1::DeleteResponse>(
      store, NamespaceOf(ref.model), request, steps.size(),
      [&](Transaction& txn, size_t step, v1::DeleteResponse& out) {
        NumberRange range = steps[step];
        if (!request.all()) {
          TK_ASSIGN_OR_RETURN(range, RangeToDelete(txn, ref, request.purge()));
        }
        const NumberRange rest =
            request.all() ? NumberRange{range.first} : range;
        TK_RETURN_IF_ERROR(CheckDeletable(txn, ref.model, rest));
        if (!request.force())
          TK_RETURN_IF_ERROR(RefuseTagged(txn, ref.model, rest));
        const Micros ended_by =
            request.purge() ? store.horizon().At(txn) : txn.now();
        const std::vector<Micros> ends =
            HideVersions(txn, ref.model, {&range, 1}, grace, ended_by,
                         /*again=*/request.purge());
        CountDeleted(ends, out);
        RemovePinsIn(txn, ref.model, range);
        if (step + 1 < steps.size()) return absl::OkStatus();
        const bool followed =
            request.all() && RemoveFollowingPinsOf(txn, ref.model);
        return out.deleted_count() > 0 || followed
                   ? absl::OkStatus()
                   : FindVersion(txn, ref).status();
      });
}

absl::StatusOr<v1::RestoreResponse> RestoreVersion(
    Store& store, const v1::RestoreRequest& request, const Caller& caller) {
  TK_ASSIGN_OR_RETURN(const Ref ref, Ref::Parse(request.ref()));
  if (!ref.names_a_version()) {
    return Error(Reason::kInvalidRequest,
                 "cannot restore {}: name one version, such as {}",
                 Quote(request.ref()), Quote(ref.model + "@1"));
  }
  return WriteOnce<v1::RestoreResponse>(
      store, NamespaceOf(ref.model), request,
      [&](Transaction& txn, v1::RestoreResponse& out) {
        TK_ASSIGN_OR_RETURN(VersionRow row,
                            FindVersion(txn, ref, VersionState::kDeleted));
        UnhideVersion(txn, row);
        const auto number = static_cast<int64_t>(row.number);
        for (const TagRow& tag :
             ProtectedTagsIn(txn, row.model, {number, number})) {
          TK_RETURN_IF_ERROR(
              CheckMoveTo(txn, {.model = row.model, .tag = tag.name},
                          caller.In(NamespaceOf(row.model)), row));
        }
        // Without the flag, retention would delete it again.
        SetVersionFlag(txn, row.model, row.number, VersionFlag::kRestored,
                       true);
        row.deleted = false;
        *out.mutable_version() = row.ToProto();
        return absl::OkStatus();
      });
}

}  // namespace tensorkeep
