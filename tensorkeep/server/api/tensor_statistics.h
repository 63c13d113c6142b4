// Statistics of one tensor's values, and of the differences between two,
// gathered a window at a time. Neither class is thread-safe.

#ifndef TENSORKEEP_SERVER_API_TENSOR_STATISTICS_H_
#define TENSORKEEP_SERVER_API_TENSOR_STATISTICS_H_

#include <cmath>
#include <cstdint>
#include <string_view>
#include <vector>

#include "tensorkeep/tensor/dtype.h"
#include "tensorkeep/tensor/numbers.h"
#include "tensorkeep/v1/inspect.pb.h"

namespace tensorkeep {

// The size of the unit that is counted: one number, or else one block.
size_t UnitBytes(DType dtype);

class ValueStatistics {
 public:
  // NumberBytes(dtype) must not be 0.
  explicit ValueStatistics(DType dtype) : dtype_(dtype) {}

  void Add(std::string_view bytes);
  void Report(v1::BlobStats& out) const;

 private:
  DType dtype_;
  std::vector<double> values_;
  uint64_t finite_ = 0;
  uint64_t nans_ = 0;
  uint64_t infinite_ = 0;
  double min_ = HUGE_VAL;
  double max_ = -HUGE_VAL;
  long double sum_ = 0;  // Wide enough for any float64 tensor.
};

class DiffStatistics {
 public:
  // The dtypes must be equal, or both have a NumberBytes.
  // A `detailed` one also reports the magnitude, which takes longer.
  DiffStatistics(DType before, DType after, bool detailed = false)
      : from_(before), to_(after), detailed_(detailed) {}

  // Both must have the same number of units.
  void Add(std::string_view before, std::string_view after);
  void Report(v1::BlobDiff& out) const;

 private:
  void AddMagnitude(std::string_view before, std::string_view after,
                    size_t count);

  DType from_;
  DType to_;
  bool detailed_;
  uint64_t count_ = 0;
  Differences differences_;
  std::vector<double> values_;
  uint64_t nonfinite_after_ = 0;
  // Sums of squares, wide enough for any float64 tensor.
  long double of_before_ = 0;
  long double of_after_ = 0;
  long double of_difference_ = 0;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_API_TENSOR_STATISTICS_H_
