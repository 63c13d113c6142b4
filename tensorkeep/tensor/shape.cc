#include "tensorkeep/tensor/shape.h"

#include <algorithm>
#include <charconv>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"

namespace tensorkeep {
namespace {

std::string_view WithoutBrackets(std::string_view text) {
  text = Trim(text);
  if ((text.starts_with('[') && text.ends_with(']')) ||
      (text.starts_with('(') && text.ends_with(')'))) {
    text = Trim(text.substr(1, text.size() - 2));
  }
  if (text.size() > 1 && text.ends_with(',')) text.remove_suffix(1);
  return text;
}

// Blank text leaves `end` absent.
bool ParseEnd(std::string_view text, std::optional<int64_t>& end) {
  text = Trim(text);
  if (text.empty()) return true;
  const auto parsed = std::from_chars(text.begin(), text.end(), end.emplace());
  return parsed.ec == std::errc() && parsed.ptr == text.end();
}

std::optional<Range> ParseRange(std::string_view text) {
  const std::vector<std::string_view> ends = Split(text, ':');
  Range range;
  if (ends.size() > 2 || !ParseEnd(ends.front(), range.start)) return {};
  if (ends.size() == 2) {
    if (!ParseEnd(ends.back(), range.stop)) return {};
    return range;
  }
  if (!range.start || *range.start == INT64_MAX) return {};
  if (*range.start != -1) range.stop = *range.start + 1;
  return range;
}

uint64_t ResolveEnd(int64_t end, uint64_t dimension) {
  const auto size = static_cast<int64_t>(dimension);
  return std::clamp<int64_t>(end < 0 ? end + size : end, 0, size);
}

}  // namespace

std::string FormatShape(const Shape& shape) {
  std::vector<std::string> dimensions;
  for (const uint64_t size : shape) dimensions.push_back(std::to_string(size));
  return "[" + Join(dimensions, ", ") + "]";
}

absl::StatusOr<Shape> ParseShape(std::string_view text) {
  const std::string_view list = WithoutBrackets(text);
  Shape shape;
  if (list.empty()) return shape;
  const char separator = list.find('x') == std::string_view::npos ? ',' : 'x';
  for (const std::string_view field : Split(list, separator)) {
    const std::optional<uint64_t> size = ParseUint(Trim(field));
    if (!size) {
      return Error(Reason::kInvalidTensor,
                   "{} is not a shape; write it like 2,3", Quote(text));
    }
    shape.push_back(*size);
  }
  return shape;
}

absl::StatusOr<uint64_t> ElementCount(const Shape& shape) {
  if (shape.size() > kMaxRank) {
    return Error(Reason::kInvalidTensor, "rank {} is above the limit of {}",
                 shape.size(), kMaxRank);
  }
  int64_t product = 1;
  for (const uint64_t size : shape) {
    if (size != 0 && __builtin_mul_overflow(product, size, &product)) {
      return Error(Reason::kInvalidTensor,
                   "shape {} overflows a 64-bit element count",
                   FormatShape(shape));
    }
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : product;
}

absl::StatusOr<uint64_t> ByteSize(DType dtype, const Shape& shape) {
  TK_ASSIGN_OR_RETURN(const uint64_t elements, ElementCount(shape));
  const DTypeInfo& info = InfoOf(dtype);
  if (dtype == DType::kString) {
    return Error(Reason::kInvalidTensor, "strings have no fixed size");
  }
  const bool by_row = info.blocks_stay_in_rows() && !shape.empty();
  if ((by_row ? shape.back() : elements) % info.block_elements != 0) {
    return Error(Reason::kInvalidTensor,
                 "{} comes in blocks of {} elements, which {} of shape {} does "
                 "not fill",
                 info.name, info.block_elements, by_row ? "a row" : "a tensor",
                 FormatShape(shape));
  }
  int64_t bytes = 0;
  if (__builtin_mul_overflow(elements / info.block_elements, info.block_bytes,
                             &bytes)) {
    return Error(Reason::kInvalidTensor,
                 "shape {} of {} overflows a 64-bit byte count",
                 FormatShape(shape), info.name);
  }
  return bytes;
}

bool Box::FitsIn(const Shape& tensor) const {
  if (start.size() != tensor.size() || shape.size() != tensor.size()) {
    return false;
  }
  for (size_t d = 0; d < tensor.size(); ++d) {
    if (start[d] > tensor[d] || shape[d] > tensor[d] - start[d]) return false;
  }
  return true;
}

bool Overlap(const Box& a, const Box& b) {
  for (size_t d = 0; d < a.start.size(); ++d) {
    if (a.start[d] >= b.start[d] + b.shape[d] ||
        b.start[d] >= a.start[d] + a.shape[d])
      return false;
  }
  return true;
}

std::optional<Box> Intersect(const Box& a, const Box& b) {
  Box shared;
  for (size_t d = 0; d < a.start.size(); ++d) {
    const uint64_t start = std::max(a.start[d], b.start[d]);
    const uint64_t stop =
        std::min(a.start[d] + a.shape[d], b.start[d] + b.shape[d]);
    if (start >= stop) return std::nullopt;
    shared.start.push_back(start);
    shared.shape.push_back(stop - start);
  }
  return shared;
}

absl::StatusOr<Slice> ParseSlice(std::string_view text) {
  Slice slice;
  for (const std::string_view field : Split(WithoutBrackets(text), ',')) {
    const std::optional<Range> range = ParseRange(field);
    if (!range) {
      return Error(Reason::kInvalidSlice,
                   "{} is not a slice; write start:stop for each dimension, "
                   "like 0:128,: (steps are not supported)",
                   Quote(text));
    }
    slice.push_back(*range);
  }
  return slice;
}

absl::StatusOr<Box> ResolveSlice(const Slice& slice, const Shape& shape) {
  if (slice.size() > shape.size()) {
    return Error(Reason::kInvalidSlice,
                 "the slice has {} dimensions, but shape {} has {}",
                 slice.size(), FormatShape(shape), shape.size());
  }
  Box box = Box::Whole(shape);
  for (size_t d = 0; d < slice.size(); ++d) {
    const uint64_t stop =
        ResolveEnd(slice[d].stop.value_or(INT64_MAX), shape[d]);
    box.start[d] = ResolveEnd(slice[d].start.value_or(0), shape[d]);
    box.shape[d] = stop - std::min(stop, box.start[d]);
  }
  return box;
}

}  // namespace tensorkeep
