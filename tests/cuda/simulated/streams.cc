// The simulated driver's streams, events and copies.

#include <algorithm>
#include <cstring>
#include <limits>
#include <utility>

#include "tests/cuda/simulated/state.h"

namespace tensorkeep::cuda::simulated {
namespace {

constexpr size_t kAll = std::numeric_limits<size_t>::max();

// Given the driver's view of a part of a range, and that part's offset.
using Visitor = std::function<void(char* data, size_t offset, size_t bytes)>;

// A range that the driver can see is wrong is a mere error. Access is checked
// by the GPU, whose faults are fatal.
Result Visit(const OpaqueContext& gpu, Address address, size_t bytes,
             Access access, const Visitor& visit) {
  const auto* range = Holding(TheState().ranges, address);
  if (range == nullptr || bytes > range->first + range->second.size - address) {
    return Result::kInvalidValue;
  }
  for (size_t done = 0; done < bytes;) {
    const auto* entry = Holding(TheState().mappings, address + done);
    if (entry == nullptr) return Result::kInvalidValue;
    const Mapped& mapped = entry->second;
    const bool reachable =
        &mapped.memory->gpu == &gpu || range->second.kind == Kind::kManaged;
    if (!reachable) return Result::kInvalidValue;
    if (mapped.access < access) return Result::kIllegalAddress;
    const size_t skip = address + done - entry->first;
    const size_t count = std::min(bytes - done, mapped.size - skip);
    if (visit) visit(mapped.memory->data + skip, done, count);
    done += count;
  }
  return Result::kSuccess;
}

Result RunUntil(OpaqueStream& stream, size_t position) {
  for (; stream.done < position && !stream.waiting.empty(); ++stream.done) {
    if (stream.waiting.front()() != Result::kSuccess) {
      stream.gpu->fault = Result::kIllegalAddress;
    }
    stream.waiting.pop_front();
  }
  return stream.gpu->fault;
}

// An export that takes a live stream of the current context. The default stream
// is refused, since it would wait for the program's own work.
Result WithStream(const char* symbol, Stream stream,
                  const std::function<Result()>& body) {
  return Enter(symbol, Needs::kContext, [&] {
    const bool valid = TheState().streams.contains(stream) &&
                       !stream->destroyed && stream->gpu == &Current();
    return valid ? body() : Result::kInvalidHandle;
  });
}

Result WithEvent(const char* symbol, Event event,
                 const std::function<Result()>& body) {
  return Enter(symbol, Needs::kContext, [&] {
    return TheState().events.contains(event) ? body() : Result::kInvalidHandle;
  });
}

Result Enqueue(Stream stream, Address address, size_t bytes, Access access,
               Visitor visit) {
  const Result result = Visit(Current(), address, bytes, Access::kNone, {});
  if (result != Result::kSuccess) return result;
  stream->waiting.emplace_back([=, visit = std::move(visit)] {
    return Visit(*stream->gpu, address, bytes, access, visit);
  });
  return Result::kSuccess;
}

// A copy is asynchronous only if the host's side is page-locked.
Result EnqueueCopy(Stream stream, const void* host, Address address,
                   size_t bytes, Access access, Visitor visit) {
  const auto* range = Holding(TheState().ranges, AddressOf(host));
  if (range != nullptr &&
      (range->second.kind != Kind::kPinned ||
       bytes > range->first + range->second.size - AddressOf(host))) {
    return Result::kInvalidValue;
  }
  const Result result =
      Enqueue(stream, address, bytes, access, std::move(visit));
  if (result != Result::kSuccess || range != nullptr) return result;
  ++TheState().pageable_copies;
  return RunUntil(*stream, kAll);
}

Visitor CopyFrom(const void* host) {
  return [host](char* data, size_t offset, size_t bytes) {
    std::memcpy(data, static_cast<const char*>(host) + offset, bytes);
  };
}

}  // namespace

Result Drain(OpaqueContext& gpu) {
  for (const auto& [handle, stream] : TheState().streams) {
    if (stream->gpu == &gpu) RunUntil(*stream, kAll);
  }
  std::erase_if(TheState().streams, [](const auto& entry) {
    return entry.second->destroyed && entry.second->waiting.empty();
  });
  return gpu.fault;
}

extern "C" {

Result cuStreamCreate(Stream* stream, unsigned flags) {
  return Enter(__func__, Needs::kContext, [&] {
    if (flags != kStreamNonBlocking) return Result::kNotSupported;
    auto made = std::make_shared<OpaqueStream>();
    made->gpu = &Current();
    *stream = made.get();
    TheState().streams[*stream] = std::move(made);
    return Result::kSuccess;
  });
}

Result cuStreamSynchronize(Stream stream) {
  return WithStream(__func__, stream, [&] { return RunUntil(*stream, kAll); });
}

Result cuStreamDestroy_v2(Stream stream) {
  return WithStream(__func__, stream, [&] {
    stream->destroyed = true;  // Its work stays queued.
    return Result::kSuccess;
  });
}

Result cuEventCreate(Event* event, unsigned /*flags*/) {
  return Enter(__func__, Needs::kContext, [&] {
    auto made = std::make_unique<OpaqueEvent>();
    made->gpu = &Current();
    *event = made.get();
    TheState().events[*event] = std::move(made);
    return Result::kSuccess;
  });
}

Result cuEventRecord(Event event, Stream stream) {
  return WithStream(__func__, stream, [&] {
    if (!TheState().events.contains(event) || event->gpu != stream->gpu) {
      return Result::kInvalidHandle;
    }
    event->stream = TheState().streams[stream];
    event->position = stream->done + stream->waiting.size();
    return Result::kSuccess;
  });
}

Result cuEventQuery(Event event) {
  return WithEvent(__func__, event, [&] {
    return event->stream != nullptr && event->stream->done < event->position
               ? Result::kNotReady
               : Result::kSuccess;
  });
}

Result cuEventSynchronize(Event event) {
  return WithEvent(__func__, event, [&] {
    return event->stream == nullptr ? Result::kSuccess
                                    : RunUntil(*event->stream, event->position);
  });
}

Result cuEventDestroy_v2(Event event) {
  return WithEvent(__func__, event, [&] {
    TheState().events.erase(event);
    return Result::kSuccess;
  });
}

Result cuMemcpyHtoD_v2(Address to, const void* from, size_t bytes) {
  return Enter(__func__, Needs::kContext, [&] {
    return Visit(Current(), to, bytes, Access::kReadWrite, CopyFrom(from));
  });
}

Result cuMemcpyHtoDAsync_v2(Address to, const void* from, size_t bytes,
                            Stream stream) {
  return WithStream(__func__, stream, [&] {
    return EnqueueCopy(stream, from, to, bytes, Access::kReadWrite,
                       CopyFrom(from));
  });
}

Result cuMemcpyDtoHAsync_v2(void* to, Address from, size_t bytes,
                            Stream stream) {
  return WithStream(__func__, stream, [&] {
    return EnqueueCopy(stream, to, from, bytes, Access::kRead,
                       [to](const char* data, size_t offset, size_t count) {
                         std::memcpy(static_cast<char*>(to) + offset, data,
                                     count);
                       });
  });
}

Result cuMemsetD8Async(Address address, unsigned char value, size_t bytes,
                       Stream stream) {
  return WithStream(__func__, stream, [&] {
    return Enqueue(stream, address, bytes, Access::kReadWrite,
                   [value](char* data, size_t /*offset*/, size_t count) {
                     std::memset(data, value, count);
                   });
  });
}

}  // extern "C"

}  // namespace tensorkeep::cuda::simulated
