// Memory on the host or on a GPU, as Python holds it.

#ifndef TENSORKEEP_PYTHON_NATIVE_MEMORY_H_
#define TENSORKEEP_PYTHON_NATIVE_MEMORY_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <tuple>
#include <utility>

#include "python/native/call.h"
#include "python/native/fork.h"
#include "tensorkeep/tensor/device.h"

namespace tensorkeep::python {

// Copies share the buffer, and may be dropped without the GIL.
struct Memory {
  explicit Memory(Buffer bytes, bool is_read_only = false)
      : buffer(MakeForkSafe<Buffer>(std::move(bytes))),
        read_only(is_read_only) {}

  // New memory. On the host, this works in a fork too. kDeviceFull.
  static absl::StatusOr<Memory> Allocate(size_t bytes, Device& device);

  // For memory that takes no lock to free, so that a fork frees it too.
  static Memory Unpooled(Buffer bytes) {
    return Memory(std::make_shared<const Buffer>(std::move(bytes)));
  }

  std::shared_ptr<const Buffer> buffer;
  bool read_only = false;

 private:
  explicit Memory(std::shared_ptr<const Buffer> bytes)
      : buffer(std::move(bytes)) {}
};

// An address, a size and a device's name. Python keeps the memory alive.
using Region = std::tuple<uintptr_t, size_t, std::string>;

// Fails as FindDevice does, or with kInvalidTensor for a null address.
absl::StatusOr<std::pair<Device*, std::span<char>>> Locate(
    const Region& region);

// Copies each region to the host memory of the same index and size, on several
// threads, once its device has done the work that is queued on it.
absl::Status CopyToHost(std::span<const Region> from,
                        std::span<const Memory> to,
                        const client::CallOptions& options);

void BindMemory(nb::module_& module);

}  // namespace tensorkeep::python

#endif  // TENSORKEEP_PYTHON_NATIVE_MEMORY_H_
