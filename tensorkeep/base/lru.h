// A map that knows which of its entries was used longest ago.

#ifndef TENSORKEEP_BASE_LRU_H_
#define TENSORKEEP_BASE_LRU_H_

#include <cstdint>
#include <list>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace tensorkeep {

// Each entry has a cost. Not thread-safe.
template <typename Key, typename Value>
class Lru {
 public:
  // Counts as a use. nullptr if it is absent.
  const Value* Find(const Key& key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return &found->second->value;
  }

  // Counts as no use.
  bool Contains(const Key& key) const { return index_.contains(key); }

  void Put(const Key& key, Value value, uint64_t cost) {
    Erase(key);
    index_[key] =
        entries_.insert(entries_.begin(), {key, std::move(value), cost});
    cost_ += cost;
  }

  void Erase(const Key& key) {
    const auto node = index_.extract(key);
    if (node.empty()) return;
    cost_ -= node.mapped()->cost;
    entries_.erase(node.mapped());
  }

  // Drops the oldest until the rest cost at most `limit`.
  void Trim(uint64_t limit) {
    while (cost_ > limit) EraseOldest();
  }

  // These require !empty().
  const Key& oldest_key() const { return entries_.back().key; }
  const Value& oldest() const { return entries_.back().value; }
  void EraseOldest() { Erase(entries_.back().key); }

  bool empty() const { return entries_.empty(); }
  uint64_t cost() const { return cost_; }

 private:
  struct Entry {
    Key key;
    Value value;
    uint64_t cost;
  };

  std::list<Entry> entries_;
  absl::flat_hash_map<Key, typename std::list<Entry>::iterator> index_;
  uint64_t cost_ = 0;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_BASE_LRU_H_
