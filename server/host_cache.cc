#include "tensorkeep/server/host_cache.h"

#include "tensorkeep/tensor/device.h"
#include "tensorkeep/tensor/error.h"
#include "tensorkeep/tensor/limits.h"

namespace tensorkeep {
namespace {

// What a chunk really occupies: its entry and, if it is large, the partial
// pages at its ends.
uint64_t CostOf(const Bytes& chunk) {
  return chunk.size() + (chunk.size() >= kPageAlignedBytes ? 8 * kKiB : 384);
}

}  // namespace

absl::StatusOr<Bytes> HostCache::Read(std::string_view space,
                                      const ChunkRef& ref) {
  const Key key(space, ref.hash);
  {
    const absl::MutexLock lock(&mutex_);
    const auto pinned = pinned_.find(key);
    const Bytes* found =
        pinned != pinned_.end() ? &pinned->second.bytes : unpinned_.Find(key);
    ++(found != nullptr ? hits_ : misses_);
    if (found != nullptr) return *found;
  }
  TK_ASSIGN_OR_RETURN(Bytes bytes, store_.Read(space, ref));
  const absl::MutexLock lock(&mutex_);
  if (!pinned_.contains(key)) {
    unpinned_.Put(key, bytes, CostOf(bytes));
    unpinned_.Trim(budget_ - pinned_cost_);
  }
  return bytes;
}

v1::CacheStats HostCache::Stats() {
  v1::CacheStats stats;
  stats.set_device(HostDevice().name());
  stats.set_budget_size(budget_);
  const absl::MutexLock lock(&mutex_);
  stats.set_used_size(pinned_cost_ + unpinned_.cost());
  stats.set_pinned_size(pinned_cost_);
  stats.set_hit_count(hits_);
  stats.set_miss_count(misses_);
  return stats;
}

absl::Status HostCache::Pin::Add(std::string_view space, const ChunkRef& ref) {
  TK_ASSIGN_OR_RETURN(const Bytes bytes, cache_.Read(space, ref));
  Key key(space, ref.hash);
  const absl::MutexLock lock(&cache_.mutex_);
  if (!cache_.pinned_.contains(key)) {
    if (CostOf(bytes) > cache_.budget_ - cache_.pinned_cost_) {
      return Error(Reason::kDeviceFull,
                   "pins would exceed the host cache of {}; unpin something, "
                   "or raise --cache-size",
                   FormatBytes(cache_.budget_));
    }
    cache_.pinned_cost_ += CostOf(bytes);
    cache_.pinned_[key].bytes = bytes;
    cache_.unpinned_.Erase(key);
    cache_.unpinned_.Trim(cache_.budget_ - cache_.pinned_cost_);
  }
  ++cache_.pinned_[key].count;
  keys_.push_back(std::move(key));
  return absl::OkStatus();
}

HostCache::Pin::~Pin() {
  const absl::MutexLock lock(&cache_.mutex_);
  for (const Key& key : keys_) {
    const auto pinned = cache_.pinned_.find(key);
    if (--pinned->second.count > 0) continue;
    const Bytes& bytes = pinned->second.bytes;
    cache_.pinned_cost_ -= CostOf(bytes);
    cache_.unpinned_.Put(key, bytes, CostOf(bytes));
    cache_.pinned_.erase(pinned);
  }
}

}  // namespace tensorkeep
