// The speed of the chunk codec, on one thread.

#ifndef TENSORKEEP_BENCH_CODEC_H_
#define TENSORKEEP_BENCH_CODEC_H_

#include "bench/measure.h"

namespace tensorkeep::bench {

// The file has bare elements of the dtype. Reports "encode" and "decode".
absl::Status MeasureCodec(const Settings& settings);

// Codes the file against the base. Reports "sorted-size" and "unsorted-size" in
// percent, and the "-encode" and "-decode" rates of each.
absl::Status MeasureDelta(const Settings& settings);

}  // namespace tensorkeep::bench

#endif  // TENSORKEEP_BENCH_CODEC_H_
