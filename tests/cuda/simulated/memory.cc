// The simulated driver's physical memory, addresses and plain allocations.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <utility>

#include "tests/cuda/simulated/state.h"

namespace tensorkeep::cuda::simulated {
namespace {

constexpr int kJunk = 0xDB;

// Follows the contents in a memory file, for whoever imports it.
struct Trailer {
  uint64_t size;
  int64_t physical;
};

bool View(Memory& memory) {
  void* data = mmap(nullptr, memory.size, PROT_READ | PROT_WRITE, MAP_SHARED,
                    memory.fd, 0);
  if (data != MAP_FAILED) memory.data = static_cast<char*>(data);
  return memory.data != nullptr;
}

Result Allocate(Kind kind, Address* address, size_t bytes) {
  if (bytes == 0) return Result::kInvalidValue;
  const std::shared_ptr<Memory> memory = NewMemory(Current(), bytes);
  if (memory == nullptr) return Result::kOutOfMemory;
  *address = Reserve(kind, bytes);
  if (*address == 0) return Result::kOutOfMemory;
  if (!Place(*address, memory, Access::kReadWrite)) {
    Unreserve(kind, *address);
    return Result::kOutOfMemory;
  }
  close(std::exchange(memory->fd, -1));
  if (kind == Kind::kManaged) {
    mprotect(PointerTo(*address), bytes, PROT_READ | PROT_WRITE);
  }
  return Result::kSuccess;
}

template <typename T>
void Answer(void* out, T value) {
  std::memcpy(out, &value, sizeof value);
}

// An address that the driver does not know gets null answers, and no error.
Result Describe(PointerAttribute attribute, void* out, Address address) {
  const auto* range = Holding(TheState().ranges, address);
  const auto* mapped = Holding(TheState().mappings, address);
  const bool pinned = range != nullptr && range->second.kind == Kind::kPinned;
  switch (attribute) {
    case PointerAttribute::kMemoryType:
      Answer(out, mapped != nullptr ? MemoryType::kDevice
                  : pinned          ? MemoryType::kHost
                                    : MemoryType::kUnknown);
      return Result::kSuccess;
    case PointerAttribute::kIsManaged:
      Answer<unsigned>(
          out, range != nullptr && range->second.kind == Kind::kManaged);
      return Result::kSuccess;
    case PointerAttribute::kDeviceOrdinal:
      Answer(out, mapped == nullptr ? -2 : mapped->second.memory->gpu.ordinal);
      return Result::kSuccess;
    case PointerAttribute::kRangeStart:
      if (range != nullptr) Answer(out, range->first);
      return Result::kSuccess;
    case PointerAttribute::kRangeSize:
      if (range != nullptr) Answer(out, range->second.size);
      return Result::kSuccess;
    case PointerAttribute::kMapped:
      Answer(out, mapped != nullptr || pinned);
      return Result::kSuccess;
  }
  return Result::kInvalidValue;
}

}  // namespace

Memory::~Memory() {
  if (data != nullptr) munmap(data, size);
  if (fd >= 0) close(fd);
  if (charged) gpu.used_bytes -= size;
}

std::shared_ptr<Memory> NewMemory(OpaqueContext& gpu, size_t bytes) {
  if (bytes > TheState().capacity - gpu.used_bytes) return nullptr;
  auto memory = std::make_shared<Memory>(gpu, bytes);
  memory->fd = memfd_create("simulated-gpu", MFD_CLOEXEC);
  const Trailer trailer{bytes, gpu.physical};
  if (pwrite(memory->fd, &trailer, sizeof trailer, static_cast<off_t>(bytes)) !=
          sizeof trailer ||
      !View(*memory)) {
    return nullptr;
  }
  std::memset(memory->data, kJunk, bytes);
  memory->charged = true;
  gpu.used_bytes += bytes;
  return memory;
}

std::shared_ptr<Memory> OpenMemory(int fd) {
  struct stat info{};
  Trailer trailer{};
  if (fstat(fd, &info) != 0) return nullptr;
  const off_t size = info.st_size - static_cast<off_t>(sizeof trailer);
  if (size <= 0 || pread(fd, &trailer, sizeof trailer, size) <= 0 ||
      std::cmp_not_equal(trailer.size, size)) {
    return nullptr;
  }
  for (OpaqueContext& gpu : TheState().gpus) {
    if (gpu.physical != trailer.physical) continue;
    auto memory = std::make_shared<Memory>(gpu, size);
    memory->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return View(*memory) ? memory : nullptr;
  }
  return nullptr;
}

Address Reserve(Kind kind, size_t bytes) {
  const size_t slack = kind == Kind::kReservation ? kGranularity : 0;
  void* start = mmap(nullptr, bytes + slack, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) return 0;
  Address address = AddressOf(start);
  if (slack != 0) {
    const size_t before = -address % slack;
    if (before != 0) munmap(start, before);
    address += before;
    munmap(PointerTo(address + bytes), slack - before);
  }
  TheState().ranges.emplace(address, Range{kind, bytes});
  return address;
}

bool Place(Address address, std::shared_ptr<Memory> memory, Access access) {
  const size_t size = memory->size;
  if (mmap(PointerTo(address), size, PROT_NONE, MAP_SHARED | MAP_FIXED,
           memory->fd, 0) == MAP_FAILED) {
    return false;
  }
  TheState().mappings[address] = {std::move(memory), size, access};
  return true;
}

Result Unreserve(Kind kind, Address address) {
  State& state = TheState();
  const auto range = state.ranges.find(address);
  if (range == state.ranges.end() || range->second.kind != kind) {
    return Result::kInvalidValue;
  }
  munmap(PointerTo(address), range->second.size);
  state.mappings.erase(address);
  state.ranges.erase(range);
  return Result::kSuccess;
}

extern "C" {

Result cuMemGetInfo_v2(size_t* available, size_t* total) {
  return Enter(__func__, Needs::kContext, [&] {
    *total = TheState().capacity;
    *available = *total - Current().used_bytes;
    return Result::kSuccess;
  });
}

Result cuMemAlloc_v2(Address* address, size_t bytes) {
  return Enter(__func__, Needs::kContext,
               [&] { return Allocate(Kind::kAllocation, address, bytes); });
}

Result cuMemAllocManaged(Address* address, size_t bytes, unsigned flags) {
  return Enter(__func__, Needs::kContext, [&] {
    if (flags != kAttachGlobal) return Result::kInvalidValue;
    return Allocate(Kind::kManaged, address, bytes);
  });
}

Result cuMemFree_v2(Address address) {
  return Enter(__func__, Needs::kContext, [&] {
    Drain(Current());
    const Result result = Unreserve(Kind::kAllocation, address);
    return result == Result::kSuccess ? result
                                      : Unreserve(Kind::kManaged, address);
  });
}

Result cuMemHostAlloc(void** data, size_t bytes, unsigned /*flags*/) {
  return Enter(__func__, Needs::kContext, [&] {
    *data = PointerTo(Reserve(Kind::kPinned, bytes));
    if (*data == nullptr) return Result::kOutOfMemory;
    mprotect(*data, bytes, PROT_READ | PROT_WRITE);
    return Result::kSuccess;
  });
}

Result cuMemFreeHost(void* data) {
  return Enter(__func__, Needs::kContext, [&] {
    Drain(Current());
    return Unreserve(Kind::kPinned, AddressOf(data));
  });
}

Result cuPointerGetAttributes(unsigned count, PointerAttribute* attributes,
                              void** answers, Address address) {
  return Enter(__func__, Needs::kInit, [&] {
    Result result = Result::kSuccess;
    for (unsigned i = 0; i < count && result == Result::kSuccess; ++i) {
      result = Describe(attributes[i], answers[i], address);
    }
    return result;
  });
}

}  // extern "C"

}  // namespace tensorkeep::cuda::simulated
