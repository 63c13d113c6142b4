#include "tensorkeep/storage/maintenance/catalog_review.h"

#include <algorithm>
#include <set>
#include <span>
#include <string_view>

#include "absl/container/flat_hash_set.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/catalog/tables/cross_checks.h"
#include "tensorkeep/storage/catalog/tables/store_table.h"
#include "tensorkeep/storage/model/batches.h"

namespace tensorkeep {
namespace {

constexpr size_t kMaxFaultsListed = 100;
constexpr size_t kHoldsPerReview = 4096;

// How the suspension of collection starts, if a review made it.
constexpr std::string_view kSavedDamagePrefix = "the catalog is damaged: ";

absl::Status DamageFrom(std::string_view suspension) {
  return Error(Reason::kDamagedData, "{}; {}", suspension, kAdviceToRecover);
}

absl::Status MarkCatalogDamaged(Catalog& catalog, const std::string& fault) {
  const std::string suspension = std::string(kSavedDamagePrefix) + fault;
  // If this fails, others learn of the damage from a review of their own.
  catalog
      .Apply(Lock::OfUpkeep(),
             [&](Transaction& txn) {
               StoreRow row = ReadStoreRow(txn);
               row.suspension = suspension;
               SaveStoreRow(txn, row);
             })
      .IgnoreError();
  absl::Status cause = DamageFrom(suspension);
  catalog.damage().Set(cause);
  return cause;
}

class CatalogReviewer {
 public:
  using IdPager = std::vector<int64_t> (*)(Transaction&, int64_t);

  CatalogReviewer(Catalog& catalog, const CancelCheck& cancel_check)
      : catalog_(catalog), cancel_check_(cancel_check) {}

  absl::Status FindDamage() {
    TK_RETURN_IF_ERROR(catalog_.CheckPages(cancel_check_));
    for (const CrossCheck& check : ChecksForDamage()) {
      TK_RETURN_IF_ERROR(Run(check));
    }
    TK_RETURN_IF_ERROR(ListVersions());
    return FindOrphans(ManifestIdsAfter, "has a manifest, but no row");
  }

  absl::Status FindWaste() {
    for (const CrossCheck& check : ChecksForLeaks()) {
      TK_RETURN_IF_ERROR(Run(check));
    }
    TK_RETURN_IF_ERROR(ListVersions());
    TK_RETURN_IF_ERROR(
        FindOrphans(HoldersAfter, "holds chunks, but has no row"));
    TK_RETURN_IF_ERROR(ForEachRow<std::string>(
        AccountsAfter,
        [&](const std::string& space) { spaces_.insert(space); }));
    for (const std::string& space : spaces_) {
      TK_RETURN_IF_ERROR(CorrectAccount(space));
    }
    return absl::OkStatus();
  }

  const std::vector<std::string>& faults() const { return faults_; }

 private:
  // `page_after` gives the rows that follow one, in a transaction of its own.
  template <typename T, typename Pager>
  absl::Status ForEachRow(const Pager& page_after,
                          absl::FunctionRef<void(const T&)> visit) {
    for (T last{};;) {
      TK_RETURN_IF_ERROR(cancel_check_());
      TK_ASSIGN_OR_RETURN(const std::vector<T> page,
                          catalog_.Query(page_after, last));
      if (page.empty()) return absl::OkStatus();
      for (const T& row : page) visit(row);
      last = page.back();
    }
  }

  absl::Status Run(const CrossCheck& check) {
    return ForEachRow<CheckedRow>(
        [&](Transaction& txn, const CheckedRow& last) {
          return check.PageAfter(txn, last);
        },
        [&](const CheckedRow& row) {
          if (row.fault.empty()) return;
          Add(fmt::format(fmt::runtime(check.subject), Printable(row.model),
                          Printable(row.tag), row.number) +
              " " + row.fault);
        });
  }

  absl::Status ListVersions() {
    return ForEachRow<VersionRow>(AnyVersionsAfter, [&](const VersionRow& row) {
      version_ids_.insert(row.id);
      spaces_.emplace(NamespaceOf(row.model));
    });
  }

