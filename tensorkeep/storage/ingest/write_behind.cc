#include "tensorkeep/storage/ingest/write_behind.h"

#include <atomic>
#include <utility>

namespace tensorkeep {
namespace {

// With less than this in its own queue, it is others that fill the limit, and
// they may be idle. A stream then does better to go on in small steps.
constexpr uint64_t kBytesWorthAwaiting = 4 * kMiB;

// The total for all queues. A queue with no step may always take one, so that
// no stream starves.
std::atomic<uint64_t> queued_bytes = 0;

}  // namespace

WriteBehind::~WriteBehind() { queued_bytes -= charged_; }

bool WriteBehind::Charge(uint64_t bytes) {
  const absl::MutexLock lock(&mutex_);
  while (pending_bytes_ >= kBytesWorthAwaiting &&
         queued_bytes + bytes > kMaxQueuedBytes) {
    step_ended_.Wait(&mutex_);
  }
  charged_ += bytes;
  return (queued_bytes += bytes) <= kMaxQueuedBytes;
}

absl::Status WriteBehind::Add(Step step) {
  const absl::MutexLock lock(&mutex_);
  while (pending_steps_ > 0 && queued_bytes > kMaxQueuedBytes) {
    step_ended_.Wait(&mutex_);
  }
  ++pending_steps_;
  pending_bytes_ += charged_;
  executor_.Run(
      [this, bytes = std::exchange(charged_, 0),
       step = std::move(step)]() mutable { Finish(bytes, std::move(step)); });
  return failure_;
}

absl::Status WriteBehind::Drain() {
  const absl::MutexLock lock(&mutex_);
  while (pending_steps_ > 0) step_ended_.Wait(&mutex_);
  return failure_;
}

void WriteBehind::Finish(uint64_t bytes, Step step) {
  const absl::MutexLock lock(&mutex_);
  if (failure_.ok()) {
    mutex_.Unlock();
    absl::Status status = step();
    mutex_.Lock();
    failure_ = std::move(status);
  }
  step = nullptr;  // Frees its memory before another step is let in.
  queued_bytes -= bytes;
  --pending_steps_;
  pending_bytes_ -= bytes;
  step_ended_.SignalAll();
}

}  // namespace tensorkeep
