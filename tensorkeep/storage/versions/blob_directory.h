// Finds a few blobs of a large version without loading its manifest.
//
// A directory is a hash table in the catalog, derived from a manifest that was
// verified. Bucket 0 is its head, with the number of other buckets, the
// version's metadata and the names of its sets. The others hold the entries of
// the blobs, by a hash of the set and the name. Each bucket ends in a checksum
// that also covers its number and its version's id and digest.
//
// A directory may be absent or damaged at any time. It then gives nothing, and
// the reader loads the manifest.

#ifndef TENSORKEEP_STORAGE_VERSIONS_BLOB_DIRECTORY_H_
#define TENSORKEEP_STORAGE_VERSIONS_BLOB_DIRECTORY_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

#include "tensorkeep/base/cancel_check.h"
#include "tensorkeep/storage/versions/manifest_index.h"

namespace tensorkeep {

// Immutable and thread-safe.
class BlobDirectory {
 public:
  // Whether a version's manifest is likely to be large enough to need one.
  static bool IsWorthHaving(uint64_t part_count, uint64_t size);

  // Writes or replaces the directory, in short transactions and the head last.
  // `whole` must not be an excerpt. kDiskFull if the disk is low,
  // kVersionNotFound, or an error of the catalog or of `cancel_check`.
  static absl::Status Save(Store& store, const ManifestIndex& whole,
                           const CancelCheck& cancel_check);

  // Reads the head. kDamagedData if it is absent or damaged.
  static absl::StatusOr<std::shared_ptr<const BlobDirectory>> Open(
      Store& store, const VersionRow& version);

  BlobDirectory(std::shared_ptr<const ManifestIndex> outline,
                uint64_t bucket_count)
      : outline_(std::move(outline)), bucket_count_(bucket_count) {}

  // The version's metadata and sets, with no blobs and no files.
  const ManifestIndex& outline() const { return *outline_; }

  // An excerpt with those of `names` that the set has. Null if it takes the
  // manifest to tell, or if they are so large that readers had better share
  // that. kSetNotFound; kDamagedData if a bucket is absent or damaged.
  absl::StatusOr<std::shared_ptr<const ManifestIndex>> Excerpt(
      Store& store, std::string_view set,
      std::span<const std::string_view> names) const;

 private:
  const std::shared_ptr<const ManifestIndex> outline_;
  const uint64_t bucket_count_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_VERSIONS_BLOB_DIRECTORY_H_
