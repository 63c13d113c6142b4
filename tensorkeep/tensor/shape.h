// Shapes, boxes within them, and their sizes. All functions are pure.

#ifndef TENSORKEEP_TENSOR_SHAPE_H_
#define TENSORKEEP_TENSOR_SHAPE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorkeep/tensor/dtype.h"

namespace tensorkeep {

// Outermost dimension first. Empty is rank 0, which holds one element.
using Shape = std::vector<uint64_t>;

// "[2, 3]".
std::string FormatShape(const Shape& shape);

// "2,3", "2x3" or "[2, 3]"; "" and "[]" are rank 0. Fails with kInvalidTensor.
absl::StatusOr<Shape> ParseShape(std::string_view text);

// kInvalidTensor if the rank is too high, or the dimensions other than 0
// multiply past int64: so every stride of a valid shape is safe to compute.
absl::StatusOr<uint64_t> ElementCount(const Shape& shape);

// As ElementCount; also fails for strings, and for a part of a block.
absl::StatusOr<uint64_t> ByteSize(DType dtype, const Shape& shape);

// A rectangular part of a tensor. Both members have the tensor's rank.
struct Box {
  Shape start;
  Shape shape;

  static Box Whole(const Shape& shape) { return {Shape(shape.size()), shape}; }

  bool FitsIn(const Shape& tensor) const;

  bool operator==(const Box&) const = default;
};

// Whether the boxes, which have one rank and are not empty, share an element.
bool Overlap(const Box& a, const Box& b);

// nullopt if the boxes, which have one rank, share no element.
std::optional<Box> Intersect(const Box& a, const Box& b);

// [start, stop) along one dimension, as in Python: an absent end is the edge, a
// negative one counts from the far edge, and one past the edge is cut back.
struct Range {
  std::optional<int64_t> start;
  std::optional<int64_t> stop;
};

// Ranges for the leading dimensions; the others are taken whole.
using Slice = std::vector<Range>;

// "0:128,:" or "-1:". A bare index "5" is 5:6. Fails with kInvalidSlice.
absl::StatusOr<Slice> ParseSlice(std::string_view text);

// The box that `slice` selects of a valid `shape`. Fails with kInvalidSlice.
absl::StatusOr<Box> ResolveSlice(const Slice& slice, const Shape& shape);

}  // namespace tensorkeep

#endif  // TENSORKEEP_TENSOR_SHAPE_H_
