// Whole pages for buffers of up to a few chunks. They come and go at the speed
// of the disk, and a fresh page can cost thirty times as much as filling it.

#ifndef TENSORKEEP_TENSOR_PAGE_POOL_H_
#define TENSORKEEP_TENSOR_PAGE_POOL_H_

#include <cstddef>
#include <map>
#include <set>
#include <utility>
#include "absl/synchronization/mutex.h"
#include "tensorkeep/base/limits.h"

namespace tensorkeep {

// Keeps up to kMaxSpareBytes for reuse, and gives the rest back to the system.
// Thread-safe.
class PagePool {
 public:
  static constexpr size_t kMaxTakenBytes = 8 * kMiB;
  static constexpr size_t kMaxSpareBytes = 96 * kMiB;

  PagePool();
  ~PagePool();

  // `bytes` is from 1 to kMaxTakenBytes. Null if the system has no memory.
  char* Take(size_t bytes);
  void Return(char* data, size_t bytes);

  size_t spare_bytes();

 private:
  // Runs of spare pages. No two touch.
  void AddRun(char* start, size_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void RemoveRun(char* start, size_t bytes)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const size_t page_bytes_;
  absl::Mutex mutex_;
  std::map<char*, size_t> by_address_ ABSL_GUARDED_BY(mutex_);
  std::set<std::pair<size_t, char*>> by_size_ ABSL_GUARDED_BY(mutex_);
  size_t spare_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

// New private memory, in huge pages where the system has them; null if it has
// no memory.
char* MapPages(size_t bytes);

}  // namespace tensorkeep

#endif  // TENSORKEEP_TENSOR_PAGE_POOL_H_
