// Lets a stream hash its next chunks while the disk takes the last ones.

#ifndef TENSORKEEP_STORAGE_INGEST_WRITE_BEHIND_H_
#define TENSORKEEP_STORAGE_INGEST_WRITE_BEHIND_H_

#include <cstdint>
#include <functional>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "tensorkeep/base/executor.h"
#include "tensorkeep/base/limits.h"

namespace tensorkeep {

// The limit of all queues together. More than this measured no faster.
inline constexpr uint64_t kMaxQueuedBytes = 64 * kMiB;

// Runs steps in order, on a thread of its own. Not thread-safe. The destructor
// runs those that are queued.
class WriteBehind {
 public:
  using Step = std::function<absl::Status()>;

  ~WriteBehind();

  // Counts memory that the next step will free. All queues of the process share
  // one limit. False if that is passed: the caller should queue the step now.
  bool Charge(uint64_t bytes);

  // Past the limit, first waits for this queue's other steps. Returns the first
  // failure of a step so far; none runs after that.
  absl::Status Add(Step step);

  // Waits for every step, and returns the first failure.
  absl::Status Drain();

 private:
  void Finish(uint64_t bytes, Step step);

  uint64_t charged_ = 0;  // For the next step.
  absl::Mutex mutex_;
  size_t pending_steps_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t pending_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Status failure_ ABSL_GUARDED_BY(mutex_);
  absl::CondVar step_ended_;
  Executor executor_{1};
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_INGEST_WRITE_BEHIND_H_
