// Implements the API's Watch, which tells clients of a model's changes.

#ifndef TENSORKEEP_SERVER_API_WATCHES_H_
#define TENSORKEEP_SERVER_API_WATCHES_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "tensorkeep/base/executor.h"
#include "tensorkeep/base/lru.h"
#include "tensorkeep/server/core/method.h"
#include "tensorkeep/storage/store/store.h"
#include "tensorkeep/storage/versions/change_inbox.h"
#include "tensorkeep/v1/watch.pb.h"

namespace tensorkeep {

// A watch sleeps until its model changes or its version expires. It also reads
// the catalog every few seconds, in case word from another replica was lost.
//
// Changes wake watches in rounds, with a pause after each, and the watches with
// one ref and cursor share a read. So neither many writes nor many watchers
// multiply the reads. Thread-safe. It must outlive its streams.
class Watches {
 public:
  explicit Watches(Store& store);
  ~Watches();

  // `wake` must outlive the stream.
  ProducerOr Open(const v1::WatchRequest& request, const WakeCall& wake);

  // Fails every watch with kInterrupted, so that its client goes elsewhere.
  void Stop();

 private:
  class Stream;
  struct Answer;

  struct Watched {
    uint64_t round = 0;  // The last in which the model changed.
    absl::flat_hash_set<const WakeCall*> streams;
  };

  void Add(const std::string& model, const WakeCall& wake);
  void Remove(const std::string& model, const WakeCall& wake);
  uint64_t RoundOf(const std::string& model);
  void WakeStreams(const ChangeInbox::Models& changed);

  // Another watch's answer to the same request if that still holds, or else
  // ReadAnswer's.
  absl::StatusOr<std::shared_ptr<const Answer>> SharedAnswer(
      const v1::WatchRequest& request, uint64_t round);
  absl::StatusOr<std::shared_ptr<const Answer>> ReadAnswer(
      const v1::WatchRequest& request, uint64_t round);

  Store& store_;
  ChangeInbox inbox_;
  std::atomic<bool> stopped_ = false;
  // Locked during a read, so that watches which wake together read once.
  std::array<absl::Mutex, 61> reading_;
  absl::Mutex mutex_;
  uint64_t last_round_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::flat_hash_map<std::string, Watched> watched_ ABSL_GUARDED_BY(mutex_);
  // By ref and cursor.
  Lru<std::pair<std::string, std::string>, std::shared_ptr<const Answer>>
      answers_ ABSL_GUARDED_BY(mutex_);
  Periodic waker_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_API_WATCHES_H_
