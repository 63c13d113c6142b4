#include "tensorkeep/serializers/reorder.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "tensorkeep/tensor/error.h"
#include "tensorkeep/tensor/limits.h"

namespace tensorkeep {
namespace {

template <size_t kWordBytes>
void ReverseWords(std::string& bytes) {
  for (size_t at = 0; at < bytes.size(); at += kWordBytes) {
    std::reverse(bytes.data() + at, bytes.data() + at + kWordBytes);
  }
}

// Copies elements from ascending offsets, asking the source once for each
// piece.
class ElementReader {
 public:
  explicit ElementReader(Source& source) : source_(source) {}

  absl::Status Copy(uint64_t offset, std::span<char> out) {
    while (!out.empty()) {
      if (offset - piece_offset_ >= piece_.size()) {
        TK_ASSIGN_OR_RETURN(piece_, source_.ReadAt(offset));
        piece_offset_ = offset;
      }
      const size_t count =
          piece_.view().copy(out.data(), out.size(), offset - piece_offset_);
      out = out.subspan(count);
      offset += count;
    }
    return absl::OkStatus();
  }

 private:
  Source& source_;
  Bytes piece_;
  uint64_t piece_offset_ = 0;
};

// One dimension of a gather, with its strides in bytes.
struct Axis {
  uint64_t count = 0;
  uint64_t from_stride = 0;
  uint64_t to_stride = 0;
};

// The last axis is the outermost loop, so that column-major offsets ascend.
absl::Status Gather(std::span<const Axis> axes, ElementReader& reader,
                    uint64_t from, std::span<char> to) {
  const Axis& axis = axes.back();
  for (uint64_t i = 0; i < axis.count; ++i) {
    const uint64_t next = from + i * axis.from_stride;
    const std::span<char> out(to.data() + i * axis.to_stride, to.size());
    TK_RETURN_IF_ERROR(axes.size() == 1 ? reader.Copy(next, out)
                                        : Gather(axes.first(axes.size() - 1),
                                                 reader, next, out));
  }
  return absl::OkStatus();
}

}  // namespace

SwappedSource::SwappedSource(Source& elements, DType dtype)
    : elements_(elements), word_bytes_(InfoOf(dtype).block_bytes) {
  if (dtype == DType::kComplex64 || dtype == DType::kComplex128) {
    word_bytes_ /= 2;
  }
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

TransposedSource::TransposedSource(Source& elements, Shape shape,
                                   uint32_t element_bytes,
                                   uint64_t window_bytes)
    : elements_(elements),
      shape_(std::move(shape)),
      element_bytes_(element_bytes),
      window_bytes_(window_bytes) {}

absl::StatusOr<Bytes> TransposedSource::ReadAt(uint64_t offset) {
  if (offset < window_begin_ || offset >= window_end_) {
    TK_RETURN_IF_ERROR(Fill(offset));
  }
  // A copy, since the caller may hold it while the window moves on.
  return Bytes(
      std::string(window_.data() + (offset - window_begin_),
                  std::min<uint64_t>(kMaxChunkBytes, window_end_ - offset)));
}

absl::Status TransposedSource::Fill(uint64_t offset) {
  if (window_.size() == 0) {
    TK_ASSIGN_OR_RETURN(window_, HostDevice().Allocate(window_bytes_));
  }
  // A window is a box: one index of each dimension whose rows are too long for
  // it, a range of the next dimension, and all of the others.
  std::vector<Axis> axes;
  uint64_t from = 0;
  uint64_t begin = 0;
  uint64_t from_stride = element_bytes_;
  uint64_t to_stride = size();
  for (const uint64_t dimension : shape_) {
    to_stride /= dimension;
    uint64_t count = dimension;
    if (axes.empty()) {
      const uint64_t index = (offset - begin) / to_stride;
      from += index * from_stride;
      begin += index * to_stride;
      count = std::min(dimension - index, window_bytes_ / to_stride);
    }
    if (count > 0) axes.push_back({count, from_stride, to_stride});
    from_stride *= dimension;
  }

  window_end_ = 0;  // A failure leaves no window.
  ElementReader reader(elements_);
  TK_RETURN_IF_ERROR(
      Gather(axes, reader, from, window_.span().first(element_bytes_)));
  window_begin_ = begin;
  window_end_ = begin + axes.front().count * axes.front().to_stride;
  return absl::OkStatus();
}

}  // namespace tensorkeep
