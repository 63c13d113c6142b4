// What all the measurements share: their settings, clocks, data and output.

#ifndef TENSORKEEP_BENCH_MEASURE_H_
#define TENSORKEEP_BENCH_MEASURE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace tensorkeep::bench {

// The size of a small value, in bytes.
inline constexpr size_t kSmallBytes = 4096;

// Each measurement reads only those that it needs.
struct Settings {
  std::string server;
  std::string file;
  std::string base;
  std::string dtype;
  size_t size = 0;
  size_t count = 0;
  size_t clients = 0;
};

using Work = std::function<absl::Status()>;

// Bytes that neither compress nor repeat. The same seed gives the same ones.
std::vector<uint8_t> Noise(size_t size, uint64_t seed);

// A seed that no earlier run used, so that a store cannot deduplicate its data.
uint64_t FreshSeed();

// Runs work(0) to work(threads - 1) at once, and returns the first failure.
absl::Status InParallel(size_t threads,
                        const std::function<absl::Status(size_t)>& work);

absl::StatusOr<double> SecondsOf(const Work& work);

// Each of these times `work`, and prints the line "<name> <figure>".
absl::Status ReportSeconds(std::string_view name, const Work& work);
absl::Status ReportGigabytesPerSecond(std::string_view name, size_t bytes,
                                      const Work& work);
absl::Status ReportRate(std::string_view name, size_t count, const Work& work);

// Runs `work` `count` times, after a tenth as many to warm up.
absl::Status ReportMedianMicroseconds(std::string_view name, size_t count,
                                      const Work& work);

// Fails unless the two are equal.
absl::Status ExpectSame(std::span<const uint8_t> actual,
                        std::span<const uint8_t> expected);

}  // namespace tensorkeep::bench

#endif  // TENSORKEEP_BENCH_MEASURE_H_
