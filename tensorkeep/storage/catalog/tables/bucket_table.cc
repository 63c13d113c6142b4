#include "tensorkeep/storage/catalog/tables/bucket_table.h"

#include <tuple>
#include <utility>

namespace tensorkeep {

std::vector<std::optional<std::string>> ReadBuckets(
    Transaction& txn, int64_t version, std::span<const uint64_t> numbers) {
  return std::move(*txn.AskForEach<std::string>(
      "SELECT bytes FROM blob_buckets WHERE version = ?1 AND bucket = ?2",
      numbers, [&](uint64_t number) { return std::tuple(version, number); }));
}

void SaveBuckets(Transaction& txn, int64_t version,
                 std::span<const BucketRow> rows) {
  txn.RunForEach(
      "INSERT INTO blob_buckets VALUES (?1, ?2, ?3) "
      "ON CONFLICT (version, bucket) DO UPDATE SET bytes = excluded.bytes",
      rows, [&](const BucketRow& row) {
        return std::tuple(version, row.number, Binary{row.bytes});
      });
}

}  // namespace tensorkeep
