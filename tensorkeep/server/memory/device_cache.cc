#include "tensorkeep/server/memory/device_cache.h"

#include <sys/resource.h>

#include <algorithm>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"

namespace tensorkeep {
namespace {

constexpr absl::Duration kWaitStep = absl::Milliseconds(20);
constexpr absl::Duration kUsualLeavingWait = absl::Milliseconds(200);
constexpr absl::Duration kMaxLeavingWait = absl::Seconds(20);

// This keeps the memory of offers under 1% of the budget.
constexpr uint64_t kMinOfferCost = 32 * kKiB;

// What a chunk really occupies: its entry and, if it is large, the partial
// pages at its ends.
uint64_t CostOf(size_t chunk_bytes) {
  return chunk_bytes + (chunk_bytes >= kPageAlignedBytes ? 8 * kKiB : 384);
}

}  // namespace

size_t DescriptorShare() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  return std::clamp<rlim_t>(files.rlim_cur / 16, 1, 4096);
}

absl::Status DeviceCache::CheckRoom(uint64_t bytes) {
  const absl::MutexLock lock(&mutex_);
  return CheckRoomLocked(bytes);
}

absl::StatusOr<DeviceCache::CachePin> DeviceCache::Acquire(
    const ImagePlan& plan, Use use, Loader load,
    const CancelCheck& cancel_check) {
  bool reserved = false;
  TK_ASSIGN_OR_RETURN(Entry * entry,
                      FindOrReserve(plan, use, cancel_check, reserved));
  CachePin pin(*this, *entry, use);
  if (!reserved) return pin;

  TK_ASSIGN_OR_RETURN(std::unique_ptr<Image> image,
                      LoadReserved(plan.bytes, load, cancel_check));
  misses_ += image->chunk_count();
  const auto free = [leaving = leaving_bytes_,
                     bytes = plan.bytes](Image* gone) {
    std::default_delete<Image>()(gone);
    *leaving -= bytes;
  };
  const absl::MutexLock lock(&mutex_);
  entry->image.reset(image.release(), free);
  load_ended_.SignalAll();
  return pin;
}

std::vector<std::shared_ptr<const Image>> DeviceCache::ImagesOf(
    int64_t version) {
  std::vector<std::shared_ptr<const Image>> images;
  const absl::MutexLock lock(&mutex_);
  for (const Entry* entry : EntriesOf(version)) {
    if (entry->image == nullptr) continue;
    idle_.Find({"", entry->key});
    images.push_back(entry->image);
  }
  return images;
}

std::map<int64_t, std::string> DeviceCache::Versions() {
  std::map<int64_t, std::string> versions;
  const absl::MutexLock lock(&mutex_);
  for (const auto& [version, entry] : entries_) versions[version] = entry.ref;
  return versions;
}

void DeviceCache::Evict(int64_t version) {
  Dropped dropped;
  const absl::MutexLock lock(&mutex_);
  for (Entry* entry : EntriesOf(version)) {
    entry->unwanted = true;
    if (entry->cache_pins == 0) Drop(*entry, dropped);
  }
}

void DeviceCache::Condemn(int64_t version, const Image& image) {
  Dropped dropped;
  const absl::MutexLock lock(&mutex_);
  for (Entry* entry : EntriesOf(version)) {
    if (entry->image.get() != &image) continue;
    entry->unwanted = true;
    entry->image->Retire();
    if (entry->cache_pins == 0) Drop(*entry, dropped);
  }
}

std::optional<Bytes> DeviceCache::FindChunk(std::string_view space,
                                            const Digest& hash) {
  const Key key(space, hash);
  const absl::MutexLock lock(&mutex_);
  const auto* found = idle_.Find(key);
  if (found == nullptr) return std::nullopt;
  ++hits_;
  return std::get<Bytes>(*found);
}

bool DeviceCache::HasChunk(std::string_view space, const Digest& hash) {
  const Key key(space, hash);
  const absl::MutexLock lock(&mutex_);
  return idle_.Find(key) != nullptr;
}

void DeviceCache::AddChunk(std::string_view space, const Digest& hash,
                           const Bytes& bytes) {
  ++misses_;
  Dropped dropped;
  const absl::MutexLock lock(&mutex_);
  // While evicted images are still being freed, skip the chunk. Evicting for it
  // could empty the cache to make room that is about to be free anyway.
  const uint64_t leaving = *leaving_bytes_;
  if (leaving > 0 &&
      unevictable_bytes_ + idle_.cost() + leaving + CostOf(bytes.size()) >
          budget_)
    return;
  idle_.Put(Key(space, hash), bytes, CostOf(bytes.size()));
  Trim(budget_ - unevictable_bytes_, dropped);
}

