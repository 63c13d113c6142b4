// Memory that other processes on the host can map.

#ifndef TENSORKEEP_TENSOR_SHARED_BUFFER_H_
#define TENSORKEEP_TENSOR_SHARED_BUFFER_H_

#include <cstddef>
#include <functional>

#include "absl/status/statusor.h"
#include "tensorkeep/base/file.h"
#include "tensorkeep/tensor/device.h"

namespace tensorkeep {

struct SharedBuffer {
  Buffer buffer;
  File handle;  // To send over a Unix socket, for Device::MapShared.
};

// The host's MakeShared and MapShared. The memory is a file with no name, only
// to be read: it is sealed so that no process can change or resize it.
absl::StatusOr<SharedBuffer> MakeSealedMemory(
    size_t bytes, const std::function<absl::Status(char*)>& fill);
absl::StatusOr<Buffer> MapSealedMemory(const File& handle, size_t bytes);

// Memory of a fixed size, which this process and whoever gets the handle can
// both change.
absl::StatusOr<SharedBuffer> MakeWritableMemory(size_t bytes);

// Whether `handle` is such memory, and so can be read and written without
// waiting for a device or a process.
bool IsWritableMemory(const File& handle, size_t bytes);

}  // namespace tensorkeep

#endif  // TENSORKEEP_TENSOR_SHARED_BUFFER_H_
