#include "tensorkeep/tensor/device.h"

#include <limits>
#include <optional>

#include "tensorkeep/tensor/cuda/cuda.h"
#include "tensorkeep/tensor/error.h"

namespace tensorkeep {

absl::StatusOr<Device*> FindDevice(std::string_view name) {
  if (name == "cpu") return &HostDevice();
  std::optional<uint64_t> ordinal;
  if (name == "cuda") ordinal = 0;
  if (name.starts_with("cuda:")) ordinal = ParseUint(name.substr(5));
  const bool numbered = ordinal && *ordinal <= std::numeric_limits<int>::max();
  if (!numbered && !name.starts_with("GPU-")) {
    return Error(Reason::kInvalidRequest,
                 "unknown device {}; devices are named cpu or cuda:N",
                 Quote(name));
  }
  absl::StatusOr<Device*> device =
      numbered ? FindCudaDevice(static_cast<int>(*ordinal))
               : FindCudaDeviceByUuid(name);
  if (device.ok()) return device;
  return Error(Reason::kDeviceUnavailable, "device {} is unavailable: {}",
               Quote(name), MessageOf(device.status()));
}

absl::StatusOr<Buffer> Buffer::CopyOf(std::string_view bytes, Device& device) {
  TK_ASSIGN_OR_RETURN(Buffer buffer, device.Allocate(bytes.size()));
  TK_RETURN_IF_ERROR(device.CopyIn(bytes, buffer.data()));
  return buffer;
}

}  // namespace tensorkeep
