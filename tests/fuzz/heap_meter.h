#ifndef TENSORKEEP_TESTS_FUZZ_HEAP_METER_H_
#define TENSORKEEP_TESTS_FUZZ_HEAP_METER_H_

#include <cstdint>

namespace tensorkeep::fuzz {

// Watches the heap of its thread through AddressSanitizer's allocator. Only the
// newest meter of a thread is right.
class HeapMeter {
 public:
  HeapMeter();

  // The most that has been held at once, beyond what was held at the start.
  uint64_t peak_bytes() const;

 private:
  int64_t start_bytes_;
};

}  // namespace tensorkeep::fuzz

#endif  // TENSORKEEP_TESTS_FUZZ_HEAP_METER_H_
