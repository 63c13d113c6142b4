// A version's manifest, loaded and indexed.

#ifndef TENSORKEEP_STORAGE_VERSIONS_MANIFEST_INDEX_H_
#define TENSORKEEP_STORAGE_VERSIONS_MANIFEST_INDEX_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/call_once.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "tensorkeep/storage/catalog/tables/version_table.h"
#include "tensorkeep/storage/model/manifest.h"
#include "tensorkeep/storage/store/store.h"

namespace tensorkeep {

// Immutable and thread-safe. What its methods return lives as long as it does.
class ManifestIndex {
 public:
  // kDamagedData, which marks the version; kVersionNotFound if it has been
  // collected.
  static absl::StatusOr<std::shared_ptr<const ManifestIndex>> Load(
      Store& store, const VersionRow& version);

  // As Load, but also unmarks a version that is sound.
  static absl::StatusOr<std::shared_ptr<const ManifestIndex>> Verify(
      Store& store, const VersionRow& version);

  struct ExcerptBlob {
    BlobEntry entry;
    bool quantized = false;
  };

  // Stands in for a whole manifest in a read of only these blobs. Its
  // manifest() has one set with just them, and nothing else. `outline` has the
  // version's metadata and sets.
  static std::shared_ptr<const ManifestIndex> Excerpt(
      std::shared_ptr<const ManifestIndex> outline, std::string set,
      std::vector<ExcerptBlob> blobs);

  ManifestIndex(VersionRow version, Manifest manifest, size_t encoded_bytes);
  ManifestIndex(const ManifestIndex&) = delete;
  ManifestIndex& operator=(const ManifestIndex&) = delete;

  const VersionRow& version() const { return version_; }
  std::string_view space() const { return NamespaceOf(version_.model); }
  const Manifest& manifest() const { return manifest_; }
  const Metadata& metadata() const { return outline().metadata; }

  size_t encoded_bytes() const { return encoded_bytes_; }

  // Roughly.
  size_t memory_bytes() const { return memory_bytes_; }

  // By name or folder. The empty name is the primary set or, for a version of
  // plain files, a set with no blobs. kSetNotFound.
  absl::StatusOr<const SetEntry*> FindSet(std::string_view name) const;

  // kBlobNotFound. `set` is one that FindSet gave.
  absl::StatusOr<const BlobEntry*> FindBlob(const SetEntry& set,
                                            std::string_view name) const;

  // The blob that has the name, kind and dtype of one in another version's
  // `set`: in the set of that name, or else in the primary one. Null if none.
  const BlobEntry* FindLike(const SetEntry& set, const BlobSpec& spec) const;

  // Whether one of its blobs holds codes or scales, as FindQuantized judges.
  bool IsQuantized(const BlobEntry& blob) const;

  // Its chunks, in the order of Manifest::ForEachChunk.
  std::span<const ChunkRef* const> chunks() const;

 private:
  const Manifest& outline() const {
    return outline_ != nullptr ? outline_->manifest_ : manifest_;
  }

  VersionRow version_;
  std::shared_ptr<const ManifestIndex> outline_;  // Only an excerpt has one.
  Manifest manifest_;
  SetEntry no_set_;
  size_t encoded_bytes_;
  size_t memory_bytes_;
  absl::flat_hash_map<std::pair<const SetEntry*, std::string_view>, uint32_t>
      blobs_;
  // Only a cast needs them, but one load asks in many calls.
  mutable absl::once_flag quantized_once_;
  mutable absl::flat_hash_set<const BlobSpec*> quantized_;
  // Likewise for a copy.
  mutable absl::once_flag chunks_once_;
  mutable std::vector<const ChunkRef*> chunks_;
};

// Whether the version still holds its chunks, so that a missing one is damage.
absl::StatusOr<bool> IsRetained(Store& store, const VersionRow& version);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_VERSIONS_MANIFEST_INDEX_H_
