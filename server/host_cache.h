// Verified chunks in host memory, within a budget.

#ifndef TENSORKEEP_SERVER_HOST_CACHE_H_
#define TENSORKEEP_SERVER_HOST_CACHE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "tensorkeep/server/lru.h"
#include "tensorkeep/storage/chunk_reader.h"
#include "tensorkeep/v1/manage.pb.h"

namespace tensorkeep {

// Chunks are what is cached, so versions that share them share their memory,
// and a slice loads only what it touches. Thread-safe.
class HostCache final : public ChunkSource {
  using Key = std::pair<std::string, Digest>;

 public:
  // Keeps chunks from eviction while it lives. Not thread-safe.
  class Pin {
   public:
    explicit Pin(HostCache& cache) : cache_(cache) {}
    Pin(const Pin&) = delete;
    Pin& operator=(const Pin&) = delete;
    ~Pin();

    // Loads the chunk. kDeviceFull if pins would then exceed the budget.
    absl::Status Add(std::string_view space, const ChunkRef& ref);

   private:
    HostCache& cache_;
    std::vector<Key> keys_;
  };

  HostCache(ChunkSource& store, uint64_t budget_bytes)
      : store_(store), budget_(budget_bytes) {}

  absl::StatusOr<Bytes> Read(std::string_view space,
                             const ChunkRef& ref) override;

  uint64_t budget() const { return budget_; }
  v1::CacheStats Stats();

 private:
  struct Pinned {
    Bytes bytes;
    int count = 0;
  };

  ChunkSource& store_;
  const uint64_t budget_;
  absl::Mutex mutex_;
  Lru<Key, Bytes> unpinned_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<Key, Pinned> pinned_ ABSL_GUARDED_BY(mutex_);
  uint64_t pinned_cost_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t hits_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t misses_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_HOST_CACHE_H_
