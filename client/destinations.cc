#include "tensorkeep/client/destinations.h"

#include "tensorkeep/tensor/error.h"

namespace tensorkeep::client {

absl::Status Destinations::Add(Device& device, char* data) {
  std::unique_ptr<CopyQueue>& queue = queues_[&device];
  if (queue == nullptr && &device != &HostDevice()) {
    // A kernel that the caller has launched may still use the memory.
    TK_RETURN_IF_ERROR(device.Synchronize());
    TK_ASSIGN_OR_RETURN(queue, device.NewCopyQueue());
  }
  places_.push_back({data, queue.get()});
  return absl::OkStatus();
}

absl::Status Destinations::Write(size_t part, uint64_t offset,
                                 Fragments data) const {
  const Place& place = places_[part];
  if (place.queue != nullptr)
    return place.queue->Push(data, place.data + offset);
  Gather(data, place.data + offset);
  return absl::OkStatus();
}

absl::Status Destinations::Finish() {
  absl::Status status;
  for (const auto& [device, queue] : queues_) {
    if (queue != nullptr) status.Update(queue->Finish());
  }
  return status;
}

}  // namespace tensorkeep::client
