// The table `backups`: a row for each backup that was ever begun.
//
// The row is a lease. Until it expires, by the horizon, no pack is removed. It
// then stays for good, and is in the backup itself, so a catalog that lacks it
// is known to be older than that backup.

#ifndef TENSORKEEP_STORAGE_CATALOG_TABLES_BACKUP_TABLE_H_
#define TENSORKEEP_STORAGE_CATALOG_TABLES_BACKUP_TABLE_H_

#include <optional>
#include <string_view>

#include "tensorkeep/storage/catalog/catalog.h"

namespace tensorkeep {

// nullopt if this catalog never began that backup.
inline std::optional<Micros> ExpiryOfBackup(Transaction& txn,
                                            std::string_view id) {
  return txn.Int("SELECT expires FROM backups WHERE token = ?1", {id});
}

inline bool IsBackingUp(Transaction& txn, Micros horizon) {
  return txn.Exists("SELECT 1 FROM backups WHERE expires > ?1 LIMIT 1",
                    {horizon});
}

inline void InsertBackup(Transaction& txn, std::string_view id,
                         Micros expires) {
  txn.Run("INSERT INTO backups VALUES (?1, ?2)", {id, expires});
}

// Does nothing, and returns false, if the lease ran out by `horizon`.
inline bool SetExpiryOfBackup(Transaction& txn, std::string_view id,
                              Micros horizon, Micros expires) {
  return txn.Change(
             "UPDATE backups SET expires = ?3 "
             "WHERE token = ?1 AND expires > ?2",
             {id, horizon, expires}) == 1;
}

// Adds `time` to the leases that were running at `horizon`.
inline void ExtendBackups(Transaction& txn, Micros horizon, Micros time) {
  txn.Run("UPDATE backups SET expires = expires + ?1 WHERE expires > ?2",
          {time, horizon});
}

inline void EndAllBackups(Transaction& txn) {
  txn.Run("UPDATE backups SET expires = 0 WHERE expires <> 0");
}

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_TABLES_BACKUP_TABLE_H_
