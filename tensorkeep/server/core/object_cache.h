// A cache of immutable objects that are costly to make, some of them huge.

#ifndef TENSORKEEP_SERVER_CORE_OBJECT_CACHE_H_
#define TENSORKEEP_SERVER_CORE_OBJECT_CACHE_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "tensorkeep/base/backoff.h"
#include "tensorkeep/base/lru.h"

namespace tensorkeep {

// Objects that cost up to half of the budget share it. A larger one would push
// out the rest and be pushed out by them, so those are kept apart: the two that
// were used last, and any other for as long as someone uses it. Two, because a
// patch or a diff reads two versions.
//
// Thread-safe. Find never frees an object, and so never takes long.
template <typename Key, typename T>
class ObjectCache {
 public:
  using Pointer = std::shared_ptr<const T>;

  explicit ObjectCache(uint64_t budget) : budget_(budget) {}

  // Null if it is absent.
  Pointer Find(const Key& key) {
    const absl::MutexLock lock(&mutex_);
    if (const Pointer* found = small_.Find(key)) return *found;
    const auto large = std::ranges::find(large_, key, &Large::key);
    if (large == large_.end()) return nullptr;
    large->unused = {};
    std::rotate(large_.begin(), large, large + 1);
    return large_.front().in_use.lock();
  }

  void Put(const Key& key, Pointer object, uint64_t cost) {
    std::vector<Pointer> dropped;  // Freed after the lock is released.
    const absl::MutexLock lock(&mutex_);
    if (cost > budget_ / 2) {
      large_.insert(large_.begin(), {key, object, std::move(object)});
    } else {
      small_.Put(key, std::move(object), cost);
    }
    for (; small_.cost() > budget_; small_.EraseOldest())
      dropped.push_back(small_.oldest());
    size_t kept = 0;
    for (Large& large : large_) {
      if (large.kept == nullptr) continue;
      if (++kept > kMaxLarge || large.unused.elapsed() > kLargeLifetime)
        dropped.push_back(std::move(large.kept));
    }
    std::erase_if(large_,
                  [](const Large& large) { return large.in_use.expired(); });
  }

 private:
  static constexpr size_t kMaxLarge = 2;
  // Unused for this long, a large object goes at the next Put.
  static constexpr absl::Duration kLargeLifetime = absl::Minutes(1);

  struct Large {
    Key key;
    std::weak_ptr<const T> in_use;
    Pointer kept;
    Stopwatch unused;
  };

  const uint64_t budget_;
  absl::Mutex mutex_;
  Lru<Key, Pointer> small_ ABSL_GUARDED_BY(mutex_);
  std::vector<Large> large_ ABSL_GUARDED_BY(mutex_);  // The last used first.
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_CORE_OBJECT_CACHE_H_
