#include "tensorkeep/tensor/device.h"

#include "tensorkeep/tensor/error.h"

namespace tensorkeep {

absl::StatusOr<Device*> FindDevice(std::string_view name) {
  if (name == "cpu") return &HostDevice();
  if (name == "cuda" ||
      (name.starts_with("cuda:") && ParseUint(name.substr(5)))) {
    return Error(Reason::kDeviceUnavailable,
                 "device {} is unavailable: this build has no CUDA support",
                 Quote(name));
  }
  return Error(Reason::kInvalidRequest,
               "unknown device {}; devices are named cpu or cuda:N",
               Quote(name));
}

absl::StatusOr<Buffer> Buffer::CopyOf(std::string_view bytes) {
  TK_ASSIGN_OR_RETURN(Buffer buffer, HostDevice().Allocate(bytes.size()));
  TK_RETURN_IF_ERROR(HostDevice().CopyIn(bytes, buffer.data()));
  return buffer;
}

}  // namespace tensorkeep
