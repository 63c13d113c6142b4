// The host's side of device.h.

#include <sys/mman.h>
#include <unistd.h>

#include <new>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/tensor/device.h"
#include "tensorkeep/tensor/page_pool.h"
#include "tensorkeep/tensor/shared_buffer.h"

namespace tensorkeep {
namespace {

class HostCopyQueue final : public CopyQueue {
 public:
  absl::Status Push(std::span<const std::string_view> from, char* to) override {
    for (const std::string_view bytes : from)
      to += bytes.copy(to, bytes.size());
    return absl::OkStatus();
  }

  absl::Status Finish() override { return absl::OkStatus(); }
};

class Host final : public Device {
 public:
  std::string name() const override { return "cpu"; }
  std::string identity() const override { return name(); }

  uint64_t capacity() const override {
    return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  }

  absl::StatusOr<uint64_t> FreeBytes() override {
    return sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE);
  }

  absl::StatusOr<Buffer> Allocate(size_t bytes) override {
    std::shared_ptr<char> data = Obtain(bytes);
    if (data == nullptr) {
      return Error(Reason::kDeviceFull, "cannot allocate {} of host memory",
                   FormatBytes(bytes));
    }
    return Buffer(*this, std::move(data), bytes);
  }

  absl::Status CopyIn(std::string_view from, void* to) override {
    from.copy(static_cast<char*>(to), from.size());
    return absl::OkStatus();
  }

  absl::Status CopyOut(const void* from, std::span<char> to) override {
    return CopyIn({static_cast<const char*>(from), to.size()}, to.data());
  }

  absl::StatusOr<std::unique_ptr<CopyQueue>> NewCopyQueue() override {
    return std::make_unique<HostCopyQueue>();
  }

  absl::Status CheckRange(const void* /*data*/, size_t /*bytes*/) override {
    return absl::OkStatus();
  }
  absl::Status Synchronize() override { return absl::OkStatus(); }
  absl::Status CheckWritable(const void* /*data*/) override {
    return absl::OkStatus();
  }

  absl::StatusOr<SharedBuffer> MakeShared(
      size_t bytes, const std::function<absl::Status(char*)>& fill) override {
    return MakeSealedMemory(bytes, fill);
  }
  size_t shared_granularity() const override { return sysconf(_SC_PAGESIZE); }

  absl::StatusOr<Buffer> MapShared(const File& handle, size_t bytes) override {
    return MapSealedMemory(handle, bytes);
  }

 private:
  std::shared_ptr<char> Obtain(size_t bytes) {
    if (bytes < kPageAlignedBytes) {
      return {static_cast<char*>(::operator new(bytes, std::nothrow)),
              [](char* data) { ::operator delete(data); }};
    }
    if (bytes <= PagePool::kMaxTakenBytes) {
      char* data = pool_.Take(bytes);
      if (data == nullptr) return nullptr;
      return {data, [this, bytes](char* spare) { pool_.Return(spare, bytes); }};
    }
    char* data = MapPages(bytes);
    if (data == nullptr) return nullptr;
    return {data, [bytes](char* mapping) { munmap(mapping, bytes); }};
  }

  PagePool pool_;
};

}  // namespace

Device& HostDevice() {
  static Host* const kHost = new Host;  // Buffers may be freed during exit.
  return *kHost;
}

absl::StatusOr<Buffer> Buffer::CopyOf(std::string_view bytes, Device& device) {
  TK_ASSIGN_OR_RETURN(Buffer buffer, device.Allocate(bytes.size()));
  TK_RETURN_IF_ERROR(device.CopyIn(bytes, buffer.data()));
  return buffer;
}

}  // namespace tensorkeep
