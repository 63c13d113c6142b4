// The values of elements, and casts between floating types. The functions are
// pure, and take bytes of any alignment.

#ifndef TENSORKEEP_TENSOR_NUMBERS_H_
#define TENSORKEEP_TENSOR_NUMBERS_H_

#include <cstddef>
#include <memory>
#include <string_view>

#include <cstdint>
#include "absl/status/statusor.h"
#include "tensorkeep/tensor/dtype.h"
#include "tensorkeep/tensor/source.h"

namespace tensorkeep {

// The size of one number, of which a complex element has two. 0 for strings,
// blocks, and floats of under eight bits.
size_t NumberBytes(DType dtype);

// Converts `bytes` to doubles. NumberBytes(dtype) must not be 0, and `out` must
// have room for all the numbers.
void ReadNumbers(DType dtype, std::string_view bytes, double* out);

// How the numbers of two tensors differ.
struct Differences {
  uint64_t changed = 0;
  uint64_t nonfinite =
      0;               // Of those, the ones that are not finite on both sides.
  double largest = 0;  // Among the others.
};

// Adds those between as many numbers on each side, whose NumberBytes are not 0.
// Of one dtype, numbers have changed if their bits have. Of two, all NaNs are
// alike.
void AddDifferences(DType from, std::string_view before, DType to,
                    std::string_view after, Differences& sum);

// Whether it is a real floating type of eight bits or more.
bool CanCastFrom(DType dtype);

// kInvalidRequest unless it is float16, bfloat16, float32 or float64.
absl::StatusOr<DType> ParseCastTarget(std::string_view name);

// Rounds as PyTorch does: once, to the nearest, with ties to even. `source`
// must never end a read inside an element.
std::unique_ptr<Source> Cast(std::unique_ptr<Source> source, DType from,
                             DType to);

}  // namespace tensorkeep

#endif  // TENSORKEEP_TENSOR_NUMBERS_H_
