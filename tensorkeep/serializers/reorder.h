// Sources that put foreign bytes into our order, little-endian and row-major,
// in bounded memory. Each borrows another source, which must outlive it.

#ifndef TENSORKEEP_SERIALIZERS_REORDER_H_
#define TENSORKEEP_SERIALIZERS_REORDER_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorkeep/serializers/serializer.h"
#include "tensorkeep/tensor/device.h"
#include "tensorkeep/tensor/shape.h"
#include "tensorkeep/tensor/source.h"

namespace tensorkeep {

// Big-endian elements of a dtype with one element to a block. The two parts of
// a complex number are swapped each on its own.
class SwappedSource final : public Source {
 public:
  SwappedSource(Source& elements, DType dtype);

  uint64_t size() const override { return elements_.size(); }
  absl::StatusOr<Bytes> ReadAt(uint64_t offset) override;

 private:
  Source& elements_;
  uint32_t word_bytes_;
};

// Where the elements of a tensor lie in a source, the first of them at its
// start. The shape is valid, and its bytes can be counted in a uint64.
struct StridedView {
  Shape shape;
  std::vector<uint64_t> strides;  // In elements; one for each dimension.
  uint32_t element_bytes = 1;     // A power of two, up to 16.

  static StridedView RowMajor(Shape shape, uint32_t element_bytes);
  static StridedView ColumnMajor(Shape shape, uint32_t element_bytes);

  // Of the tensor.
  uint64_t Size() const;

  // From the first element to the end of the last; nullopt on overflow. The
  // methods below require that there is none.
  std::optional<uint64_t> Span() const;

  bool IsRowMajor() const;

  // Whether one forward pass can gather a window. It cannot if dimensions
  // interleave, as sliding windows do: then keep the source in memory.
  bool ReadsForwards() const;

  // The memory that AddReordered holds. It grows with a large tensor, so that
  // the passes stay few.
  uint64_t WindowBytes() const;

  // About how often AddReordered passes over the span.
  uint64_t Passes() const;
};

// The elements of a view, row-major. It holds one window of the result,
// allocated on the first read, and passes over `elements` for each window.
class StridedSource final : public Source {
 public:
  // `elements` hold the view's span, and a window fits at least one of them.
  // Reading requires rank 1 or more.
  StridedSource(Source& elements, StridedView view, uint64_t window_bytes);

  uint64_t size() const override { return size_; }
  absl::StatusOr<Bytes> ReadAt(uint64_t offset) override;

 private:
  // Fills the window with the result from about `offset`, and including it.
  absl::Status Fill(uint64_t offset);

  Source& elements_;
  StridedView view_;
  uint64_t size_;
  uint64_t window_bytes_;
  Buffer window_;
  uint64_t window_begin_ = 0;
  uint64_t window_end_ = 0;
};

// The elements of a view, row-major and little-endian. The caller has reserved
// view.WindowBytes().
class ReorderedSource final : public Source {
 public:
  ReorderedSource(Source& elements, DType dtype, const StridedView& view,
                  bool big_endian);

  uint64_t size() const override { return result_.size(); }
  absl::StatusOr<Bytes> ReadAt(uint64_t offset) override {
    return result_.ReadAt(offset);
  }

 private:
  RangeSource as_is_;
  StridedSource gathered_;
  Source& ordered_;
  SwappedSource swapped_;
  Source& result_;
};

// Gives `sink` a tensor of such a source.
absl::Status AddReordered(BlobSpec spec, Source& elements,
                          const StridedView& view, bool big_endian,
                          DecodeSink& sink);

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERIALIZERS_REORDER_H_
