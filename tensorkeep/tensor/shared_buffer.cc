#include "tensorkeep/tensor/shared_buffer.h"

#include <fcntl.h>
#include <linux/mman.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <system_error>
#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"

namespace tensorkeep {
namespace {

constexpr int kSizeSeals = F_SEAL_SHRINK | F_SEAL_GROW;
constexpr int kSeals = kSizeSeals | F_SEAL_WRITE | F_SEAL_SEAL;

constexpr int kAdviceCollapse = 25;  // MADV_COLLAPSE, from Linux 6.1.

absl::Status NoMemory(size_t bytes) {
  return Error(Reason::kDeviceFull, "cannot have {} of shared host memory: {}",
               FormatBytes(bytes), std::generic_category().message(errno));
}

// On the boundary of a huge page, which the kernel needs in order to map one.
absl::StatusOr<Buffer> MapFile(const File& file, size_t bytes, int protection,
                               int flags) {
  size_t room = bytes + kHugePageBytes;
  void* start = mmap(nullptr, room, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) return NoMemory(bytes);
  const std::shared_ptr<void> range(start,
                                    [room](void* all) { munmap(all, room); });
  std::align(kHugePageBytes, bytes, start, room);
  if (mmap(start, bytes, protection, flags | MAP_FIXED, file.fd(), 0) ==
      MAP_FAILED)
    return NoMemory(bytes);
  return Buffer(HostDevice(), {range, static_cast<char*>(start)}, bytes);
}

// With huge pages, filling the memory is five times as fast, and a process that
// attaches faults it in fifteen times as fast. Distributions switch them off
// for shared memory, but a collapse overrides that, wherever one page is
// present. All of this is a hint.
void AskForHugePages(const File& file, const Buffer& mapping) {
  const size_t whole = mapping.size() / kHugePageBytes * kHugePageBytes;
  for (size_t offset = 0; offset < whole; offset += kHugePageBytes) {
    fallocate(file.fd(), 0, static_cast<off_t>(offset), 1);
  }
  madvise(mapping.data(), whole, kAdviceCollapse);
}

bool HasSeals(const File& handle, int wanted, size_t bytes) {
  const int seals = fcntl(handle.fd(), F_GET_SEALS);
  if (seals < 0 || (seals & wanted) != wanted) return false;
  const absl::StatusOr<struct stat> info = handle.Stat();
  return info.ok() && std::cmp_equal(info->st_size, bytes);
}

}  // namespace

absl::StatusOr<SharedBuffer> MakeWritableMemory(size_t bytes) {
  // The kernel would not refuse, but would kill a process once memory ran out.
  if (bytes > HostDevice().capacity()) {
    errno = ENOMEM;
    return NoMemory(bytes);
  }
  File file(memfd_create("tensorkeep", MFD_CLOEXEC | MFD_ALLOW_SEALING),
            "shared memory");
  const auto length = static_cast<off_t>(bytes);
  if (file.fd() < 0 || ftruncate(file.fd(), length) != 0)
    return NoMemory(bytes);
  TK_ASSIGN_OR_RETURN(Buffer writable,
                      MapFile(file, bytes, PROT_READ | PROT_WRITE, MAP_SHARED));
  AskForHugePages(file, writable);
  // Taking the pages now makes a shortage an error, rather than a SIGBUS.
  if (fallocate(file.fd(), 0, 0, length) != 0) return NoMemory(bytes);
  madvise(writable.data(), bytes, MADV_POPULATE_WRITE);
  if (fcntl(file.fd(), F_ADD_SEALS, kSizeSeals) != 0)
    return ErrnoError("seal", file.path());
  return SharedBuffer{std::move(writable), std::move(file)};
}

bool IsWritableMemory(const File& handle, size_t bytes) {
  return HasSeals(handle, kSizeSeals, bytes);
}

absl::StatusOr<SharedBuffer> MakeSealedMemory(
    size_t bytes, const std::function<absl::Status(char*)>& fill) {
  TK_ASSIGN_OR_RETURN(SharedBuffer memory, MakeWritableMemory(bytes));
  TK_RETURN_IF_ERROR(fill(memory.buffer.data()));
  memory.buffer = {};  // The kernel seals no file that is mapped for writing.
  if (fcntl(memory.handle.fd(), F_ADD_SEALS, kSeals) != 0) {
    return ErrnoError("seal", memory.handle.path());
  }
  TK_ASSIGN_OR_RETURN(memory.buffer, MapFile(memory.handle, bytes, PROT_READ,
                                             MAP_PRIVATE | MAP_POPULATE));
  return memory;
}

absl::StatusOr<Buffer> MapSealedMemory(const File& handle, size_t bytes) {
  if (!HasSeals(handle, kSeals, bytes)) {
    return Error(Reason::kInvalidRequest,
                 "the handle is not {} bytes of sealed memory", bytes);
  }
  // Frameworks have no read-only tensors, so a write must do no harm.
  return MapFile(handle, bytes, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_NORESERVE);
}

}  // namespace tensorkeep
