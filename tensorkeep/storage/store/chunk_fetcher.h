// Reads chunks ahead of their readers, and decodes them, on threads of its own.
// It merges neighbours into one request, and fetches a chunk once however many
// readers want it.

#ifndef TENSORKEEP_STORAGE_STORE_CHUNK_FETCHER_H_
#define TENSORKEEP_STORAGE_STORE_CHUNK_FETCHER_H_

#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "tensorkeep/base/backoff.h"
#include "tensorkeep/base/executor.h"
#include "tensorkeep/base/lru.h"
#include "tensorkeep/storage/catalog/catalog.h"
#include "tensorkeep/storage/catalog/tables/chunk_table.h"
#include "tensorkeep/storage/model/engine_counters.h"
#include "tensorkeep/storage/model/stored_chunk.h"
#include "tensorkeep/storage/packs/pack_store.h"
#include "tensorkeep/storage/store/disk_cache.h"

namespace tensorkeep {

// Thread-safe. What it has fetched from remote packs stays a short while in
// memory, and longer in the cache on disk. What it has from local ones goes to
// the first reader.
class ChunkFetcher {
 public:
  // The references outlive it. `disk` is null for local packs.
  ChunkFetcher(Catalog& catalog, PackStore& packs, EngineCounters& counters,
               std::unique_ptr<DiskCache> disk);
  ~ChunkFetcher() { stopping_ = true; }

  // Returns a sound chunk in that form. kDamagedData only means that the caller
  // should read the chunk the slow way, since it may just have moved or gone.
  absl::StatusOr<StoredChunk> Get(std::string_view space, const ChunkRef& ref,
                                  ChunkForm form);

  // Starts to fetch those that are not at hand, in order, while there is room.
  void Expect(std::string_view space, std::span<const ChunkRef> refs,
              ChunkForm form);

  // Null for local packs.
  DiskCache* disk_cache() const { return disk_.get(); }
  bool is_remote() const { return disk_ != nullptr; }
  // How far ahead of one reader it pays to fetch.
  uint64_t reach() const { return limits_.reach; }
  uint64_t cache_bytes() const { return is_remote() ? disk_->capacity() : 0; }

 private:
  struct Limits {
    uint64_t reach;
    uint64_t request_bytes;
    size_t requests;
    uint64_t flying_bytes;
    uint64_t landed_bytes;
  };
  static Limits LimitsFor(bool remote);

  struct Landed {
    StoredChunk chunk;
    ChunkRef ref;
    Stopwatch age;
  };

  // Work on a chunk, whose readers wait for `landed`. A delta arrives as it is
  // stored, and any other chunk as `wanted`. A second flight may then decode
  // the delta, unless its reader has taken it first.
  struct Flight {
    ChunkKey key;
    ChunkRef ref;
    ChunkForm wanted = ChunkForm::kPlain;
    StoredChunk stored;                   // Without its bytes.
    uint64_t cost = 0;                    // Its part of `flying_cost_`.
    bool decode_ahead = false;            // Under `mutex_`.
    std::optional<StoredChunk> decoding;  // The delta, in a second flight.
    absl::Notification landed;
    absl::StatusOr<StoredChunk> result;
  };
  using Flights = std::vector<std::shared_ptr<Flight>>;

  // Neighbours in one pack.
  struct Request {
    std::string pack;
    std::vector<PackRange> ranges;
    Flights flights;
  };

  std::shared_ptr<Flight> Launch(const ChunkKey& key, const ChunkRef& ref,
                                 ChunkForm form)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  bool MakeRoom(const ChunkRef& ref) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // Whether it is at hand or on its way.
  bool IsNear(const ChunkKey& key) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // Null if the chunk is near, or if there is no room.
  std::shared_ptr<Flight> LaunchIfAbsent(const ChunkKey& key,
                                         const ChunkRef& ref, ChunkForm form)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // Another reader may have asked for it first, in another form. A base is not
  // awaited while it is decoded, so no two decodings can wait for each other.
  enum class Use : uint8_t { kItself, kBase };
  absl::StatusOr<StoredChunk> Await(const ChunkKey& key, const ChunkRef& ref,
                                    ChunkForm form, Use use);
  void DecodeAhead(const ChunkKey& key);
  absl::StatusOr<Bytes> ApplyDelta(const ChunkKey& key, const ChunkRef& ref,
                                   const StoredChunk& delta);

  void NoteTaken(const ChunkKey& key, const ChunkRef& ref)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // The flights are of one namespace.
  std::vector<Location> Locate(const Flights& flights);
  // Starts on the bases that those deltas need, while there is room. A delta
  // that lacks one is left for its reader to decode.
  Flights LaunchBases(const Flights& flights, std::span<const Location> places);
  void ChargeAsDelta(Flight& flight, uint64_t stored_size)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Adds the bases of deltas, and completes the fetches that need no request.
  std::vector<Request> Plan(Flights flights);
  void Fetch(const Request& request);
  void Land(Flight& flight, absl::StatusOr<Bytes> bytes);
  void Complete(Flight& flight, absl::StatusOr<StoredChunk> result,
                uint64_t cost);

  Catalog& catalog_;
  PackStore& packs_;
  EngineCounters& counters_;
  const std::unique_ptr<DiskCache> disk_;
  const Limits limits_;
  std::atomic<bool> stopping_ = false;

  absl::Mutex mutex_;
  absl::flat_hash_map<ChunkKey, std::shared_ptr<Flight>> flights_
      ABSL_GUARDED_BY(mutex_);
  uint64_t flying_cost_ ABSL_GUARDED_BY(mutex_) = 0;
  Lru<ChunkKey, Landed> recent_ ABSL_GUARDED_BY(mutex_);
  // The streams of one read each look past their own part. This keeps them from
  // fetching again, from local packs, what another has had.
  Lru<ChunkKey, std::monostate> taken_ ABSL_GUARDED_BY(mutex_);

  // Last, so that they end first; and each before those that it feeds.
  Executor decoders_;
  Executor requests_;
  Executor planners_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_STORE_CHUNK_FETCHER_H_
