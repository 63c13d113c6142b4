// The table `receipts`: the answers to writes that had an idempotency key.

#ifndef TENSORKEEP_STORAGE_CATALOG_TABLES_RECEIPT_TABLE_H_
#define TENSORKEEP_STORAGE_CATALOG_TABLES_RECEIPT_TABLE_H_

#include <optional>
#include <string>
#include <string_view>

#include "tensorkeep/storage/catalog/catalog.h"

namespace tensorkeep {

struct Receipt {
  Digest fingerprint;  // Of the request.
  std::string response;

  static Receipt From(const Row& row) { return {row.Hash(0), row.Text(1)}; }
};

inline std::optional<Receipt> FindReceipt(Transaction& txn,
                                          std::string_view key) {
  return txn.One<Receipt>(
      "SELECT fingerprint, response FROM receipts WHERE key = ?1", {key});
}

inline void InsertReceipt(Transaction& txn, std::string_view key,
                          const Receipt& receipt, Micros expires) {
  txn.Run("INSERT INTO receipts VALUES (?1, ?2, ?3, ?4)",
          {key, receipt.fingerprint, Binary{receipt.response}, expires});
}

// Returns how many it removed, up to `limit`.
inline int64_t RemoveExpiredReceipts(Transaction& txn, Micros horizon,
                                     int64_t limit) {
  return txn.Change(
      "DELETE FROM receipts WHERE key IN "
      "(SELECT key FROM receipts WHERE expires <= ?1 LIMIT ?2)",
      {horizon, limit});
}

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_TABLES_RECEIPT_TABLE_H_
