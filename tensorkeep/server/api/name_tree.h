// The tree that names make, such as "layers.2.weight" below "layers.".

#ifndef TENSORKEEP_SERVER_API_NAME_TREE_H_
#define TENSORKEEP_SERVER_API_NAME_TREE_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"

namespace tensorkeep {

// It keeps only the order of the names, in which those of any one group are
// neighbours. Numbers within names sort by value. Immutable and thread-safe.
class NameTree {
 public:
  // Gives the name of an item. It must be the same function in every call.
  using NameOf = absl::FunctionRef<std::string_view(uint32_t item)>;

  // Places in the order, from `first` up to but without `end`.
  struct Run {
    size_t size() const { return end - first; }

    size_t first = 0;
    size_t end = 0;
  };

  // A name divides after each of the characters in `dividers`, which hold no
  // digit.
  NameTree(size_t count, NameOf name_of, std::string dividers);

  std::span<const uint32_t> ItemsOf(Run run) const {
    return std::span(order_).subspan(run.first, run.size());
  }

  // The names that begin with `prefix`, which is empty or ends in a divider.
  Run Find(NameOf name_of, std::string_view prefix) const;

  // The child of the group `prefix` that begins at `first`: a group, or else
  // one name.
  Run ChildAt(NameOf name_of, std::string_view prefix, size_t first) const;

  // What all the names of a group begin with, up to their last shared divider.
  std::string_view PrefixOf(NameOf name_of, Run group) const;

  size_t memory_bytes() const { return order_.size() * sizeof(uint32_t); }

 private:
  std::string dividers_;
  std::vector<uint32_t> order_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_API_NAME_TREE_H_
