#include "tensorkeep/server/api/tensor_statistics.h"

#include <algorithm>
#include <limits>

#include "tensorkeep/tensor/numbers.h"

namespace tensorkeep {

size_t UnitBytes(DType dtype) {
  return NumberBytes(dtype) > 0 ? NumberBytes(dtype)
                                : InfoOf(dtype).block_bytes;
}

void ValueStatistics::Add(std::string_view bytes) {
  values_.resize(bytes.size() / NumberBytes(dtype_));
  ReadNumbers(dtype_, bytes, values_.data());
  ValueStatistics window(dtype_);  // A local, so that it stays in registers.
  for (const double value : values_) {
    if (std::isfinite(value)) {
      window.min_ = std::min(window.min_, value);
      window.max_ = std::max(window.max_, value);
      window.sum_ += value;
      ++window.finite_;
    } else {
      ++(std::isnan(value) ? nans_ : infinite_);
    }
  }
  min_ = std::min(min_, window.min_);
  max_ = std::max(max_, window.max_);
  sum_ += window.sum_;
  finite_ += window.finite_;
}

void ValueStatistics::Report(v1::BlobStats& out) const {
  out.set_finite_count(finite_);
  out.set_nan_count(nans_);
  out.set_inf_count(infinite_);
  if (finite_ == 0) return;
  out.set_min(min_);
  out.set_max(max_);
  out.set_mean(static_cast<double>(sum_ / finite_));
}

void DiffStatistics::Add(std::string_view before, std::string_view after) {
  const size_t unit = UnitBytes(from_);
  const size_t count = before.size() / unit;
  count_ += count;
  if (NumberBytes(from_) > 0) {
    if (detailed_) AddMagnitude(before, after, count);
    return AddDifferences(from_, before, to_, after, differences_);
  }
  if (before == after) return;
  for (size_t i = 0; i < count; ++i) {
    if (before.substr(i * unit, unit) != after.substr(i * unit, unit))
      ++differences_.changed;
  }
}

void DiffStatistics::AddMagnitude(std::string_view before,
                                  std::string_view after, size_t count) {
  values_.resize(2 * count);
  ReadNumbers(from_, before, values_.data());
  ReadNumbers(to_, after, values_.data() + count);
  // Locals, so that they stay in registers.
  long double of_before = 0;
  long double of_after = 0;
  long double of_difference = 0;
  for (size_t i = 0; i < count; ++i) {
    if (!std::isfinite(values_[count + i])) {
      ++nonfinite_after_;
    } else if (std::isfinite(values_[i])) {
      const long double a = values_[i];
      const long double b = values_[count + i];
      of_before += a * a;
      of_after += b * b;
      of_difference += (a - b) * (a - b);
    }
  }
  of_before_ += of_before;
  of_after_ += of_after;
  of_difference_ += of_difference;
}

void DiffStatistics::Report(v1::BlobDiff& out) const {
  out.set_count(count_);
  out.set_changed_count(differences_.changed);
  out.set_nonfinite_count(differences_.nonfinite);
  if (NumberBytes(from_) == 0) return;
  out.set_max_difference(
      std::min(differences_.largest, std::numeric_limits<double>::max()));
  if (!detailed_) return;
  v1::Magnitude& magnitude = *out.mutable_magnitude();
  magnitude.set_nonfinite_count(nonfinite_after_);
  if (const long double longer = std::max(of_before_, of_after_); longer > 0)
    magnitude.set_relative(
        static_cast<double>(std::sqrt(of_difference_ / longer)));
}

}  // namespace tensorkeep
