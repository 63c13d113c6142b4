// Which device each blob goes to, when a device is asked for by name.

#ifndef TENSORKEEP_TENSOR_PLACEMENT_H_
#define TENSORKEEP_TENSOR_PLACEMENT_H_

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorkeep/tensor/blob_spec.h"
#include "tensorkeep/tensor/device.h"

namespace tensorkeep {

// The record of a tensor that is saved from `device`.
Origin OriginOf(const Device& device);

// Not thread-safe.
class DeviceChoice {
 public:
  // `name` is a device, kAsSaved, or empty for the host. Fails as FindDevice
  // does.
  static absl::StatusOr<DeviceChoice> Parse(std::string_view name);

  // Strings, bytes and graphs always go to the host. So does a tensor that was
  // saved from a device which cannot be used here, with a notice.
  Device& For(const BlobSpec& spec);

  // Null for kAsSaved.
  Device* named() const { return named_; }

  // Notes that what was saved from `device` goes to the host after all.
  void FallBack(std::string_view device, const absl::Status& cause);

  const std::vector<std::string>& notices() const { return notices_; }

 private:
  explicit DeviceChoice(Device* named) : named_(named) {}

  Device* named_;
  std::map<std::string, Device*, std::less<>> saved_;
  std::vector<std::string> notices_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_TENSOR_PLACEMENT_H_