  absl::Status FindOrphans(IdPager ids_after, std::string_view fault) {
    // Usually these are uploads, and versions made since the list.
    std::vector<int64_t> unlisted;
    TK_RETURN_IF_ERROR(ForEachRow<int64_t>(ids_after, [&](int64_t id) {
      if (version_ids_.insert(id).second) unlisted.push_back(id);
    }));
    if (unlisted.empty()) return absl::OkStatus();
    TK_ASSIGN_OR_RETURN(const std::vector<int64_t> orphans,
                        catalog_.Query(IdsWithoutOwner, unlisted));
    for (const int64_t id : orphans) {
      Add(fmt::format("the version with id {} {}", id, fault));
    }
    return absl::OkStatus();
  }

  absl::Status CorrectAccount(const std::string& space) {
    TK_RETURN_IF_ERROR(cancel_check_());
    TK_ASSIGN_OR_RETURN(const Account drift,
                        catalog_.Query(DriftOfAccount, space));
    if (drift.chunks == 0 && drift.records == 0 && drift.excused == 0) {
      return absl::OkStatus();
    }
    Add(fmt::format("the account of namespace {} was wrong, and is corrected",
                    Quote(space)));
    // Measured again, since another replica may have corrected it meanwhile.
    return catalog_.Apply(Lock::Of(space), [&](Transaction& txn) {
      Charge(txn, space, DriftOfAccount(txn, space));
    });
  }

  void Add(std::string fault) {
    if (faults_.size() < kMaxFaultsListed &&
        (faults_.empty() || faults_.back() != fault)) {
      faults_.push_back(std::move(fault));
    }
  }

  Catalog& catalog_;
  const CancelCheck& cancel_check_;
  absl::flat_hash_set<int64_t> version_ids_;
  std::set<std::string> spaces_;
  std::vector<std::string> faults_;
};

}  // namespace

absl::StatusOr<std::vector<absl::Status>> ReviewCatalog(
    Catalog& catalog, const CancelCheck& cancel_check) {
  CatalogReviewer reviewer(catalog, cancel_check);
  absl::Status ended = reviewer.FindDamage();
  std::vector<absl::Status> damage;
  for (const std::string& fault : reviewer.faults()) {
    damage.push_back(MarkCatalogDamaged(catalog, fault));
  }
  if (ended.ok()) return damage;
  if (ReasonOf(ended) != Reason::kDamagedData) return ended;
  damage.push_back(ended);
  return damage;
}

absl::Status ReviewHolds(Catalog& catalog, const ManifestIndex& version) {
  std::vector<Digest> hashes;
  version.manifest().ForEachChunk(
      [&](const ChunkRef& chunk) { hashes.push_back(chunk.hash); });
  // In the order of the index that they are looked up in.
  std::ranges::sort(hashes);
  hashes.erase(std::unique(hashes.begin(), hashes.end()), hashes.end());
  for (const auto batch : BatchesOf(std::span(hashes), kHoldsPerReview)) {
    TK_ASSIGN_OR_RETURN(
        const size_t unheld,
        catalog.Query(CountUnheldChunks, version.version(), batch));
    if (unheld == 0) continue;
    return MarkCatalogDamaged(
        catalog, fmt::format("version {} does not hold all its chunks",
                             Printable(version.version().ref())));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> ReviewUsage(
    Catalog& catalog, const CancelCheck& cancel_check) {
  CatalogReviewer reviewer(catalog, cancel_check);
  TK_RETURN_IF_ERROR(reviewer.FindWaste());
  return reviewer.faults();
}

absl::Status AdoptSavedDamage(Catalog& catalog) {
  TK_ASSIGN_OR_RETURN(const std::string suspension,
                      catalog.Query(CollectionSuspension));
  if (suspension.starts_with(kSavedDamagePrefix)) {
    catalog.damage().Set(DamageFrom(suspension));
  }
  return absl::OkStatus();
}

}  // namespace tensorkeep
