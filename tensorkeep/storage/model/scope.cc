#include "tensorkeep/storage/model/scope.h"

#include <algorithm>

namespace tensorkeep {

std::vector<Scope::Range> Scope::Ranges(const std::string& prefix,
                                        const std::string& after) const {
  // No name holds a NUL, and PostgreSQL would refuse one.
  if ((prefix + after).find('\0') != std::string::npos) return {};
  // No name holds U+0001, so this is the first that can follow `after`.
  const Range wanted = {std::max(prefix, after + '\x01'),
                        prefix + "\U0010FFFF"};
  if (!spaces_) return {wanted};
  std::vector<Range> ranges;
  for (const std::string& space : *spaces_) {
    Range range = {std::max(wanted.first, space + '/'),
                   std::min(wanted.second, PastNamespace(space))};
    if (range.first < range.second) ranges.push_back(std::move(range));
  }
  // "a-b/" sorts before "a/", though "a" sorts before "a-b".
  std::ranges::sort(ranges);
  return ranges;
}

}  // namespace tensorkeep
