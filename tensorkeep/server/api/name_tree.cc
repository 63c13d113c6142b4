#include "tensorkeep/server/api/name_tree.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/ascii.h"

namespace tensorkeep {
namespace {

// Puts the length of each run of digits before it, so that "9" sorts before
// "10". If a name begins with a prefix that ends in no digit, so do their keys.
std::string SortKeyOf(std::string_view name) {
  std::string key;
  while (!name.empty()) {
    const size_t digits =
        std::ranges::find_if_not(name, absl::ascii_isdigit) - name.begin();
    if (digits > 0)
      key += {'0', static_cast<char>(digits >> 8), static_cast<char>(digits)};
    const size_t taken = std::max<size_t>(digits, 1);
    key += name.substr(0, taken);
    name.remove_prefix(taken);
  }
  return key;
}

}  // namespace

NameTree::NameTree(size_t count, NameOf name_of, std::string dividers)
    : dividers_(std::move(dividers)), order_(count) {
  std::iota(order_.begin(), order_.end(), 0);
  std::vector<std::string> keys(count);
  for (const uint32_t item : order_) keys[item] = SortKeyOf(name_of(item));
  std::sort(order_.begin(), order_.end(),
            [&](uint32_t a, uint32_t b) { return keys[a] < keys[b]; });
}

NameTree::Run NameTree::Find(NameOf name_of, std::string_view prefix) const {
  const std::string key = SortKeyOf(prefix);
  const auto first = std::partition_point(
      order_.begin(), order_.end(),
      [&](uint32_t item) { return SortKeyOf(name_of(item)) < key; });
  const auto end = std::partition_point(
      first, order_.end(),
      [&](uint32_t item) { return SortKeyOf(name_of(item)).starts_with(key); });
  return {static_cast<size_t>(first - order_.begin()),
          static_cast<size_t>(end - order_.begin())};
}

NameTree::Run NameTree::ChildAt(NameOf name_of, std::string_view prefix,
                                size_t first) const {
  const std::string_view name = name_of(order_[first]);
  const size_t divider = name.find_first_of(dividers_, prefix.size());
  if (divider == std::string_view::npos) return {first, first + 1};
  return {first, Find(name_of, name.substr(0, divider + 1)).end};
}

std::string_view NameTree::PrefixOf(NameOf name_of, Run group) const {
  const std::string_view first = name_of(order_[group.first]);
  const std::string_view last = name_of(order_[group.end - 1]);
  const std::string_view shared(first.begin(),
                                std::ranges::mismatch(first, last).in1);
  return shared.substr(0, shared.find_last_of(dividers_) + 1);
}

}  // namespace tensorkeep
