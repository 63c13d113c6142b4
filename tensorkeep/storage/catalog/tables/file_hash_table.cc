#include "tensorkeep/storage/catalog/tables/file_hash_table.h"

#include <tuple>
#include <utility>

namespace tensorkeep {

std::vector<std::optional<FileHashes>> FindFileHashes(
    Transaction& txn, std::string_view space, std::span<const Digest> keys) {
  const std::string first = std::string(space) + '/';
  const std::string end = PastNamespace(std::string(space));
  std::vector<std::optional<FileHashes>> found(keys.size());
  txn.RunForEach(
      "SELECT sha256, git_sha1 FROM file_hashes "
      "WHERE key = ?1 AND model >= ?2 AND model < ?3 ORDER BY model LIMIT 1",
      keys, [&](const Digest& key) { return std::tie(key, first, end); },
      {[&](size_t run, const Row& row) {
        found[run] = FileHashes{row.Hash(0), row.Text(1)};
      }});
  txn.Wait();
  return found;
}

void SaveFileHashes(Transaction& txn, const VersionRow& version,
                    std::span<const FileHashRow> rows) {
  if (!FindUnended(txn, version.model, version.number)) return;
  txn.RunForEach(
      "INSERT INTO file_hashes VALUES (?1, ?2, ?3, ?4, ?5) "
      "ON CONFLICT DO NOTHING",
      rows, [&](const FileHashRow& row) {
        return std::tie(version.model, version.number, row.key,
                        row.hashes.sha256, row.hashes.git_sha1);
      });
}

std::optional<FileOfVersion> FindFileBySha256(Transaction& txn,
                                              std::string_view space,
                                              const Digest& sha256) {
  return txn.One<FileOfVersion>(
      "SELECT model, number, key FROM file_hashes h "
      "WHERE sha256 = ?1 AND model >= ?2 AND model < ?3 AND (SELECT ends FROM "
      "versions WHERE model = h.model AND number = h.number AND deleted + 0 = "
      "0) "
      "> ?4 ORDER BY model DESC, number DESC LIMIT 1",
      {sha256, std::string(space) + '/', PastNamespace(std::string(space)),
       txn.now()});
}

}  // namespace tensorkeep