bool DeviceCache::OfferChunk(std::string_view space, const ChunkRef& ref) {
  const Key key(space, ref.hash);
  const absl::MutexLock lock(&mutex_);
  if (offered_.Contains(key)) return true;
  ++misses_;
  offered_.Put(key, {}, std::max(CostOf(ref.size), kMinOfferCost));
  offered_.Trim(budget_ - unevictable_bytes_);
  return false;
}

bool DeviceCache::WouldTake(std::string_view space, const ChunkRef& ref) {
  const Key key(space, ref.hash);
  const absl::MutexLock lock(&mutex_);
  return offered_.Contains(key);
}

v1::CacheStats DeviceCache::Stats() {
  v1::CacheStats stats;
  stats.set_device(device_.name());
  stats.set_budget_size(budget_);
  stats.set_hit_count(hits_);
  stats.set_miss_count(misses_);
  const absl::MutexLock lock(&mutex_);
  stats.set_used_size(unevictable_bytes_ + idle_.cost() + *leaving_bytes_);
  for (const auto& [version, entry] : entries_) {
    if (!entry.lasting()) continue;
    if (entry.user_pins > 0)
      stats.set_pinned_size(stats.pinned_size() + entry.bytes);
    if (entry.leases > 0)
      stats.set_attached_size(stats.attached_size() + entry.bytes);
    stats.set_lease_count(stats.lease_count() + entry.leases);
  }
  return stats;
}

std::vector<v1::Resident> DeviceCache::Residents() {
  std::vector<v1::Resident> residents;
  const absl::MutexLock lock(&mutex_);
  for (const auto& [version, entry] : entries_) {
    if (entry.image == nullptr) continue;
    v1::Resident& resident = residents.emplace_back();
    resident.set_ref(entry.ref);
    resident.set_set(entry.set);
    resident.set_device(device_.name());
    resident.set_size(entry.bytes);
    resident.set_pinned(entry.user_pins > 0);
    resident.set_lease_count(entry.leases);
  }
  return residents;
}

absl::StatusOr<DeviceCache::Entry*> DeviceCache::FindOrReserve(
    const ImagePlan& plan, Use use, const CancelCheck& cancel_check,
    bool& reserved) {
  while (true) {
    TK_RETURN_IF_ERROR(cancel_check());
    Dropped dropped;
    const absl::MutexLock lock(&mutex_);
    const std::vector<Entry*> entries = EntriesOf(plan.version);
    const auto found = std::ranges::find(entries, plan.key, &Entry::key);
    if (found != entries.end() && (*found)->image != nullptr) {
      AddCachePin(**found, use);
      return *found;
    }
    if (found == entries.end()) {
      TK_RETURN_IF_ERROR(CheckRoomLocked(plan.bytes));
      if (plan.bytes <= budget_ - unevictable_bytes_) {
        Entry& entry =
            entries_
                .emplace(plan.version, Entry{plan.version, plan.key, plan.ref,
                                             plan.set, plan.bytes})
                ->second;
        AddCachePin(entry, use);
        Trim(budget_ - unevictable_bytes_, dropped);
        reserved = true;
        return &entry;
      }
    }
    // Another load is making this image, or has the room that it needs.
    load_ended_.WaitWithTimeout(&mutex_, kWaitStep);
  }
}

absl::StatusOr<std::unique_ptr<Image>> DeviceCache::LoadReserved(
    uint64_t bytes, Loader load, const CancelCheck& cancel_check) {
  for (absl::Duration waited;
       !FitsBesideLeaving(/*evict=*/waited >= kUsualLeavingWait);
       waited += kWaitStep) {
    TK_RETURN_IF_ERROR(cancel_check());
    if (waited > kMaxLeavingWait) {
      return Error(
          Reason::kOverloaded,
          "slow reads still use the memory that was evicted from {}; try again",
          device_.name());
    }
    absl::SleepFor(kWaitStep);
  }
  absl::StatusOr<std::unique_ptr<Image>> image = load();
  // Other programs may have left the device less than the budget.
  if (ReasonOf(image.status()) == Reason::kDeviceFull && EvictToFree(bytes))
    return load();
  return image;
}

bool DeviceCache::FitsBesideLeaving(bool evict) {
  Dropped dropped;
  const absl::MutexLock lock(&mutex_);
  const uint64_t taken = unevictable_bytes_ + *leaving_bytes_;
  if (taken > budget_) return false;
  if (evict) Trim(budget_ - taken, dropped);
  return dropped.empty() && idle_.cost() <= budget_ - taken;
}

