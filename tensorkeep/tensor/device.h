// Memory that tensors live in: the host's, or an accelerator's.

#ifndef TENSORKEEP_TENSOR_DEVICE_H_
#define TENSORKEEP_TENSOR_DEVICE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "tensorkeep/tensor/bytes.h"

namespace tensorkeep {

class Buffer;
class File;
struct SharedBuffer;

// Asynchronous copies to a device, so that the caller can fetch more meanwhile.
// Thread-safe. The destructor waits for pending copies.
class CopyQueue {
 public:
  virtual ~CopyQueue() = default;

  // Queues a copy of the fragments to `to`, end to end. The caller may reuse
  // them on return. Copies complete in order.
  virtual absl::Status Push(std::span<const std::string_view> from,
                            char* to) = 0;

  // Waits until the device has all that was pushed. Fails if a Push has.
  virtual absl::Status Finish() = 0;
};

// Thread-safe. A device outlives its buffers. Any method of an accelerator may
// fail with kDeviceUnavailable, which gives the driver's error.
class Device {
 public:
  virtual ~Device() = default;

  // "cpu" or "cuda:N".
  virtual std::string name() const = 0;

  // The same in every process, however each numbers its devices: "cpu", or a
  // GPU's UUID.
  virtual std::string identity() const = 0;

  // The device's total memory, in bytes.
  virtual uint64_t capacity() const = 0;

  // The memory that no process is using.
  virtual absl::StatusOr<uint64_t> FreeBytes() = 0;

  // Uninitialized memory, aligned for any dtype. kDeviceFull if there is none.
  virtual absl::StatusOr<Buffer> Allocate(size_t bytes) = 0;

  // Copies between the host and this device's memory; complete on return.
  virtual absl::Status CopyIn(std::string_view from, void* to) = 0;
  virtual absl::Status CopyOut(const void* from, std::span<char> to) = 0;
  virtual absl::StatusOr<std::unique_ptr<CopyQueue>> NewCopyQueue() = 0;

  // Call both before using memory that someone else allocated. CheckRange fails
  // with kInvalidRequest if the range is known not to be on this device.
  // Synchronize waits for all work that this process has queued on it.
  virtual absl::Status CheckRange(const void* data, size_t bytes) = 0;
  virtual absl::Status Synchronize() = 0;

  // kInvalidRequest if `data` is in a result of MapShared, where a write would
  // fault.
  virtual absl::Status CheckWritable(const void* data) = 0;

  // Memory that other processes can map. `fill` is given its address, and is
  // the last to write to it; what it leaves out is zero. `bytes` is a positive
  // multiple of shared_granularity(). Fails as Allocate or `fill` does.
  virtual absl::StatusOr<SharedBuffer> MakeShared(
      size_t bytes, const std::function<absl::Status(char*)>& fill) = 0;
  virtual size_t shared_granularity() const = 0;

  // Maps all of another process's SharedBuffer, which then lasts at least as
  // long as the result. On the host, a write makes a private copy of its page;
  // on a GPU, it faults.
  virtual absl::StatusOr<Buffer> MapShared(const File& handle,
                                           size_t bytes) = 0;
};

// Its buffers of kPageAlignedBytes or more start on a page, and are not from
// malloc: beyond a few spares, freeing them lowers the resident size.
Device& HostDevice();
inline constexpr size_t kPageAlignedBytes = size_t{128} << 10;

// A device name that means "the device that each tensor was saved from".
inline constexpr std::string_view kAsSaved = "as-saved";

// By name or identity; "cuda" is "cuda:0". kInvalidRequest for a malformed
// name; kDeviceUnavailable, with the cause, for a device that cannot be used
// here.
absl::StatusOr<Device*> FindDevice(std::string_view name);

// A handle to memory on one device. Copies share it, and the last frees it.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Device& device, std::shared_ptr<char> data, size_t size)
      : device_(&device), data_(std::move(data)), size_(size) {}

  // A buffer on `device` that holds a copy of `bytes`.
  static absl::StatusOr<Buffer> CopyOf(std::string_view bytes,
                                       Device& device = HostDevice());

  Device& device() const { return *device_; }
  bool on_host() const { return device_ == &HostDevice(); }
  size_t size() const { return size_; }

  // An address on device(): only the host's may be dereferenced.
  char* data() const { return data_.get(); }

  // A range within this buffer, which keeps all of it alive.
  Buffer Sub(size_t offset, size_t size) const {
    return {*device_, {data_, data() + offset}, size};
  }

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
