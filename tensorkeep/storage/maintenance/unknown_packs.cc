#include "tensorkeep/storage/maintenance/unknown_packs.h"

#include <array>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/catalog/tables/hold_table.h"
#include "tensorkeep/storage/catalog/tables/pack_table.h"

namespace tensorkeep {
namespace {

// How the packs differ from the catalog's rows.
struct PackDifferences {
  PackSizes unknown;
  absl::flat_hash_map<int64_t, std::string> true_names;  // By the row's id.
  size_t missing_count = 0;  // Of the packs that chunks need.
};

// Names are random, so two that have one half in common are the same name, one
// of them damaged.
std::array<std::string, 2> HalvesOf(const std::string& name) {
  return {name.substr(0, name.size() / 2), name.substr(name.size() / 2)};
}

PackDifferences FindDifferences(Transaction& txn, const PackSizes& listed) {
  PackDifferences found{.unknown = listed};
  absl::flat_hash_map<std::string, int64_t> missing_by_half;
  for (const PackRow& pack : AllPacks(txn)) {
    if (found.unknown.erase(pack.name) != 0 || !HasChunks(txn, pack.id))
      continue;
    ++found.missing_count;
    for (const std::string& half : HalvesOf(pack.name))
      missing_by_half[half] = pack.id;
  }
  for (const auto& [name, size] : found.unknown) {
    for (const std::string& half : HalvesOf(name)) {
      const auto row = missing_by_half.find(half);
      if (row != missing_by_half.end()) found.true_names[row->second] = name;
    }
  }
  for (const auto& [id, name] : found.true_names) found.unknown.erase(name);
  found.missing_count -= found.true_names.size();
  return found;
}

absl::Status RefuseIfARowIsLost(Transaction& txn, Micros horizon) {
  for (const int64_t pack : PacksWithoutRow(txn)) {
    if (!IsPackNeeded(txn, pack, horizon)) continue;
    return Error(Reason::kDamagedData,
                 "the catalog is damaged: it has lost its record of a pack "
                 "that versions need, which may be one that it does not know. "
                 "Restore a backup, or first push again or purge what "
                 "`tensorkeep verify` lists");
  }
  return absl::OkStatus();
}

v1::CollectResponse ReportDifferences(const PackDifferences& found) {
  v1::CollectResponse report;
  report.set_unknown_pack_count(found.unknown.size());
  for (const auto& [name, size] : found.unknown) {
    report.set_unknown_pack_size(report.unknown_pack_size() + size);
  }
  if (!found.true_names.empty()) {
    report.add_notices(fmt::format(
        "the catalog has damaged names for {} of the packs, so collection "
        "keeps those and corrects the names. Run `tensorkeep verify` after it",
        found.true_names.size()));
  }
  if (found.missing_count > 0 && !found.unknown.empty()) {
    report.add_notices(fmt::format(
        "{} of the packs that the catalog needs are missing, and the only "
        "copies of their chunks may be in those that it does not know",
        found.missing_count));
  }
  return report;
}

void SettleDifferences(Transaction& txn, const PackDifferences& found) {
  for (const auto& [id, name] : found.true_names) RenamePack(txn, id, name);
  const Pending<std::vector<int64_t>> ids = txn.AskForIds(found.unknown.size());
  std::vector<PackRow> rows;
  for (const auto& [name, size] : found.unknown) {
    rows.push_back({.id = (*ids)[rows.size()],
                    .name = name,
                    .state = "retired",
                    .size = size});
  }
  InsertPackRows(txn, rows);
  ResumeCollection(txn);
}

}  // namespace

absl::StatusOr<v1::CollectResponse> GiveUpUnknownPacks(Store& store,
                                                       bool dry_run) {
  // Listed first: a pack's row is always older than its object.
  TK_ASSIGN_OR_RETURN(const PackSizes listed, store.packs().ListSizes());
  const auto body =
      [&](Transaction& txn) -> absl::StatusOr<v1::CollectResponse> {
    const PackDifferences found = FindDifferences(txn, listed);
    if (!found.unknown.empty()) {
      TK_RETURN_IF_ERROR(RefuseIfARowIsLost(txn, store.horizon().At(txn)));
    }
    if (!dry_run) SettleDifferences(txn, found);
    return ReportDifferences(found);
  };
  return dry_run ? store.catalog().Query(body)
                 : store.catalog().Update(Lock::All(), body);
}

}  // namespace tensorkeep
