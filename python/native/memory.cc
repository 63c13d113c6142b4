#include "python/native/memory.h"

#include <algorithm>
#include <new>
#include <set>
#include <thread>
#include <vector>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/executor.h"
#include "tensorkeep/base/limits.h"

namespace tensorkeep::python {
namespace {

// Ctrl-C is looked for between steps, of at most this many chunks.
constexpr size_t kCopyStepPieces = 256;

// More threads would only wait for the memory.
constexpr size_t kMaxCopyThreads = 12;

// A thread pays for its start only with this much to copy.
constexpr size_t kBytesPerCopyThread = 4 * kMiB;

size_t CopyThreadsFor(size_t bytes) {
  if (ForkedAfterWork()) return 1;
  const size_t cores = std::max(1U, std::thread::hardware_concurrency());
  return std::min({1 + bytes / kBytesPerCopyThread, cores, kMaxCopyThreads});
}

int GetBuffer(PyObject* self, Py_buffer* view, int flags) {
  const Memory& memory = *nb::inst_ptr<Memory>(self);
  if (!nb::inst_ready(self) || !memory.buffer->on_host()) {
    view->obj = nullptr;
    PyErr_SetString(PyExc_BufferError, "the memory is not on the host");
    return -1;
  }
  return PyBuffer_FillInfo(view, self, memory.buffer->data(),
                           static_cast<Py_ssize_t>(memory.buffer->size()),
                           memory.read_only ? 1 : 0, flags);
}

absl::StatusOr<Memory> HostCopyOf(const Region& region,
                                  const client::CallOptions& options) {
  TK_ASSIGN_OR_RETURN(Memory copy,
                      Memory::Allocate(std::get<1>(region), HostDevice()));
  TK_RETURN_IF_ERROR(CopyToHost({&region, 1}, {&copy, 1}, options));
  return copy;
}

absl::Status CopyFromHost(uintptr_t address, const Region& region) {
  TK_ASSIGN_OR_RETURN(const auto place, Locate(region));
  const auto [device, to] = place;
  TK_ASSIGN_OR_RETURN(const auto from, Locate({address, to.size(), "cpu"}));
  TK_RETURN_IF_ERROR(device->CheckRange(to.data(), to.size()));
  TK_RETURN_IF_ERROR(device->CheckWritable(to.data()));
  TK_RETURN_IF_ERROR(device->Synchronize());
  return device->CopyIn({from.second.data(), to.size()}, to.data());
}

absl::StatusOr<Memory> Allocate(size_t bytes, const std::string& name) {
  TK_ASSIGN_OR_RETURN(Device * device, FindDevice(name));
  return Memory::Allocate(bytes, *device);
}

}  // namespace

absl::StatusOr<Memory> Memory::Allocate(size_t bytes, Device& device) {
  if (!ForkedAfterWork() || &device != &HostDevice()) {
    TK_ASSIGN_OR_RETURN(Buffer buffer, device.Allocate(bytes));
    return Memory(std::move(buffer));
  }
  // The lock of the host's pool may be held for ever, but malloc's are not.
  std::shared_ptr<char> data(
      static_cast<char*>(::operator new(bytes, std::nothrow)),
      [](char* spare) { ::operator delete(spare); });
  if (data == nullptr) {
    return Error(Reason::kDeviceFull, "cannot allocate {} of host memory",
                 FormatBytes(bytes));
  }
  return Unpooled({device, std::move(data), bytes});
}

absl::StatusOr<std::pair<Device*, std::span<char>>> Locate(
    const Region& region) {
  const auto& [address, bytes, name] = region;
  if (address == 0 && bytes > 0) {
    return Error(Reason::kInvalidTensor, "the tensor has no memory");
  }
  TK_ASSIGN_OR_RETURN(Device * device, FindDevice(name));
  // NOLINTNEXTLINE(performance-no-int-to-ptr): frameworks give integers.
  return std::pair(device, std::span(reinterpret_cast<char*>(address), bytes));
}

absl::Status CopyToHost(std::span<const Region> from,
                        std::span<const Memory> to,
                        const client::CallOptions& options) {
  struct Piece {
    Device* device;
    const char* from;
    std::span<char> to;
  };
  std::vector<Piece> pieces;
  std::set<const Device*> synchronized;
  size_t total = 0;
  for (size_t i = 0; i < from.size(); ++i) {
    TK_ASSIGN_OR_RETURN(const auto place, Locate(from[i]));
    const auto [device, data] = place;
    TK_RETURN_IF_ERROR(device->CheckRange(data.data(), data.size()));
    if (synchronized.insert(device).second)
      TK_RETURN_IF_ERROR(device->Synchronize());
    for (size_t at = 0; at < data.size(); at += kMaxChunkBytes) {
      const size_t size = std::min<size_t>(kMaxChunkBytes, data.size() - at);
      pieces.push_back(
          {device, data.data() + at, to[i].buffer->span().subspan(at, size)});
    }
    total += data.size();
  }
  Executor helpers(CopyThreadsFor(total) - 1);
  for (std::span<const Piece> rest = pieces; !rest.empty();) {
    if (options.cancelled()) return Error(Reason::kCancelled, "cancelled");
    const size_t count = std::min(rest.size(), kCopyStepPieces);
    TK_RETURN_IF_ERROR(helpers.ForEach(count, [&](size_t i) {
      return rest[i].device->CopyOut(rest[i].from, rest[i].to);
    }));
    rest = rest.subspan(count);
  }
  return absl::OkStatus();
}

void BindMemory(nb::module_& module) {
  HostDevice();  // Made now, so that no fork can find it half made.
  static const PyType_Slot kSlots[] = {
      {Py_bf_getbuffer, reinterpret_cast<void*>(GetBuffer)}, {0, nullptr}};
  nb::class_<Memory>(module, "Memory", nb::type_slots(kSlots))
      .def_ro("read_only", &Memory::read_only)
      .def_prop_ro("nbytes",
                   [](const Memory& self) { return self.buffer->size(); })
      .def_prop_ro(
          "device",
          [](const Memory& self) { return self.buffer->device().name(); })
      .def_prop_ro("region", [](const Memory& self) {
        const Buffer& buffer = *self.buffer;
        return Region(reinterpret_cast<uintptr_t>(buffer.data()), buffer.size(),
                      buffer.device().name());
      });

  module.def("check_device", [](const std::string& name) {
    Call().Run([&](const auto& /*options*/) { return FindDevice(name); });
  });
  module.def("check_writable", [](const Region& region) {
    Call().Run([&](const auto& /*options*/) -> absl::Status {
      TK_ASSIGN_OR_RETURN(const auto place, Locate(region));
      return place.first->CheckWritable(place.second.data());
    });
  });
  module.def("allocate", [](size_t bytes, const std::string& device) {
    return Call().Run(
        [&](const auto& /*options*/) { return Allocate(bytes, device); });
  });
  module.def("copy_to_host", [](const Region& region) {
    return Call().Run(
        [&](const auto& options) { return HostCopyOf(region, options); });
  });
  module.def("copy_from_host", [](uintptr_t address, const Region& to) {
    Call().Run(
        [&](const auto& /*options*/) { return CopyFromHost(address, to); });
  });
}

}  // namespace tensorkeep::python
