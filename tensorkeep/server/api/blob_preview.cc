// One tensor's statistics, histogram and heat map.

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <vector>

#include "tensorkeep/server/api/handlers.h"
#include "tensorkeep/server/api/windows.h"

namespace tensorkeep {
namespace {

constexpr uint64_t kHistogramBins = 64;
constexpr uint64_t kMaxHeatRows = 64;
constexpr uint64_t kMaxHeatColumns = 128;

// Shrinks a matrix whose numbers come in row-major order.
class HeatMapper {
 public:
  HeatMapper(const Shape& shape, uint64_t count) {
    const auto is_long = [](uint64_t length) { return length > 1; };
    if (std::ranges::count_if(shape, is_long) > 1)
      height_ = *std::ranges::find_if(shape, is_long);
    width_ = count / height_;
    rows_ = std::min(height_, kMaxHeatRows);
    columns_ = std::min(width_, kMaxHeatColumns);
    cells_.resize(rows_ * columns_);
  }

  void Add(std::span<const double> values) {
    while (!values.empty()) {
      const uint64_t column = x_ * columns_ / width_;
      const uint64_t next_x = ((column + 1) * width_ + columns_ - 1) / columns_;
      const size_t run = std::min<uint64_t>(next_x - x_, values.size());
      double& cell = cells_[y_ * rows_ / height_ * columns_ + column];
      for (const double value : values.first(run)) {
        // No comparison with a NaN holds, so a cell that has become one stays.
        if (!std::isfinite(value)) {
          cell = std::numeric_limits<double>::quiet_NaN();
        } else if (std::abs(value) > std::abs(cell)) {
          cell = value;
        }
      }
      values = values.subspan(run);
      x_ = (x_ + run) % width_;
      if (x_ == 0) ++y_;
    }
  }

  void Report(v1::PreviewBlobResponse::HeatMap& out) const {
    out.set_rows(rows_);
    out.set_columns(columns_);
    out.mutable_cells()->Add(cells_.begin(), cells_.end());
  }

 private:
  uint64_t height_ = 1;
  uint64_t width_;
  uint64_t rows_;
  uint64_t columns_;
  uint64_t x_ = 0;
  uint64_t y_ = 0;
  std::vector<double> cells_;
};

// What can be gathered only once the range and the mean are known.
class Distribution {
 public:
  // It works with halves, whose differences cannot overflow.
  explicit Distribution(const v1::BlobStats& stats)
      : half_min_(stats.min() / 2),
        half_mean_(stats.mean() / 2),
        half_range_(stats.max() / 2 - half_min_),
        count_(stats.finite_count()),
        bins_(half_range_ > 0 ? kHistogramBins : 1) {}

  void Add(std::span<const double> values) {
    const double unit = half_range_ > 0 ? half_range_ : 1;
    double squares = 0;
    for (const double value : values) {
      if (!std::isfinite(value)) continue;
      zeros_ += value == 0 ? 1 : 0;
      const double deviation = (value / 2 - half_mean_) / unit;
      squares += deviation * deviation;
      const auto bin =
          static_cast<size_t>((value / 2 - half_min_) / unit * kHistogramBins);
      ++bins_[std::min(bin, bins_.size() - 1)];
    }
    squares_ += squares;
  }

  void Report(v1::PreviewBlobResponse& out) const {
    if (count_ == 0) return;
    out.set_zero_count(zeros_);
    out.set_standard_deviation(
        2 * std::sqrt(squares_ / static_cast<double>(count_)) * half_range_);
    out.mutable_histogram()->Add(bins_.begin(), bins_.end());
  }

 private:
  const double half_min_;
  const double half_mean_;
  const double half_range_;
  const uint64_t count_;
  std::vector<uint64_t> bins_;
  uint64_t zeros_ = 0;
  double squares_ = 0;  // In units of the range.
};

}  // namespace

absl::StatusOr<v1::PreviewBlobResponse> PreviewBlob(
    VersionOpener& opener, const v1::PreviewBlobRequest& request,
    const CancelCheck& cancel_check) {
  Selectors selectors;
  selectors.Add()->set_name(request.name());
  TK_ASSIGN_OR_RETURN(
      const OpenedVersion opened,
      opener.OpenBlobs(request.ref(), request.set(), selectors));
  TK_ASSIGN_OR_RETURN(const BlobEntry* blob,
                      opened.indexed().FindBlob(*opened.set, request.name()));
  const BlobSpec& spec = blob->spec;
  v1::PreviewBlobResponse out;
  DescribeBriefly(*blob, out.mutable_spec());
  if (!HasNumbers(spec) || spec.bytes == 0) return out;

  ValueStatistics statistics(spec.dtype);
  TK_RETURN_IF_ERROR(
      Windows::ForEach(*opened.reader, *blob, cancel_check,
                       [&](std::string_view bytes) { statistics.Add(bytes); }));
  statistics.Report(*out.mutable_stats());

  const size_t number_bytes = NumberBytes(spec.dtype);
  HeatMapper heat(spec.shape, spec.bytes / number_bytes);
  Distribution distribution(out.stats());
  std::vector<double> values;
  TK_RETURN_IF_ERROR(Windows::ForEach(
      *opened.reader, *blob, cancel_check, [&](std::string_view bytes) {
        values.resize(bytes.size() / number_bytes);
        ReadNumbers(spec.dtype, bytes, values.data());
        heat.Add(values);
        distribution.Add(values);
      }));
  heat.Report(*out.mutable_heat_map());
  distribution.Report(out);
  return out;
}

}  // namespace tensorkeep
