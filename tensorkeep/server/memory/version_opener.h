// Opens a ref for reading, through the caches. Every read starts here.

#ifndef TENSORKEEP_SERVER_MEMORY_VERSION_OPENER_H_
#define TENSORKEEP_SERVER_MEMORY_VERSION_OPENER_H_

#include <array>
#include <atomic>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "tensorkeep/base/executor.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/server/core/object_cache.h"
#include "tensorkeep/server/memory/caches.h"
#include "tensorkeep/storage/versions/blob_directory.h"
#include "tensorkeep/storage/versions/recent_refs.h"
#include "tensorkeep/storage/versions/version_reader.h"
#include "tensorkeep/v1/read.pb.h"

namespace tensorkeep {

struct OpenedVersion {
  const ManifestIndex& indexed() const { return reader->indexed(); }

  v1::Version version;
  std::unique_ptr<VersionReader> reader;
  const SetEntry* set = nullptr;  // Open leaves it null.
};

// A ref is resolved in the catalog every time, or else by RecentRefs, so that
// no cache can serve a deleted version or a moved tag. Thread-safe. It must
// outlive its readers.
class VersionOpener {
 public:
  VersionOpener(Store& store, Caches& caches)
      : store_(store), caches_(caches), chunks_(store), refs_(store) {}
  ~VersionOpener() { stopping_ = true; }

  // Fails as ResolveVersion and ManifestIndex::Load do.
  absl::StatusOr<OpenedVersion> Open(std::string_view ref);

  // Also finds a set (the primary if `set` is empty), or gives kSetNotFound.
  absl::StatusOr<OpenedVersion> OpenSet(std::string_view ref,
                                        const std::string& set);

  // As OpenSet, for a read of nothing but the blobs that `selectors` name (or
  // of all, if there are none). The result may have an excerpt in place of a
  // large manifest.
  absl::StatusOr<OpenedVersion> OpenBlobs(
      std::string_view ref, const std::string& set,
      const google::protobuf::RepeatedPtrField<v1::BlobSelector>& selectors);

  // As OpenSet, but neither it nor its reader blocks: they fail with
  // NotInMemory() if the host's memory lacks what they need.
  absl::StatusOr<OpenedVersion> OpenInMemory(const std::string& ref,
                                             const std::string& set);

  // Starts to fetch the chunks of these versions that no memory has, so that
  // many small ones take one lookup and few reads.
  void Expect(std::span<const ManifestIndex* const> versions);

  // If the version is large, saves its BlobDirectory in the background.
  // Otherwise the first read that misses one does so.
  void SaveDirectorySoon(const v1::Version& version);

  // Resolves `ref` into `version` and returns its manifest, without a reader.
  absl::StatusOr<std::shared_ptr<const ManifestIndex>> IndexOf(
      std::string_view ref, v1::Version& version);

  // The store's chunks, bypassing the caches.
  ChunkSource& stored_chunks() { return chunks_; }

 private:
  // The digest too, since a damaged row may have another version's id; and the
  // model, since what is cached names it, and it may be renamed.
  using Key = std::tuple<int64_t, Digest, std::string>;

  static Key KeyOf(const VersionRow& row) {
    return {row.id, row.digest, row.model};
  }

  OpenedVersion Assemble(const VersionRow& row,
                         std::shared_ptr<const ManifestIndex> indexed);
  absl::StatusOr<std::shared_ptr<const ManifestIndex>> WholeIndex(
      const VersionRow& row);
  // As BlobDirectory::Excerpt.
  absl::StatusOr<std::shared_ptr<const ManifestIndex>> Excerpt(
      const VersionRow& row, const std::string& set,
      std::span<const std::string_view> names);
  absl::Status SaveDirectory(const std::string& ref);

  Store& store_;
  Caches& caches_;
  ChunkReader chunks_;
  RecentRefs refs_;

  // Locked while a manifest loads, so that parallel streams load it once.
  std::array<absl::Mutex, 61> loading_;

  ObjectCache<Key, ManifestIndex> indexes_{88 * kMiB};
  ObjectCache<Key, BlobDirectory> directories_{8 * kMiB};

  std::atomic<bool> stopping_ = false;
  absl::Mutex unsaved_mutex_;
  // The refs whose directories wait for `saver_`.
  std::set<std::string> unsaved_ ABSL_GUARDED_BY(unsaved_mutex_);
  Executor saver_{1};
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_MEMORY_VERSION_OPENER_H_
