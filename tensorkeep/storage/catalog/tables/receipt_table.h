// The table `receipts`: the answers to writes that had an idempotency key.

#ifndef TENSORKEEP_STORAGE_CATALOG_TABLES_RECEIPT_TABLE_H_
#define TENSORKEEP_STORAGE_CATALOG_TABLES_RECEIPT_TABLE_H_

#include <optional>
#include <string>
#include <string_view>

#include <span>
#include <vector>
#include "tensorkeep/storage/catalog/catalog.h"

namespace tensorkeep {

struct Receipt {
  std::string key;
  Digest fingerprint;  // Of the request.
  std::string response;
  Micros expires = 0;

  static Receipt From(const Row& row) {
    return {row.Text(0), row.Hash(1), row.Text(2), row.Int(3)};
  }
};

inline Pending<std::vector<std::optional<Receipt>>> AskForReceipts(
    Transaction& txn, std::span<const std::string> keys) {
  return txn.AskForEach<Receipt>("SELECT * FROM receipts WHERE key = ?1", keys,
                                 OneArg());
}

inline void InsertReceipts(Transaction& txn,
                           std::span<const Receipt> receipts) {
  txn.RunForEach("INSERT INTO receipts VALUES (?1, ?2, ?3, ?4)", receipts,
                 [](const Receipt& one) {
                   return std::tuple(std::string_view{one.key}, one.fingerprint,
                                     Binary{one.response}, one.expires);
                 });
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
