// What a server keeps in one device's memory, within a budget.

#ifndef TENSORKEEP_SERVER_MEMORY_DEVICE_CACHE_H_
#define TENSORKEEP_SERVER_MEMORY_DEVICE_CACHE_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "tensorkeep/base/cancel_check.h"
#include "tensorkeep/base/lru.h"
#include "tensorkeep/server/memory/image.h"
#include "tensorkeep/v1/memory.pb.h"

namespace tensorkeep {

// How many file descriptors each of these may use: one device's images, the
// leases, the trays, and the connections that have shown no ticket yet. Even
// with eight GPUs, that leaves a good part for connections and packs.
size_t DescriptorShare();

// Caches images and, on the host, single chunks that reads bring in. Whatever
// has no CachePin is evicted, least recently used first. Thread-safe. It must
// outlive its CachePins.
class DeviceCache {
  struct Entry;

 public:
  enum class Use : uint8_t { kCache, kUserPin, kLease };

  // Keeps an image from being evicted, for a load, a user's pin or a lease.
  // Once a user's last pin ends, the image is evicted with its last CachePin.
  class CachePin {
   public:
    CachePin(DeviceCache& cache, Entry& entry, Use use)
        : cache_(&cache), entry_(&entry), use_(use) {}
    CachePin(CachePin&& other) noexcept
        : cache_(std::exchange(other.cache_, nullptr)),
          entry_(other.entry_),
          use_(other.use_) {}
    CachePin& operator=(CachePin&&) = delete;
    ~CachePin() {
      if (cache_ != nullptr) cache_->Release(*entry_, use_);
    }

    const Image& image() const { return *entry_->image; }

   private:
    DeviceCache* cache_;
    Entry* entry_;
    Use use_;
  };

  using Loader = absl::FunctionRef<absl::StatusOr<std::unique_ptr<Image>>()>;

  DeviceCache(Device& device, uint64_t budget_bytes)
      : device_(device), budget_(budget_bytes) {}

  Device& device() const { return device_; }
  uint64_t budget() const { return budget_; }

  // kDeviceFull unless `bytes` fit beside the images of users' pins and leases.
  absl::Status CheckRoom(uint64_t bytes);

  // Finds the image, or makes room and calls `load`; simultaneous callers share
  // one load. Fails as CheckRoom, `load` or the cancel check does, or with
  // kOverloaded if stalled reads keep evicted memory from being freed.
  absl::StatusOr<CachePin> Acquire(const ImagePlan& plan, Use use, Loader load,
                                   const CancelCheck& cancel_check);

  // Marks the images as recently used. They may be retired at any time.
  std::vector<std::shared_ptr<const Image>> ImagesOf(int64_t version);

  // The ids and refs of the versions that have images.
  std::map<int64_t, std::string> Versions();

  // Evicts the version's images, now or when their last CachePin ends.
  void Evict(int64_t version);

  // Retires an image that can no longer be trusted, even if it is in use.
  void Condemn(int64_t version, const Image& image);

  std::optional<Bytes> FindChunk(std::string_view space, const Digest& hash);
  bool HasChunk(std::string_view space, const Digest& hash);  // Counts no hit.
  void AddChunk(std::string_view space, const Digest& hash, const Bytes& bytes);

  // Notes that a chunk was missed, and says whether to add it: only if it was
  // missed before, so lately that it would still be here had all been added. So
  // one scan costs no memory, and no number of scans of more than the budget
  // evicts anything.
  bool OfferChunk(std::string_view space, const ChunkRef& ref);
  bool WouldTake(std::string_view space,
                 const ChunkRef& ref);  // Notes nothing.

  // Counts a chunk that was served from an image.
  void CountHit() { ++hits_; }

  v1::CacheStats Stats();
  std::vector<v1::Resident> Residents();

 private:
  struct Entry {
    int64_t version = 0;
    Digest key;
    std::string ref;
    std::string set;
    uint64_t bytes = 0;
    std::shared_ptr<Image> image;  // Null while it loads.
    int cache_pins = 0;            // If 0, the entry is in `idle_`.
    int user_pins = 0;
    int leases = 0;
    bool unwanted = false;

    bool lasting() const { return image != nullptr && user_pins + leases > 0; }
  };

  // A chunk's namespace and hash, or no namespace and an image's key.
  using Key = std::pair<std::string, Digest>;

  // Freeing an image is slow, so it is kept here until the lock is released.
  using Dropped = std::vector<std::shared_ptr<Image>>;

  absl::StatusOr<Entry*> FindOrReserve(const ImagePlan& plan, Use use,
                                       const CancelCheck& cancel_check,
                                       bool& reserved);
  absl::StatusOr<std::unique_ptr<Image>> LoadReserved(
      uint64_t bytes, Loader load, const CancelCheck& cancel_check);
  bool FitsBesideLeaving(bool evict);
  bool EvictToFree(uint64_t bytes);
  void Release(Entry& entry, Use use);

  absl::Status CheckRoomLocked(uint64_t bytes)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AddCachePin(Entry& entry, Use use) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Trim(uint64_t room, Dropped& dropped)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Drop(Entry& entry, Dropped& dropped)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::vector<Entry*> EntriesOf(int64_t version)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Device& device_;
  const uint64_t budget_;
  const size_t max_images_ = DescriptorShare();
  std::atomic<uint64_t> hits_ = 0;
  std::atomic<uint64_t> misses_ = 0;

  absl::Mutex mutex_;
  absl::CondVar load_ended_;
  std::multimap<int64_t, Entry> entries_
      ABSL_GUARDED_BY(mutex_);  // By version.
  Lru<Key, std::variant<Bytes, Entry*>> idle_ ABSL_GUARDED_BY(mutex_);
  Lru<Key, std::monostate> offered_ ABSL_GUARDED_BY(mutex_);
  uint64_t unevictable_bytes_ ABSL_GUARDED_BY(mutex_) = 0;

  // The size of evicted images that reads in flight still point into. Shared,
  // since a front end may free the last of those after the cache has gone.
  const std::shared_ptr<std::atomic<uint64_t>> leaving_bytes_ =
      std::make_shared<std::atomic<uint64_t>>();
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_MEMORY_DEVICE_CACHE_H_