// Evicts enough to leave `bytes` free on the device, or else evicts nothing.
bool DeviceCache::EvictToFree(uint64_t bytes) {
  const uint64_t missing =
      bytes - std::min(bytes, device_.FreeBytes().value_or(0));
  Dropped dropped;
  const absl::MutexLock lock(&mutex_);
  if (missing == 0 || missing > idle_.cost()) return false;
  Trim(idle_.cost() - missing, dropped);
  return true;
}

void DeviceCache::Release(Entry& entry, Use use) {
  Dropped dropped;
  const absl::MutexLock lock(&mutex_);
  if (use == Use::kLease) --entry.leases;
  if (use == Use::kUserPin && --entry.user_pins == 0) entry.unwanted = true;
  if (--entry.cache_pins > 0) return;
  unevictable_bytes_ -= entry.bytes;
  if (entry.unwanted || entry.image == nullptr) {
    Drop(entry, dropped);
  } else {
    idle_.Put({"", entry.key}, &entry, entry.bytes);
  }
  load_ended_.SignalAll();
}

absl::Status DeviceCache::CheckRoomLocked(uint64_t bytes) {
  uint64_t lasting_bytes = 0;
  size_t lasting_count = 0;
  for (const auto& [version, entry] : entries_) {
    if (!entry.lasting()) continue;
    lasting_bytes += entry.bytes;
    ++lasting_count;
  }
  const char* flag =
      &device_ == &HostDevice() ? "--cache-size" : "--gpu-cache-size";
  if (bytes > device_.capacity()) {
    return Error(Reason::kDeviceFull, "{} does not fit {}, which has {}",
                 FormatBytes(bytes), device_.name(),
                 FormatBytes(device_.capacity()));
  }
  if (bytes > budget_) {
    return Error(
        Reason::kDeviceFull, "{} does not fit the cache of {} on {}; raise {}",
        FormatBytes(bytes), FormatBytes(budget_), device_.name(), flag);
  }
  if (bytes > budget_ - lasting_bytes) {
    return Error(Reason::kDeviceFull,
                 "{} does not fit the cache of {} on {}, where pins and "
                 "attached processes hold {}; unpin something, or raise {}",
                 FormatBytes(bytes), FormatBytes(budget_), device_.name(),
                 FormatBytes(lasting_bytes), flag);
  }
  if (lasting_count >= max_images_) {
    return Error(
        Reason::kDeviceFull,
        "{} has its limit of {} pinned or attached weight sets; see ulimit -n",
        device_.name(), max_images_);
  }
  return absl::OkStatus();
}

void DeviceCache::AddCachePin(Entry& entry, Use use) {
  if (entry.cache_pins++ == 0) {
    idle_.Erase({"", entry.key});
    unevictable_bytes_ += entry.bytes;
  }
  if (use == Use::kUserPin) ++entry.user_pins;
  if (use == Use::kLease) ++entry.leases;
  entry.unwanted = false;
}

void DeviceCache::Trim(uint64_t room, Dropped& dropped) {
  while (!idle_.empty() && idle_.cost() > room) {
    if (Entry* const* entry = std::get_if<Entry*>(&idle_.oldest())) {
      Drop(**entry, dropped);
    } else {
      idle_.EraseOldest();
    }
  }
  for (auto next = entries_.begin();
       entries_.size() > max_images_ && next != entries_.end();) {
    Entry& entry = (next++)->second;
    if (entry.cache_pins == 0) Drop(entry, dropped);
  }
}

void DeviceCache::Drop(Entry& entry, Dropped& dropped) {
  // The key of a condemned image may belong to its successor by now.
  Entry* const* listed = std::get_if<Entry*>(idle_.Find({"", entry.key}));
  if (listed != nullptr && *listed == &entry) {
    idle_.Erase({"", entry.key});
  }
  if (entry.image != nullptr) {
    entry.image->Retire();
    *leaving_bytes_ += entry.bytes;
    dropped.push_back(std::move(entry.image));
  }
  auto at = entries_.lower_bound(entry.version);
  while (&at->second != &entry) ++at;
  entries_.erase(at);
}

std::vector<DeviceCache::Entry*> DeviceCache::EntriesOf(int64_t version) {
  std::vector<Entry*> entries;
  for (auto [at, end] = entries_.equal_range(version); at != end; ++at) {
    Entry& entry = at->second;
    if (entry.image == nullptr || !entry.image->retired())
      entries.push_back(&entry);
  }
  return entries;
}

}  // namespace tensorkeep
