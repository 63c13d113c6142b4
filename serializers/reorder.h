// Sources that put foreign bytes into our order, little-endian and row-major,
// in bounded memory. Each borrows another source, which must outlive it.

#ifndef TENSORKEEP_SERIALIZERS_REORDER_H_
#define TENSORKEEP_SERIALIZERS_REORDER_H_

#include <cstdint>

#include "absl/status/statusor.h"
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

// Column-major elements. It holds one window of the result, allocated on the
// first read, and makes one forward pass over `elements` for each window.
class TransposedSource final : public Source {
 public:
  // `elements` fill `shape` exactly, and a window fits at least one of them.
  // Reading requires rank 1 or more.
  TransposedSource(Source& elements, Shape shape, uint32_t element_bytes,
                   uint64_t window_bytes);

  uint64_t size() const override { return elements_.size(); }
  absl::StatusOr<Bytes> ReadAt(uint64_t offset) override;

 private:
  // Fills the window with the result from about `offset`, and including it.
  absl::Status Fill(uint64_t offset);

  Source& elements_;
  Shape shape_;
  uint32_t element_bytes_;
  uint64_t window_bytes_;
  Buffer window_;
  uint64_t window_begin_ = 0;
  uint64_t window_end_ = 0;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERIALIZERS_REORDER_H_
