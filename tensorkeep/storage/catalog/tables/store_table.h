// The table `store`, whose one row is about the store as a whole.

#ifndef TENSORKEEP_STORAGE_CATALOG_TABLES_STORE_TABLE_H_
#define TENSORKEEP_STORAGE_CATALOG_TABLES_STORE_TABLE_H_

#include <cstdint>
#include <string>

#include "tensorkeep/storage/catalog/catalog.h"

namespace tensorkeep {

struct StoreRow {
  std::string id;  // Empty until the catalog has been paired with its packs.
  uint64_t generation = 0;
  // Why nothing may be collected until the operator confirms; usually empty.
  std::string suspension;
  bool missing = false;  // Only damage takes the row away.

  static StoreRow From(const Row& row) {
    return {row.Text(0), row.Uint(1), row.Text(2)};
  }
};

inline StoreRow ReadStoreRow(Transaction& txn) {
  return txn.One<StoreRow>("SELECT id, generation, collection_held FROM store")
      .value_or(StoreRow{.missing = true});
}

inline void SaveStoreRow(Transaction& txn, const StoreRow& row) {
  txn.Run("UPDATE store SET id = ?1, generation = ?2, collection_held = ?3",
          {row.id, row.generation, row.suspension});
}

inline std::string CollectionSuspension(Transaction& txn) {
  return ReadStoreRow(txn).suspension;
}

inline void ResumeCollection(Transaction& txn) {
  txn.Run("UPDATE store SET collection_held = ''");
}

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_TABLES_STORE_TABLE_H_
