#include "tensorkeep/serializers/reorder.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"

namespace tensorkeep {
namespace {

constexpr uint64_t kUsualWindowBytes = 64 * kMiB;
constexpr uint64_t kMostWindows = 16;

template <size_t kWordBytes>
void ReverseWords(std::string& bytes) {
  for (size_t at = 0; at < bytes.size(); at += kWordBytes) {
    std::reverse(bytes.data() + at, bytes.data() + at + kWordBytes);
  }
}

// One dimension of a gather, with its strides in bytes.
struct Axis {
  uint64_t count = 0;
  uint64_t from_stride = 0;
  uint64_t to_stride = 0;
};

// Orders the loops, innermost first, so that source offsets ascend.
void SortBySource(std::vector<Axis>& axes) {
  std::ranges::sort(axes, {}, [](const Axis& axis) {
    return std::pair(axis.count == 1, axis.from_stride);
  });
}

template <size_t kBytes>
void CopyAlong(Axis axis, const char* from, char* to) {
  for (uint64_t i = 0; i < axis.count; ++i) {
    std::memcpy(to + i * axis.to_stride, from + i * axis.from_stride, kBytes);
  }
}

// Copies boxes of elements, asking the source once for each piece.
class Gatherer {
 public:
  Gatherer(Source& source, uint32_t element_bytes)
      : source_(source), element_bytes_(element_bytes) {}

