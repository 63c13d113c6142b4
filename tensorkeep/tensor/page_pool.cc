#include "tensorkeep/tensor/page_pool.h"

#include <sys/mman.h>
#include <unistd.h>
#include <algorithm>
#include <iterator>
#include <vector>

namespace tensorkeep {
namespace {

// Mapped together, buffers lie in huge pages, which a disk takes as a few
// segments instead of hundreds.
constexpr size_t kSlabBytes = 16 * kMiB;

}  // namespace

char* MapPages(size_t bytes) {
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) return nullptr;
  madvise(data, bytes, MADV_HUGEPAGE);
  return static_cast<char*>(data);
}

PagePool::PagePool() : page_bytes_(sysconf(_SC_PAGESIZE)) {}

PagePool::~PagePool() {
  for (const auto& [start, bytes] : by_address_) munmap(start, bytes);
}

char* PagePool::Take(size_t bytes) {
  bytes = RoundUp(bytes, page_bytes_);
  const absl::MutexLock lock(&mutex_);
  std::pair<size_t, char*> run(bytes, nullptr);
  if (const auto fit = by_size_.lower_bound(run); fit != by_size_.end()) {
    run = *fit;
    RemoveRun(run.second, run.first);
  } else {
    run = {kSlabBytes, MapPages(kSlabBytes)};
  }
  const auto [size, start] = run;
  if (start != nullptr && size > bytes) AddRun(start + bytes, size - bytes);
  return start;
}

void PagePool::Return(char* data, size_t bytes) {
  std::vector<std::pair<size_t, char*>> unwanted;
  {
    const absl::MutexLock lock(&mutex_);
    AddRun(data, RoundUp(bytes, page_bytes_));
    // The shortest runs are of the least use.
    while (spare_bytes_ > kMaxSpareBytes) {
      const auto [size, start] = *by_size_.begin();
      const size_t cut = std::min(
          size, RoundUp(spare_bytes_ - kMaxSpareBytes, kHugePageBytes));
      RemoveRun(start, size);
      if (cut < size) AddRun(start + cut, size - cut);
      unwanted.emplace_back(cut, start);
    }
  }
  for (const auto& [size, start] : unwanted) munmap(start, size);
}

size_t PagePool::spare_bytes() {
  const absl::MutexLock lock(&mutex_);
  return spare_bytes_;
}

void PagePool::AddRun(char* start, size_t bytes) {
  if (const auto next = by_address_.find(start + bytes);
      next != by_address_.end()) {
    bytes += next->second;
    RemoveRun(next->first, next->second);
  }
  if (const auto later = by_address_.lower_bound(start);
      later != by_address_.begin()) {
    if (const auto [before, size] = *std::prev(later); before + size == start) {
      RemoveRun(before, size);
      start = before;
      bytes += size;
    }
  }
  by_address_[start] = bytes;
  by_size_.emplace(bytes, start);
  spare_bytes_ += bytes;
}

void PagePool::RemoveRun(char* start, size_t bytes) {
  by_address_.erase(start);
  by_size_.erase({bytes, start});
  spare_bytes_ -= bytes;
}

}  // namespace tensorkeep
