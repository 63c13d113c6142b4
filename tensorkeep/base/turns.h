// Lets threads that queue for one resource do each other's work, so that they
// share its fixed costs, such as a sync.

#ifndef TENSORKEEP_BASE_TURNS_H_
#define TENSORKEEP_BASE_TURNS_H_

#include <algorithm>
#include <deque>
#include <span>
#include <string>
#include <vector>
#include "absl/container/node_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"

namespace tensorkeep {

// Each key has a queue of its own, which is served in order. Thread-safe.
template <typename Job>
class Turns {
 public:
  // Is given the jobs at the front of a queue. It does at least the first, and
  // returns how many it did.
  using Work = absl::FunctionRef<size_t(std::span<Job* const>)>;

  // `Work` is given at most `max_jobs` at once.
  explicit Turns(size_t max_jobs) : max_jobs_(max_jobs) {}

  // Returns once `job` is done: by `work`, or by that of an earlier caller.
  void Take(const std::string& key, Job& job, Work work) {
    Waiter self{&job};
    const std::vector<Job*> jobs = AwaitFront(key, self);
    if (!jobs.empty()) Leave(key, work(jobs));
  }

 private:
  struct Waiter {
    Job* job;
    bool done = false;
    absl::CondVar wake;
  };

  // The jobs to do, or none if another thread has done this one.
  std::vector<Job*> AwaitFront(const std::string& key, Waiter& self) {
    const absl::MutexLock lock(&mutex_);
    std::deque<Waiter*>& queue = queues_[key];
    queue.push_back(&self);
    while (!self.done && queue.front() != &self) self.wake.Wait(&mutex_);
    if (self.done) return {};
    std::vector<Job*> jobs(std::min(queue.size(), max_jobs_));
    for (size_t i = 0; i < jobs.size(); ++i) jobs[i] = queue[i]->job;
    return jobs;
  }

  void Leave(const std::string& key, size_t count) {
    const absl::MutexLock lock(&mutex_);
    std::deque<Waiter*>& queue = queues_[key];
    // The next in line is woken first, so that the resource does not lie idle.
    if (count < queue.size()) queue[count]->wake.Signal();
    for (; count > 0; --count, queue.pop_front()) {
      queue.front()->done = true;
      queue.front()->wake.Signal();
    }
    if (queue.empty()) queues_.erase(key);
  }

  const size_t max_jobs_;
  absl::Mutex mutex_;
  absl::node_hash_map<std::string, std::deque<Waiter*>> queues_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_BASE_TURNS_H_
