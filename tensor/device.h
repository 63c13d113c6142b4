// Memory that tensors live in: the host's, or an accelerator's.

#ifndef TENSORKEEP_TENSOR_DEVICE_H_
#define TENSORKEEP_TENSOR_DEVICE_H_

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "tensorkeep/tensor/bytes.h"

namespace tensorkeep {

class Buffer;

// Thread-safe. A device outlives its buffers.
class Device {
 public:
  virtual ~Device() = default;

  // "cpu" or "cuda:N".
  virtual std::string name() const = 0;

  // Uninitialized memory, aligned for any dtype. kDeviceFull if there is none.
  virtual absl::StatusOr<Buffer> Allocate(size_t bytes) = 0;

  // Copies between the host and this device's memory; complete on return.
  virtual absl::Status CopyIn(std::string_view from, void* to) = 0;
  virtual absl::Status CopyOut(const void* from, std::span<char> to) = 0;
};

// Its buffers of kPageAlignedBytes or more start on a page, and go back to the
// system rather than to malloc, so that freeing them lowers the resident size.
Device& HostDevice();
inline constexpr size_t kPageAlignedBytes = size_t{128} << 10;

// kInvalidRequest for a malformed name; kDeviceUnavailable, with the cause, for
// a device that cannot be used here.
absl::StatusOr<Device*> FindDevice(std::string_view name);

// A handle to memory on one device. Copies share it, and the last frees it.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Device& device, std::shared_ptr<char> data, size_t size)
      : device_(&device), data_(std::move(data)), size_(size) {}

  // A host buffer that holds a copy of `bytes`.
  static absl::StatusOr<Buffer> CopyOf(std::string_view bytes);

  Device& device() const { return *device_; }
  bool on_host() const { return device_ == &HostDevice(); }
  size_t size() const { return size_; }

  // An address on device(): only the host's may be dereferenced.
  char* data() const { return data_.get(); }

  // These two require on_host().
  std::span<char> span() const { return {data(), size_}; }
  Bytes bytes() const { return {data_, {data(), size_}}; }

 private:
  Device* device_ = &HostDevice();
  std::shared_ptr<char> data_;
  size_t size_ = 0;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_TENSOR_DEVICE_H_
