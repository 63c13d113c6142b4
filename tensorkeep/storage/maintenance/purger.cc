#include "tensorkeep/storage/maintenance/purger.h"

#include <algorithm>
#include <map>
#include <string>
#include <vector>
#include "absl/container/flat_hash_map.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/catalog/tables/account_table.h"
#include "tensorkeep/storage/catalog/tables/annotation_table.h"
#include "tensorkeep/storage/catalog/tables/part_table.h"
#include "tensorkeep/storage/catalog/tables/pin_table.h"
#include "tensorkeep/storage/catalog/tables/receipt_table.h"
#include "tensorkeep/storage/catalog/tables/tag_history.h"
#include "tensorkeep/storage/catalog/tables/upload_table.h"
#include "tensorkeep/storage/catalog/tables/version_flags.h"
#include "tensorkeep/storage/disk/disk.h"
#include "tensorkeep/storage/versions/upload_tidier.h"

namespace tensorkeep {
namespace {

constexpr int64_t kRowsPerTransaction = 2048;
constexpr int64_t kRowsOnLowDisk = 256;
// A version has about this many rows beside its holds.
constexpr int64_t kRowsPerVersion = 8;
// Each takes a round trip.
constexpr int64_t kExpiriesPerRound = 64;

class Purger {
 public:
  Purger(Store& store, const CancelCheck& cancel_check)
      : store_(store), cancel_check_(cancel_check) {}

  absl::StatusOr<Purged> Run() {
    TK_RETURN_IF_ERROR(TidyUploads(store_, cancel_check_));
    for (const Round round : {&Purger::SomeVersions, &Purger::SomeAnswers,
                              &Purger::AnUpload, &Purger::SomeExpiries}) {
      for (bool more = true; more;) {
        TK_RETURN_IF_ERROR(cancel_check_());
        rows_ = store_.catalog_disk().IsLow() ? kRowsOnLowDisk
                                              : kRowsPerTransaction;
        TK_ASSIGN_OR_RETURN(more, (this->*round)());
      }
    }
    return purged_;
  }

 private:
  // Does some work, and returns whether there may be more of its kind.
  using Round = absl::StatusOr<bool> (Purger::*)();

  Micros HorizonOf(Transaction& txn) { return store_.horizon().At(txn); }

  absl::Status Write(std::string_view space,
                     absl::FunctionRef<void(Transaction&)> body) {
    const Purged before = purged_;
    return store_.catalog().Apply(Lock::Of(space), [&](Transaction& txn) {
      purged_ = before;
      body(txn);
    });
  }

  absl::StatusOr<bool> SomeVersions() {
    TK_ASSIGN_OR_RETURN(const std::vector<VersionRow> ended,
                        store_.catalog().Query([&](Transaction& txn) {
                          return SomeEndedVersions(txn, HorizonOf(txn),
                                                   rows_ / kRowsPerVersion);
                        }));
    std::map<std::string_view, std::vector<VersionRow>> by_space;
    for (const VersionRow& version : ended)
      by_space[NamespaceOf(version.model)].push_back(version);
    for (const auto& one : by_space) {
      TK_RETURN_IF_ERROR(Write(one.first, [&](Transaction& txn) {
        PurgeVersions(txn, one.first,
                      TakeEndedVersions(txn, one.second, HorizonOf(txn)));
      }));
    }
    return !ended.empty();
  }

  // Each releases its share of the rows, and goes once it holds nothing.
  void PurgeVersions(Transaction& txn, std::string_view space,
                     std::vector<VersionRow> versions) {
    if (versions.empty()) return;
    const int64_t share = rows_ / std::ssize(versions);
    const std::vector<Hold> holds = SomeHoldsOf(txn, IdsOf(versions), share);
    ReleaseHolds(txn, holds, purged_.chunks);
    absl::flat_hash_map<int64_t, int64_t> released;
    for (const Hold& hold : holds) ++released[hold.holder];
    std::erase_if(versions, [&](const VersionRow& version) {
      return released[version.id] == share;
    });

    RemovePinsOf(txn, versions);
    ClearVersionFlags(txn, versions);
    RemoveAnnotations(txn, space, versions);
    RefundVersions(txn, space, IdsOf(versions));
    RemoveVersions(txn, versions);
    EndTagsOf(txn, versions);
    purged_.version_count += versions.size();
  }

  static std::vector<int64_t> IdsOf(const std::vector<VersionRow>& versions) {
    std::vector<int64_t> ids(versions.size());
    std::ranges::transform(versions, ids.begin(), &VersionRow::id);
    return ids;
  }

  // Those that were kept in case a request came again.
  absl::StatusOr<bool> SomeAnswers() {
    return store_.catalog().Update(Lock::None(), [&](Transaction& txn) {
      const Micros horizon = HorizonOf(txn);
      const int64_t uploads = RemoveCommittedUploads(txn, horizon, rows_);
      return std::max(uploads, RemoveExpiredReceipts(txn, horizon, rows_)) ==
             rows_;
    });
  }

  absl::StatusOr<bool> AnUpload() {
    TK_ASSIGN_OR_RETURN(const std::optional<UploadRow> upload,
                        store_.catalog().Query([&](Transaction& txn) {
                          return AnExpiredUpload(txn, HorizonOf(txn));
                        }));
    if (!upload) return false;
    TK_RETURN_IF_ERROR(Write(upload->space(), [&](Transaction& txn) {
      DropUpload(txn, upload->id);
    }));
    return true;
  }

  void DropUpload(Transaction& txn, int64_t id) {
    if (!TakeExpiredUpload(txn, id, HorizonOf(txn))) return;
    EndExcuse(txn, id);
    const std::vector<Hold> holds = SomeHoldsOf(txn, {&id, 1}, rows_);
    ReleaseHolds(txn, holds, purged_.chunks);
    if (std::ssize(holds) == rows_ || !DropSomeParts(txn, id, rows_)) return;
    RefundUpload(txn, id);
    RemoveUpload(txn, id);
    ++purged_.upload_count;
  }

  absl::StatusOr<bool> SomeExpiries() {
    TK_ASSIGN_OR_RETURN(const std::vector<MoveRow> old,
                        store_.catalog().Query([&](Transaction& txn) {
                          return OldExpiries(txn, HorizonOf(txn),
                                             store_.options().tag_grace,
                                             kExpiriesPerRound);
                        }));
    std::map<std::string_view, std::vector<MoveRow>> by_space;
    for (const MoveRow& expiry : old)
      by_space[NamespaceOf(expiry.tag.model)].push_back(expiry);
    for (const auto& one : by_space) {
      TK_RETURN_IF_ERROR(Write(one.first, [&](Transaction& txn) {
        for (const MoveRow& expiry : one.second) ForgetExpiry(txn, expiry);
      }));
    }
    return !old.empty();
  }

  Store& store_;
  const CancelCheck& cancel_check_;
  int64_t rows_ = 0;  // That one transaction may remove.
  Purged purged_;
};

}  // namespace

absl::StatusOr<Purged> PurgeEnded(Store& store,
                                  const CancelCheck& cancel_check) {
  return Purger(store, cancel_check).Run();
}

}  // namespace tensorkeep
