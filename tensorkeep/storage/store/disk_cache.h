// Copies of remote chunks, on a local disk.

#ifndef TENSORKEEP_STORAGE_STORE_DISK_CACHE_H_
#define TENSORKEEP_STORAGE_STORE_DISK_CACHE_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <utility>

#include <memory>
#include <span>
#include <string_view>
#include <vector>
#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "tensorkeep/base/executor.h"
#include "tensorkeep/base/file.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/storage/model/stored_chunk.h"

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

  // Takes a chunk that is plain or compressed. Never waits: if the disk is
  // slower than the network, fewer chunks are cached.
  void Put(const ChunkKey& key, Bytes stored);

  // Waits until the backlog is written.
  void Flush();

  // Only a sound copy of `ref`.
  std::optional<StoredChunk> Get(const ChunkKey& key, const ChunkRef& ref);

  bool Contains(const ChunkKey& key);

  // Stands for a namespace in the index, whose entries have one size.
  using SpaceTag = uint64_t;
  static SpaceTag TagOf(std::string_view space);
  using Name = std::pair<SpaceTag, Digest>;

  // The chunks that it has, in order of their names.
  std::vector<Name> List();

  // Erases those from the disk, and with them all that is left of chunks that
  // were evicted, or that a crash kept out of the index. Durable on return.
  absl::Status Erase(std::span<const Name> names);

  uint64_t capacity() const { return capacity_; }

 private:
  // An offset in the file, below a count of the times that the ring has come
  // round. It is never reused.
  using Position = uint64_t;

  struct Slot {
    Position position = 0;
    uint64_t size = 0;  // Of the chunk, which may not fill its last page.
  };
  struct IndexEntry;

  DiskCache(File file, File index, uint64_t capacity, uint64_t max_backlog);

  void LoadIndex();
  void Store(const Name& name, std::string_view bytes);
  absl::Status WriteAt(uint64_t offset, std::string_view bytes) const;
  std::optional<Slot> Find(const Name& name);
  std::optional<Bytes> Read(const Slot& slot) const;
  Position Reserve(const Name& name, uint64_t size);
  void Occupy(const Name& name, const Slot& slot)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Forget(const Name& name, Position position)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status PunchAround(std::vector<IndexEntry> kept) const;

  const File file_;
  const File index_;
  const absl::StatusOr<File> direct_;  // The same, past the page cache.
  const uint64_t capacity_;
  const uint64_t max_chunks_;
  const uint64_t max_backlog_;

  absl::Mutex writing_;  // Writers share it, and Erase takes it alone.
  absl::Mutex mutex_ ABSL_ACQUIRED_AFTER(writing_);
  Position end_ ABSL_GUARDED_BY(mutex_) = 0;
  // Of the index, which is a ring too.
  uint64_t next_entry_ ABSL_GUARDED_BY(mutex_) = 0;
  std::deque<std::pair<Position, Name>> order_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<Name, Slot> written_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<Name, Bytes> backlog_ ABSL_GUARDED_BY(mutex_);
  uint64_t backlog_size_ ABSL_GUARDED_BY(mutex_) = 0;

  Executor writers_;  // Last, so that it ends first.
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_STORE_DISK_CACHE_H_
