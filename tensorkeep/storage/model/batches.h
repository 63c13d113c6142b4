// Cuts a long list, so that no transaction takes all of it.

#ifndef TENSORKEEP_STORAGE_MODEL_BATCHES_H_
#define TENSORKEEP_STORAGE_MODEL_BATCHES_H_

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

namespace tensorkeep {

// Views of `items` in order, each of `size` but for the last. None is empty.
template <typename T>
std::vector<std::span<T>> BatchesOf(std::span<T> items, size_t size) {
  std::vector<std::span<T>> batches;
  while (!items.empty()) {
    batches.push_back(items.first(std::min(size, items.size())));
    items = items.subspan(batches.back().size());
  }
  return batches;
}

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_MODEL_BATCHES_H_
