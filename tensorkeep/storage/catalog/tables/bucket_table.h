// The table `blob_buckets`, which holds what BlobDirectory derives from large
// manifests. Any of its rows may be missing.

#ifndef TENSORKEEP_STORAGE_CATALOG_TABLES_BUCKET_TABLE_H_
#define TENSORKEEP_STORAGE_CATALOG_TABLES_BUCKET_TABLE_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tensorkeep/storage/catalog/transaction.h"

namespace tensorkeep {

struct BucketRow {
  uint64_t number = 0;
  std::string bytes;
};

// One result for each of `numbers`. `version` is a version's id.
std::vector<std::optional<std::string>> ReadBuckets(
    Transaction& txn, int64_t version, std::span<const uint64_t> numbers);

// Replaces the rows that have the same numbers.
void SaveBuckets(Transaction& txn, int64_t version,
                 std::span<const BucketRow> rows);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_TABLES_BUCKET_TABLE_H_
