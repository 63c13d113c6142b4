// Adding a version to the catalog: the last step of a put or a commit.

#ifndef TENSORKEEP_STORAGE_VERSIONS_NEW_VERSION_H_
#define TENSORKEEP_STORAGE_VERSIONS_NEW_VERSION_H_

#include <optional>
#include <string>

#include <vector>
#include "absl/container/flat_hash_map.h"
#include "tensorkeep/storage/catalog/tables/version_table.h"
#include "tensorkeep/storage/model/annotations.h"
#include "tensorkeep/storage/model/caller.h"
#include "tensorkeep/storage/model/manifest.h"
#include "tensorkeep/storage/store/store.h"
#include "tensorkeep/storage/versions/pruner.h"
#include "tensorkeep/v1/upload.pb.h"

namespace tensorkeep {

// Where a new version goes and how, once checked.
struct WriteTarget {
  Ref ref;  // A model, perhaps with a tag.
  Metadata metadata;
  absl::Duration ttl = absl::InfiniteDuration();
  uint32_t keep_last = 0;
  std::optional<Ref> base;  // In the same namespace.
  std::string message;
  std::vector<std::string> parents;  // As in v1::WriteOptions, and its base.

  // Checks the tag, if there is one, against its protection. `source` is as for
  // CheckMoveToNew. Also kVersionExpires if a write with a time to live would
  // take its tag from a version that lasts: the tag would then vanish, while
  // others rely on it.
  absl::Status CheckTag(Transaction& txn, const Author& author,
                        const VersionRow* source = nullptr) const;

  static absl::StatusOr<WriteTarget> Parse(const std::string& ref,
                                           const v1::WriteOptions& options);
};

// What a version that is copied brings from its first server.
struct Provenance {
  uint64_t number = 0;  // Kept unless the model has had one as high.
  Micros created = 0;
  Micros expires = kNever;
  std::string author;
  std::string message;
};

// A version that is ready to be inserted, so that the transaction is short.
struct NewVersion {
  // kLimitExceeded if the manifest is too large.
  static absl::StatusOr<NewVersion> Prepare(const WriteTarget& target,
                                            const Manifest& manifest,
                                            const Author& author);

  // About what it adds to the catalog.
  uint64_t catalog_bytes() const;

  VersionRow row;
  std::string tag;
  absl::Duration ttl;
  uint32_t keep_last = 0;
  std::optional<Ref> base;
  std::string manifest;
  std::vector<Digest> labels;  // Of its metadata.
  Annotations annotations;
  std::optional<Provenance> provenance;
};

// Adds versions to one namespace, in order. Those with no tag, base or
// keep_last go in together. It must not outlive its arguments.
class VersionInserter {
 public:
  // `models` are those that may get a version.
  VersionInserter(Transaction& txn, Store& store,
                  std::vector<std::string> models);

  // Numbers the version, moves its tag and applies keep_last; and adds that to
  // the answer to a put or a commit. `id` must hold all its chunks. `version`
  // must live until the next Flush.
  template <typename Response>
  void Add(const NewVersion& version, int64_t id, Response& response) {
    *response.mutable_version() = Insert(version, id).ToProto();
    if (version.keep_last == 0) return;
    Flush();
    const KeptLast kept =
        KeepLast(txn_, store_, version.row.model, version.keep_last, id);
    response.mutable_deleted_versions()->Add(kept.deleted.begin(),
                                             kept.deleted.end());
    if (kept.notice) response.add_notices(*kept.notice);
  }

  // Inserts and charges what was added. Call it last, and before any query that
  // should see those versions.
  void Flush();

 private:
  VersionRow Insert(const NewVersion& version, int64_t id);
  uint64_t& LastNumber(const std::string& model);

  Transaction& txn_;
  Store& store_;
  const std::vector<std::string> models_;
  const Pending<std::vector<std::optional<int64_t>>> stored_numbers_;
  absl::flat_hash_map<std::string, uint64_t> last_numbers_;
  std::vector<VersionWithManifest> waiting_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_VERSIONS_NEW_VERSION_H_
