// Where the blobs of one read go, on the host or on devices.

#ifndef TENSORKEEP_CLIENT_DESTINATIONS_H_
#define TENSORKEEP_CLIENT_DESTINATIONS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "tensorkeep/client/gather.h"
#include "tensorkeep/tensor/device.h"

namespace tensorkeep::client {

// The destructor waits for copies under way, so the memory must outlive it.
class Destinations {
 public:
  // Adds the next part's. Not thread-safe.
  absl::Status Add(Device& device, char* data);

  // As a PieceSink; thread-safe.
  absl::Status Write(size_t part, uint64_t offset, Fragments data) const;

  // Waits until the devices have all that was written.
  absl::Status Finish();

 private:
  struct Place {
    char* data;
    CopyQueue* queue;  // Null for the host.
  };

  std::vector<Place> places_;
  std::map<const Device*, std::unique_ptr<CopyQueue>> queues_;
};

}  // namespace tensorkeep::client

#endif  // TENSORKEEP_CLIENT_DESTINATIONS_H_
