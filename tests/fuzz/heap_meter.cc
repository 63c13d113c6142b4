#include "tests/fuzz/heap_meter.h"

#include <algorithm>
#include <cstddef>
#include <cstdlib>

// GCC lacks <sanitizer/allocator_interface.h>, which declares these.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" size_t __sanitizer_get_allocated_size(const volatile void* block);
extern "C" int __sanitizer_install_malloc_and_free_hooks(
    void (*on_malloc)(const volatile void*, size_t),
    void (*on_free)(const volatile void*));
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace tensorkeep::fuzz {
namespace {

thread_local int64_t held_bytes = 0;
thread_local int64_t most_held_bytes = 0;

void OnMalloc(const volatile void* /*block*/, size_t size) {
  held_bytes += static_cast<int64_t>(size);
  most_held_bytes = std::max(most_held_bytes, held_bytes);
}

void OnFree(const volatile void* block) {
  held_bytes -= static_cast<int64_t>(__sanitizer_get_allocated_size(block));
}

}  // namespace

HeapMeter::HeapMeter() : start_bytes_(held_bytes) {
  static const int kHooked =
      __sanitizer_install_malloc_and_free_hooks(OnMalloc, OnFree);
  if (kHooked == 0) std::abort();
  most_held_bytes = held_bytes;
}

uint64_t HeapMeter::peak_bytes() const {
  return most_held_bytes - start_bytes_;
}

}  // namespace tensorkeep::fuzz
