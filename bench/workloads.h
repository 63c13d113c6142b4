// What users do through the client library, on its default settings. Each of
// these talks to the Tensorkeep at `server`, and checks what comes back.

#ifndef TENSORKEEP_BENCH_WORKLOADS_H_
#define TENSORKEEP_BENCH_WORKLOADS_H_

#include "absl/status/status.h"
#include "bench/measure.h"

namespace tensorkeep::bench {

// Reads a tensor of `size` bytes that was just read, into the same buffer.
absl::Status MeasureRead(const Settings& settings);

// Loads bench/model a second time, into new memory. Its tensors, in the order
// of their numbers, are the last `size` bytes of `file`.
absl::Status MeasureLoad(const Settings& settings);

// Puts a new tensor of `size` bytes, up to the commit's acknowledgement.
absl::Status MeasureWrite(const Settings& settings);

// Gets one small tensor `count` times, one call at a time.
absl::Status MeasureGet(const Settings& settings);

// Has `clients` threads, each with a connection of its own, put `count` new
// small tensors each.
absl::Status MeasurePuts(const Settings& settings);

// Puts `count` versions of one model, lists them, and gets each by number.
absl::Status MeasureVersions(const Settings& settings);

}  // namespace tensorkeep::bench

#endif  // TENSORKEEP_BENCH_WORKLOADS_H_
