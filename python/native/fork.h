// gRPC, the CUDA driver and our own locks are unusable in the child of a fork,
// once the parent has used them. Everything here is thread-safe.

#ifndef TENSORKEEP_PYTHON_NATIVE_FORK_H_
#define TENSORKEEP_PYTHON_NATIVE_FORK_H_

#include <memory>
#include <utility>

namespace tensorkeep::python {

// Call once, when the module loads.
void WatchForks();

// Call before any work with the client or a device.
void NoteWork();

// Whether this process is a fork of one that did such work. It may then use
// neither a client nor the host's allocator. A GPU refuses by itself.
bool ForkedAfterWork();

// A shared T that is never destroyed in a fork, where its destructor could wait
// for a lock or a thread that stayed behind.
template <typename T, typename... Args>
std::shared_ptr<T> MakeForkSafe(Args&&... args) {
  return {new T(std::forward<Args>(args)...), [](T* value) {
            if (!ForkedAfterWork()) delete value;
          }};
}

}  // namespace tensorkeep::python

#endif  // TENSORKEEP_PYTHON_NATIVE_FORK_H_
