#include "tensorkeep/tensor/shared_buffer.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <cerrno>
#include <memory>
#include <system_error>
#include <utility>

#include "tensorkeep/tensor/error.h"

namespace tensorkeep {
namespace {

constexpr int kSeals = F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;

absl::Status NoMemory(size_t bytes) {
  return Error(Reason::kDeviceFull, "cannot have {} of shared host memory: {}",
               FormatBytes(bytes), std::generic_category().message(errno));
}

absl::StatusOr<Buffer> MapFile(const File& file, size_t bytes, int protection,
                               int flags) {
  void* data = mmap(nullptr, bytes, protection, flags, file.fd(), 0);
  if (data == MAP_FAILED) return NoMemory(bytes);
  return Buffer(HostDevice(),
                {static_cast<char*>(data),
                 [bytes](char* start) { munmap(start, bytes); }},
                bytes);
}

}  // namespace

absl::StatusOr<SharedBuffer> MakeSealedMemory(
    size_t bytes, const std::function<absl::Status(char*)>& fill) {
  File file(memfd_create("tensorkeep", MFD_CLOEXEC | MFD_ALLOW_SEALING),
            "shared memory");
  // Taking the pages now makes a shortage an error, rather than a SIGBUS.
  if (file.fd() < 0 ||
      fallocate(file.fd(), 0, 0, static_cast<off_t>(bytes)) != 0) {
    return NoMemory(bytes);
  }
  {
    TK_ASSIGN_OR_RETURN(const Buffer writable,
                        MapFile(file, bytes, PROT_READ | PROT_WRITE,
                                MAP_SHARED | MAP_POPULATE));
    TK_RETURN_IF_ERROR(fill(writable.data()));
  }
  if (fcntl(file.fd(), F_ADD_SEALS, kSeals) != 0) {
    return ErrnoError("seal", file.path());
  }
  TK_ASSIGN_OR_RETURN(Buffer buffer, MapFile(file, bytes, PROT_READ,
                                             MAP_PRIVATE | MAP_POPULATE));
  return SharedBuffer{std::move(buffer), std::move(file)};
}

absl::StatusOr<Buffer> MapSealedMemory(const File& handle, size_t bytes) {
  const int seals = fcntl(handle.fd(), F_GET_SEALS);
  TK_ASSIGN_OR_RETURN(const struct stat info, handle.Stat());
  if (seals < 0 || (seals & kSeals) != kSeals ||
      std::cmp_not_equal(info.st_size, bytes)) {
    return Error(Reason::kInvalidRequest,
                 "the handle is not {} bytes of sealed memory", bytes);
  }
  // Frameworks have no read-only tensors, so a write must do no harm.
  return MapFile(handle, bytes, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_NORESERVE);
}

}  // namespace tensorkeep
