// Copies of remote chunks, on a local disk.

#ifndef TENSORKEEP_STORAGE_STORE_DISK_CACHE_H_
#define TENSORKEEP_STORAGE_STORE_DISK_CACHE_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <utility>

#include <memory>
#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "tensorkeep/base/executor.h"
#include "tensorkeep/base/file.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/storage/model/manifest.h"

namespace tensorkeep {

// A namespace, and a chunk's hash.
using ChunkKey = std::pair<std::string, Digest>;

// One file, used as a ring: each new chunk overwrites the oldest. A second says
// where the chunks lie, for the next server. Neither is synced, and any failure
// of the disk is only a miss. Thread-safe.
class DiskCache {
 public:
  // Takes over what an earlier one left in `folder`, as far as it fits
  // `capacity`. Up to `max_backlog` bytes wait in memory to be written.
  static absl::StatusOr<std::unique_ptr<DiskCache>> Open(
      const std::string& folder, uint64_t capacity,
      uint64_t max_backlog = 128 * kMiB);

  // The room that an earlier one takes in `folder`.
  static uint64_t SizeIn(const std::string& folder);

  // Never waits: if the disk is slower than the network, fewer chunks are
  // cached.
  void Put(const ChunkKey& key, Bytes bytes);

  // Waits until the backlog is written.
  void Flush();

  // Only bytes that match the checksum of `ref`.
  std::optional<Bytes> Get(const ChunkKey& key, const ChunkRef& ref);

  bool Contains(const ChunkKey& key);

  uint64_t capacity() const { return capacity_; }

 private:
  // An offset in the file, below a count of the times that the ring has come
  // round. It is never reused.
  using Position = uint64_t;

  DiskCache(File file, File index, uint64_t capacity, uint64_t max_backlog);

  void LoadIndex();
  void Store(const Digest& name, std::string_view bytes);
  absl::Status WriteAt(uint64_t offset, std::string_view bytes) const;
  std::optional<Position> Find(const Digest& name);
  Position Reserve(const Digest& name, uint64_t size);
  void Occupy(const Digest& name, Position position, uint64_t size)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Forget(const Digest& name, Position position)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const File file_;
  const File index_;
  const absl::StatusOr<File> direct_;  // The same, past the page cache.
  const uint64_t capacity_;
  const uint64_t max_chunks_;
  const uint64_t max_backlog_;

  absl::Mutex mutex_;
  Position end_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t next_entry_ ABSL_GUARDED_BY(mutex_) =
      0;  // Of the index, which is a ring too.
  std::deque<std::pair<Position, Digest>> order_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<Digest, Position> written_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<Digest, Bytes> backlog_ ABSL_GUARDED_BY(mutex_);
  uint64_t backlog_size_ ABSL_GUARDED_BY(mutex_) = 0;

  Executor writers_;  // Last, so that it ends first.
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_STORE_DISK_CACHE_H_
