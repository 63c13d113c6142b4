// The table `file_hashes`. A file is known in it by a key that stands for its
// bytes, so equal files of a namespace are hashed once. The rows are derived
// from a version and go with it, and any may be missing.

#ifndef TENSORKEEP_STORAGE_CATALOG_TABLES_FILE_HASH_TABLE_H_
#define TENSORKEEP_STORAGE_CATALOG_TABLES_FILE_HASH_TABLE_H_

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tensorkeep/base/file_hashes.h"
#include "tensorkeep/storage/catalog/tables/version_table.h"

namespace tensorkeep {

struct FileHashRow {
  Digest key;
  FileHashes hashes;
};

// One result for each of `keys`, from any version of the namespace.
std::vector<std::optional<FileHashes>> FindFileHashes(
    Transaction& txn, std::string_view space, std::span<const Digest> keys);

// Does nothing if the version has been collected.
void SaveFileHashes(Transaction& txn, const VersionRow& version,
                    std::span<const FileHashRow> rows);

struct FileOfVersion {
  static FileOfVersion From(const Row& row) {
    return {row.Text(0), row.Uint(1), row.Hash(2)};
  }

  std::string model;
  uint64_t number = 0;
  Digest key;
};

// A file with this hash, in a live version of the namespace.
std::optional<FileOfVersion> FindFileBySha256(Transaction& txn,
                                              std::string_view space,
                                              const Digest& sha256);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_TABLES_FILE_HASH_TABLE_H_
