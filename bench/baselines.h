// What the machine can do with no Tensorkeep in the way.

#ifndef TENSORKEEP_BENCH_BASELINES_H_
#define TENSORKEEP_BENCH_BASELINES_H_

#include "absl/status/status.h"
#include "bench/measure.h"

namespace tensorkeep::bench {

// Copies `size` bytes from a child process over loopback, into a buffer that an
// earlier copy has touched. It forks, so gRPC must not have started.
absl::Status MeasureTcp(const Settings& settings);

// Hashes `size` bytes on one core.
absl::Status MeasureSha256(const Settings& settings);

// Appends a small value to the new `file` and syncs it, `count` times.
absl::Status MeasureFsync(const Settings& settings);

// Writes `size` bytes to the new `file`, past the page cache if it can, and
// syncs it once.
absl::Status MeasureDisk(const Settings& settings);

// Answers empty calls on loopback until the process is killed.
absl::Status ServeBareCalls(const Settings& settings);

// Makes `count` empty calls to such a `server`, one at a time.
absl::Status MeasureBareCall(const Settings& settings);

// The same from each of `clients` connections at once.
absl::Status MeasureBareCalls(const Settings& settings);

}  // namespace tensorkeep::bench

#endif  // TENSORKEEP_BENCH_BASELINES_H_
