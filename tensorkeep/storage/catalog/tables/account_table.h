// The tables `accounts` and `upload_charges`, a running count of what each
// namespace stores; and `quotas`. Whatever adds or removes a chunk, a version
// or a part of an upload charges or refunds it here, in the same transaction.

#ifndef TENSORKEEP_STORAGE_CATALOG_TABLES_ACCOUNT_TABLE_H_
#define TENSORKEEP_STORAGE_CATALOG_TABLES_ACCOUNT_TABLE_H_

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <span>
#include "tensorkeep/storage/catalog/catalog.h"

namespace tensorkeep {

// About what each row takes in the catalog, apart from its large columns.
// Changing one calls for a recount, since a row is refunded at today's price.
inline constexpr int64_t kChunkRecordBytes = 128;
inline constexpr int64_t kVersionRecordBytes = 512;
inline constexpr int64_t kUploadRecordBytes = 512;
inline constexpr int64_t kPartRecordBytes = 64;
inline constexpr int64_t kPieceRecordBytes = 96;
inline constexpr int64_t kLabelRecordBytes = 128;

// Bytes, or a change in them.
struct Account {
  int64_t chunks = 0;
  int64_t records = 0;  // Manifests, and all else that describes the chunks.
  int64_t excused = 0;  // Of `chunks`, those that commits in progress made.

  static Account From(const Row& row) {
    return {row.Int(0), row.Int(1), row.Int(2)};
  }
};

Pending<std::optional<Account>> AskForAccount(Transaction& txn,
                                              std::string_view space);
Account AccountOf(Transaction& txn, std::string_view space);
std::vector<std::pair<std::string, Account>> AllAccounts(Transaction& txn);

// The first after `space` that stores something or has a quota; empty if none.
std::string NextNamespace(Transaction& txn, std::string_view space);

// nullopt stands for a namespace that has no quota of its own.
inline constexpr int64_t kUnlimitedQuota = std::numeric_limits<int64_t>::max();
Pending<std::optional<int64_t>> AskForOwnQuota(Transaction& txn,
                                               std::string_view space);
void SaveQuota(Transaction& txn, std::string_view space,
               std::optional<int64_t> size);

void Charge(Transaction& txn, std::string_view space, const Account& change);

// `manifest_bytes` is the sum for all `count` of them.
void ChargeVersions(Transaction& txn, std::string_view space, int64_t count,
                    int64_t manifest_bytes);
// Call it while the versions, given by id, still have their manifests.
void RefundVersions(Transaction& txn, std::string_view space,
                    std::span<const int64_t> versions);

// These are remembered with the upload, until RefundUpload takes them back.
void ChargeUpload(Transaction& txn, std::string_view space, int64_t upload,
                  int64_t records);
void RefundUpload(Transaction& txn, int64_t upload);
// As RefundUpload, but what is excused stays so.
void RefundUploadRecords(Transaction& txn, int64_t upload);

// Excuses `bytes` more, but no more than `most` for this upload in all.
void Excuse(Transaction& txn, std::string_view space, int64_t upload,
            int64_t bytes, int64_t most);
void EndExcuse(Transaction& txn, int64_t upload);

// Works out every account afresh, with nothing excused. Scans the catalog.
void Recount(Transaction& txn);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_TABLES_ACCOUNT_TABLE_H_
