#include "tensorkeep/server/hub/wire/range.h"

#include <algorithm>
#include <limits>

#include "absl/strings/ascii.h"
#include "tensorkeep/base/error.h"

namespace tensorkeep::hub {
namespace {

// A number too large to hold is as good as the largest.
std::optional<uint64_t> ParsePosition(std::string_view text) {
  if (text.empty() || !std::ranges::all_of(text, absl::ascii_isdigit))
    return std::nullopt;
  return ParseUint(text).value_or(std::numeric_limits<uint64_t>::max());
}

}  // namespace

absl::StatusOr<std::optional<FileRange>> ParseRange(std::string_view header,
                                                    uint64_t size) {
  constexpr std::string_view kUnit = "bytes=";
  if (AsciiLower(header.substr(0, kUnit.size())) != kUnit) return std::nullopt;
  const std::vector<std::string_view> ends =
      Split(Trim(header.substr(kUnit.size())), '-');
  if (ends.size() != 2) return std::nullopt;
  const std::optional<uint64_t> first = ParsePosition(ends[0]);
  const std::optional<uint64_t> last = ParsePosition(ends[1]);

  uint64_t start = 0;
  uint64_t end = size;
  if (ends[0].empty() && last) {
    start = size - std::min(size, *last);
  } else if (first && (ends[1].empty() || (last && *last >= *first))) {
    start = *first;
    if (last && *last < size) end = *last + 1;
  } else {
    return std::nullopt;
  }
  if (start < end) return FileRange{start, end - start};
  return Error(Reason::kInvalidSlice,
               "the range {} is past the file's {} bytes", Quote(header), size);
}

}  // namespace tensorkeep::hub
