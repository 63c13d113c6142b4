// What a server holds in memory: manifests, chunks, and pinned weight sets.

#ifndef TENSORKEEP_SERVER_RESIDENCY_H_
#define TENSORKEEP_SERVER_RESIDENCY_H_

#include <array>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "tensorkeep/server/host_cache.h"
#include "tensorkeep/storage/checkpoint.h"
#include "tensorkeep/storage/version_reader.h"

namespace tensorkeep {

// Thread-safe. A ref is resolved in the catalog every time, so that no cache
// can serve a version that has been deleted or a tag that has moved.
class Residency {
 public:
  struct Opened {
    v1::Version version;
    std::unique_ptr<VersionReader> reader;
  };

  Residency(Store& store, uint64_t cache_bytes)
      : store_(store), chunks_(store), cache_(chunks_, cache_bytes) {}

  absl::StatusOr<Opened> Open(std::string_view ref);

  // Whether `size` bytes could be placed on the device; the empty name passes.
  // Fails as FindDevice does, or with kDeviceFull.
  absl::Status CheckPlacement(const std::string& device, uint64_t size) const;

  // Loads the primary set of a version, which may be evicted later.
  absl::Status Place(const std::string& ref, const std::string& device,
                     const Checkpoint& checkpoint);

  absl::StatusOr<v1::PinResponse> Pin(const v1::PinRequest& request,
                                      const Checkpoint& checkpoint);

  // Lets go of the pins that the catalog no longer has.
  absl::Status DropEndedPins();

  // Loads the pins that it has and this server lacks. Tries them all, and
  // returns the first failure.
  absl::Status LoadPins(const Checkpoint& checkpoint);

  v1::CacheStats Stats() { return cache_.Stats(); }

 private:
  using PinKey = std::pair<std::string, std::string>;  // Ref and set.

  absl::StatusOr<std::shared_ptr<const Snapshot>> SnapshotOf(
      const VersionRow& version);

  // Fills in the ref, set and size of `info`.
  absl::StatusOr<std::unique_ptr<HostCache::Pin>> Load(
      v1::PinInfo& info, const Checkpoint& checkpoint);
  void Keep(const v1::PinInfo& info, std::unique_ptr<HostCache::Pin> pin);

  Store& store_;
  ChunkReader chunks_;
  HostCache cache_;

  // Held while a manifest loads, so that parallel streams load it once.
  std::array<absl::Mutex, 61> loading_;
  absl::Mutex snapshots_mutex_;
  Lru<int64_t, std::shared_ptr<const Snapshot>> snapshots_
      ABSL_GUARDED_BY(snapshots_mutex_);

  absl::Mutex pins_mutex_;
  std::map<PinKey, std::unique_ptr<HostCache::Pin>> pins_
      ABSL_GUARDED_BY(pins_mutex_);
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_RESIDENCY_H_
