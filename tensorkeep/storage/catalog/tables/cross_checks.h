// Queries that hold the rows of one table against those of others. Each looks
// only for what no committed transaction leaves, so it can run beside traffic.

#ifndef TENSORKEEP_STORAGE_CATALOG_TABLES_CROSS_CHECKS_H_
#define TENSORKEEP_STORAGE_CATALOG_TABLES_CROSS_CHECKS_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tensorkeep/storage/catalog/tables/account_table.h"
#include "tensorkeep/storage/catalog/tables/version_table.h"

namespace tensorkeep {

// The key of a row, in whichever of the three fields its table has, and what is
// wrong with it.
struct CheckedRow {
  std::string model;
  std::string tag;
  int64_t number = 0;
  std::string fault;  // Usually empty.

  static CheckedRow From(const Row& row) {
    return {row.Text(0), row.Text(1), row.Int(2), row.Text(3)};
  }
};

// One pass over one table.
struct CrossCheck {
  // Names a row: a format of {0} its model, {1} its tag and {2} its number.
  std::string_view subject;
  const char* sql;
  int page_size = 1000;

  // The rows that follow `last`, which starts out empty.
  std::vector<CheckedRow> PageAfter(Transaction& txn,
                                    const CheckedRow& last) const {
    return txn.All<CheckedRow>(sql,
                               {page_size, last.model, last.tag, last.number});
  }
};

// What these find could give a wrong answer, or let collection delete what is
// needed.
std::span<const CrossCheck> ChecksForDamage();

// What these find only wastes space.
std::span<const CrossCheck> ChecksForLeaks();

// Versions have no index by id, so whatever refers to one by its id is held
// against a list of them.

// A page of all versions, those that have ended too.
std::vector<VersionRow> AnyVersionsAfter(Transaction& txn,
                                         const VersionRow& last);

// Pages of the ids that have a manifest, and of those that hold chunks. An id
// may come several times.
std::vector<int64_t> ManifestIdsAfter(Transaction& txn, int64_t id);
std::vector<int64_t> HoldersAfter(Transaction& txn, int64_t id);

// Those of the sorted `ids` that still have a manifest or a hold, but neither a
// version nor an upload. If any is not an upload, it scans the versions.
std::vector<int64_t> IdsWithoutOwner(Transaction& txn,
                                     const std::vector<int64_t>& ids);

// How many of these chunks the version does not hold; 0 if it has ended.
size_t CountUnheldChunks(Transaction& txn, const VersionRow& version,
                         std::span<const Digest> hashes);

// A page of the namespaces that have an account.
std::vector<std::string> AccountsAfter(Transaction& txn,
                                       std::string_view space);

// The change that would make the namespace's account agree with its chunks,
// versions and uploads, all of which it reads.
Account DriftOfAccount(Transaction& txn, const std::string& space);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_TABLES_CROSS_CHECKS_H_