  // The last axis is the outermost loop.
  absl::Status Gather(std::span<const Axis> axes, uint64_t from, char* to) {
    const Axis& axis = axes.back();
    if (axes.size() == 1) return GatherLine(axis, from, to);
    for (uint64_t i = 0; i < axis.count; ++i) {
      TK_RETURN_IF_ERROR(Gather(axes.first(axes.size() - 1),
                                from + i * axis.from_stride,
                                to + i * axis.to_stride));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status GatherLine(const Axis& axis, uint64_t from, char* to) {
    if (axis.from_stride == element_bytes_ &&
        axis.to_stride == element_bytes_) {
      return Copy(from, {to, axis.count * element_bytes_});
    }
    for (uint64_t left = axis.count; left > 0;) {
      TK_ASSIGN_OR_RETURN(const std::string_view ahead, From(from));
      Axis part = axis;
      if (ahead.size() < element_bytes_) {
        part.count = 1;
        TK_RETURN_IF_ERROR(Copy(from, {to, element_bytes_}));
      } else {
        const uint64_t room = ahead.size() - element_bytes_;
        part.count = axis.from_stride == 0
                         ? left
                         : std::min(left, room / axis.from_stride + 1);
        CopyElements(part, &ahead.front(), to);
      }
      left -= part.count;
      if (left == 0) break;
      from += part.count * axis.from_stride;
      to += part.count * axis.to_stride;
    }
    return absl::OkStatus();
  }

  void CopyElements(const Axis& axis, const char* from, char* to) const {
    if (element_bytes_ == 1) CopyAlong<1>(axis, from, to);
    if (element_bytes_ == 2) CopyAlong<2>(axis, from, to);
    if (element_bytes_ == 4) CopyAlong<4>(axis, from, to);
    if (element_bytes_ == 8) CopyAlong<8>(axis, from, to);
    if (element_bytes_ == 16) CopyAlong<16>(axis, from, to);
  }

  absl::Status Copy(uint64_t offset, std::span<char> out) {
    while (!out.empty()) {
      TK_ASSIGN_OR_RETURN(const std::string_view ahead, From(offset));
      const size_t count = ahead.copy(out.data(), out.size());
      out = out.subspan(count);
      offset += count;
    }
    return absl::OkStatus();
  }

  // At least one byte, which lasts until the next call.
  absl::StatusOr<std::string_view> From(uint64_t offset) {
    if (offset - piece_offset_ >= piece_.size()) {
      TK_ASSIGN_OR_RETURN(piece_, source_.ReadAt(offset));
      piece_offset_ = offset;
    }
    return piece_.view().substr(offset - piece_offset_);
  }

  Source& source_;
  uint32_t element_bytes_;
  Bytes piece_;
  uint64_t piece_offset_ = 0;
};

}  // namespace

SwappedSource::SwappedSource(Source& elements, DType dtype)
    : elements_(elements), word_bytes_(InfoOf(dtype).block_bytes) {
  if (InfoOf(dtype).kind == DTypeKind::kComplex) word_bytes_ /= 2;
}

absl::StatusOr<Bytes> SwappedSource::ReadAt(uint64_t offset) {
  const uint64_t begin = offset - offset % word_bytes_;
  TK_ASSIGN_OR_RETURN(
      std::string piece,
      elements_.ReadString(begin,
                           std::min<uint64_t>(kMaxChunkBytes, size() - begin)));
  if (word_bytes_ == 2) ReverseWords<2>(piece);
  if (word_bytes_ == 4) ReverseWords<4>(piece);
  if (word_bytes_ == 8) ReverseWords<8>(piece);
  return Bytes(std::move(piece)).Sub(offset - begin, kMaxChunkBytes);
}

StridedView StridedView::RowMajor(Shape shape, uint32_t element_bytes) {
  std::ranges::reverse(shape);
  StridedView view = ColumnMajor(std::move(shape), element_bytes);
  std::ranges::reverse(view.shape);
  std::ranges::reverse(view.strides);
  return view;
}

StridedView StridedView::ColumnMajor(Shape shape, uint32_t element_bytes) {
  StridedView view{.shape = std::move(shape), .element_bytes = element_bytes};
  uint64_t stride = 1;
  for (const uint64_t dimension : view.shape) {
    view.strides.push_back(stride);
    stride *= dimension;
  }
  return view;
}

uint64_t StridedView::Size() const {
  uint64_t size = element_bytes;
  for (const uint64_t dimension : shape) size *= dimension;
  return size;
}

std::optional<uint64_t> StridedView::Span() const {
  if (Size() == 0) return 0;
  uint64_t span = 1;
  for (size_t d = 0; d < shape.size(); ++d) {
    uint64_t reach = 0;
    if (__builtin_mul_overflow(shape[d] - 1, strides[d], &reach) ||
        __builtin_add_overflow(span, reach, &span)) {
      return std::nullopt;
    }
  }
  if (__builtin_mul_overflow(span, element_bytes, &span)) return std::nullopt;
  return span;
}

bool StridedView::IsRowMajor() const {
  uint64_t stride = 1;
  for (size_t d = shape.size(); d-- > 0; stride *= shape[d]) {
    if (shape[d] > 1 && strides[d] != stride) return Size() == 0;
  }
  return true;
}

bool StridedView::ReadsForwards() const {
  std::vector<Axis> axes;
  for (size_t d = 0; d < shape.size(); ++d) {
    if (shape[d] > 1) axes.push_back({shape[d], strides[d]});
  }
  SortBySource(axes);
  uint64_t reach = 0;
  for (const Axis& axis : axes) {
    if (axis.from_stride < reach) return false;
    reach += (axis.count - 1) * axis.from_stride;
  }
  return true;
}

uint64_t StridedView::WindowBytes() const {
  if (IsRowMajor()) return 0;
  return std::max(std::min(Size(), kUsualWindowBytes), Size() / kMostWindows);
}

uint64_t StridedView::Passes() const {
  return IsRowMajor() ? 1 : (Size() - 1) / WindowBytes() + 1;
}

StridedSource::StridedSource(Source& elements, StridedView view,
                             uint64_t window_bytes)
    : elements_(elements),
      view_(std::move(view)),
      size_(view_.Size()),
      window_bytes_(window_bytes) {}

absl::StatusOr<Bytes> StridedSource::ReadAt(uint64_t offset) {
  if (offset < window_begin_ || offset >= window_end_) {
    TK_RETURN_IF_ERROR(Fill(offset));
  }
  // A copy, since the caller may hold it while the window moves on.
  return Bytes(
      std::string(window_.data() + (offset - window_begin_),
                  std::min<uint64_t>(kMaxChunkBytes, window_end_ - offset)));
}

absl::Status StridedSource::Fill(uint64_t offset) {
  if (window_.size() == 0) {
    TK_ASSIGN_OR_RETURN(window_, HostDevice().Allocate(window_bytes_));
  }
  // A window is a box of the tensor. It takes one index of each outer dimension
  // whose rows are too large for it, a range of the next dimension, and the
  // whole of the remaining ones.
  std::vector<Axis> axes;
  uint64_t from = 0;
  uint64_t begin = 0;
  uint64_t to_stride = size_;
  for (size_t d = 0; d < view_.shape.size(); ++d) {
    const uint64_t from_stride = view_.strides[d] * view_.element_bytes;
    uint64_t count = view_.shape[d];
    to_stride /= count;
    if (axes.empty()) {
      const uint64_t index = (offset - begin) / to_stride;
      from += index * from_stride;
      begin += index * to_stride;
      count = std::min(count - index, window_bytes_ / to_stride);
    }
    if (count > 0) axes.push_back({count, from_stride, to_stride});
  }
  const uint64_t end = begin + axes.front().count * axes.front().to_stride;
  SortBySource(axes);
  while (axes.size() > 1 && axes.back().count == 1) axes.pop_back();

  window_end_ = 0;  // A failure leaves no window.
  TK_RETURN_IF_ERROR(Gatherer(elements_, view_.element_bytes)
                         .Gather(axes, from, window_.data()));
  window_begin_ = begin;
  window_end_ = end;
  return absl::OkStatus();
}

ReorderedSource::ReorderedSource(Source& elements, DType dtype,
                                 const StridedView& view, bool big_endian)
    : as_is_(elements, 0, view.Size()),
      gathered_(elements, view, view.WindowBytes()),
      ordered_(view.IsRowMajor() ? static_cast<Source&>(as_is_) : gathered_),
      swapped_(ordered_, dtype),
      result_(big_endian ? swapped_ : ordered_) {}

absl::Status AddReordered(BlobSpec spec, Source& elements,
                          const StridedView& view, bool big_endian,
                          DecodeSink& sink) {
  ReorderedSource reordered(elements, spec.dtype, view, big_endian);
  return sink.AddConverted(std::move(spec), reordered);
}

}  // namespace tensorkeep
