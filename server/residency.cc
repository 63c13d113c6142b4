#include "tensorkeep/server/residency.h"

#include <algorithm>
#include <set>
#include <vector>

#include "tensorkeep/storage/pins.h"
#include "tensorkeep/storage/versions.h"
#include "tensorkeep/tensor/device.h"
#include "tensorkeep/tensor/error.h"
#include "tensorkeep/tensor/limits.h"

namespace tensorkeep {
namespace {

// A single manifest that is larger is kept too, alone.
constexpr uint64_t kSnapshotCacheBytes = 96 * kMiB;

}  // namespace

absl::StatusOr<Residency::Opened> Residency::Open(std::string_view ref) {
  TK_ASSIGN_OR_RETURN(const VersionRow version, ResolveVersion(store_, ref));
  TK_ASSIGN_OR_RETURN(auto snapshot, SnapshotOf(version));
  return Opened{version.ToProto(), std::make_unique<VersionReader>(
                                       store_, cache_, std::move(snapshot))};
}

absl::Status Residency::CheckPlacement(const std::string& device,
                                       uint64_t size) const {
  if (device.empty()) return absl::OkStatus();
  TK_RETURN_IF_ERROR(FindDevice(device).status());
  if (size <= cache_.budget()) return absl::OkStatus();
  return Error(Reason::kDeviceFull,
               "{} does not fit the cache of {} on {}; raise --cache-size",
               FormatBytes(size), FormatBytes(cache_.budget()), Quote(device));
}

absl::Status Residency::Place(const std::string& ref, const std::string& device,
                              const Checkpoint& checkpoint) {
  v1::PinInfo info;
  info.set_ref(ref);
  info.set_device(device);
  return Load(info, checkpoint).status();
}

absl::StatusOr<v1::PinResponse> Residency::Pin(const v1::PinRequest& request,
                                               const Checkpoint& checkpoint) {
  TK_ASSIGN_OR_RETURN(const Device* device, request.device().empty()
                                                ? &HostDevice()
                                                : FindDevice(request.device()));
  v1::PinInfo info;
  info.set_ref(request.ref());
  info.set_set(request.set());
  info.set_device(device->name());
  TK_ASSIGN_OR_RETURN(auto pin, Load(info, checkpoint));
  TK_ASSIGN_OR_RETURN(v1::PinResponse response, AddPin(store_, request, info));
  Keep(info, std::move(pin));
  TK_RETURN_IF_ERROR(DropEndedPins());  // It may have been unpinned already.
  return response;
}

absl::Status Residency::DropEndedPins() {
  const absl::MutexLock lock(&pins_mutex_);
  if (pins_.empty()) return absl::OkStatus();
  TK_ASSIGN_OR_RETURN(const std::vector<v1::PinInfo> wanted, ListPins(store_));
  std::set<PinKey> keys;
  for (const v1::PinInfo& info : wanted) keys.emplace(info.ref(), info.set());
  std::erase_if(pins_,
                [&](const auto& pin) { return !keys.contains(pin.first); });
  return absl::OkStatus();
}

absl::Status Residency::LoadPins(const Checkpoint& checkpoint) {
  TK_ASSIGN_OR_RETURN(std::vector<v1::PinInfo> wanted, ListPins(store_));
  absl::Status status;
  for (v1::PinInfo& info : wanted) {
    if (const absl::MutexLock lock(&pins_mutex_);
        pins_.contains({info.ref(), info.set()})) {
      continue;
    }
    auto pin = Load(info, checkpoint);
    status.Update(About("cannot pin", info.ref(), pin.status()));
    if (pin.ok()) Keep(info, *std::move(pin));
  }
  status.Update(DropEndedPins());
  return status;
}

absl::StatusOr<std::shared_ptr<const Snapshot>> Residency::SnapshotOf(
    const VersionRow& version) {
  const auto cached = [&] {
    const absl::MutexLock lock(&snapshots_mutex_);
    const auto* found = snapshots_.Find(version.id);
    return found == nullptr ? nullptr : *found;
  };
  if (auto snapshot = cached()) return snapshot;
  const absl::MutexLock loading(&loading_[version.id % loading_.size()]);
  if (auto snapshot = cached()) return snapshot;
  TK_ASSIGN_OR_RETURN(auto snapshot, Snapshot::Load(store_, version));
  const absl::MutexLock lock(&snapshots_mutex_);
  snapshots_.Put(version.id, snapshot, snapshot->memory_bytes());
  snapshots_.Trim(
      std::max<uint64_t>(kSnapshotCacheBytes, snapshot->memory_bytes()));
  return snapshot;
}

absl::StatusOr<std::unique_ptr<HostCache::Pin>> Residency::Load(
    v1::PinInfo& info, const Checkpoint& checkpoint) {
  TK_ASSIGN_OR_RETURN(const Opened opened, Open(info.ref()));
  const Snapshot& snapshot = opened.reader->snapshot();
  TK_ASSIGN_OR_RETURN(const SetEntry* set, snapshot.FindSet(info.set()));
  if (set->name.empty()) {
    return Error(Reason::kSetNotFound, "{} has no weight set",
                 Quote(opened.version.ref()));
  }
  info.set_ref(opened.version.ref());
  info.set_set(set->name);
  info.set_size(snapshot.manifest().SizeOf(*set));
  TK_RETURN_IF_ERROR(CheckPlacement(info.device(), info.size()));

  auto pin = std::make_unique<HostCache::Pin>(cache_);
  for (const uint32_t index : set->blobs) {
    const BlobEntry& blob = snapshot.manifest().blobs[index];
    for (const Tile& tile : blob.tiles) {
      for (const ChunkRef& chunk : tile.chunks) {
        TK_RETURN_IF_ERROR(checkpoint());
        TK_RETURN_IF_ERROR(
            About("blob", blob.spec.name, pin->Add(snapshot.space(), chunk)));
      }
    }
  }
  return pin;
}

void Residency::Keep(const v1::PinInfo& info,
                     std::unique_ptr<HostCache::Pin> pin) {
  const absl::MutexLock lock(&pins_mutex_);
  pins_[{info.ref(), info.set()}] = std::move(pin);
}

}  // namespace tensorkeep
