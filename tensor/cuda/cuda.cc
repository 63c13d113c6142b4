#include "tensorkeep/tensor/cuda/cuda.h"

#include "tensorkeep/tensor/error.h"

namespace tensorkeep {

absl::StatusOr<Device*> FindCudaDevice(int /*ordinal*/) {
  return Error(Reason::kDeviceUnavailable, "this build has no CUDA support");
}

absl::StatusOr<Device*> FindCudaDeviceByUuid(std::string_view /*uuid*/) {
  return FindCudaDevice(0);
}

}  // namespace tensorkeep
