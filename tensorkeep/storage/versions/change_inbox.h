// Gathers the changes of a feed for a thread that deals with them in rounds.

#ifndef TENSORKEEP_STORAGE_VERSIONS_CHANGE_INBOX_H_
#define TENSORKEEP_STORAGE_VERSIONS_CHANGE_INBOX_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "tensorkeep/storage/catalog/change_feed.h"

namespace tensorkeep {

// However often a model changes between two rounds, it is named once.
// Thread-safe. The feed must outlive it.
class ChangeInbox {
 public:
  using Models = absl::flat_hash_set<std::string>;

  // In place of a model's name: any may have changed.
  static constexpr char kAny[] = "";

  explicit ChangeInbox(ChangeFeed& feed);

  // Has the same effect as a change that the feed publishes.
  void Add(std::string_view model);

  // Returns the models that have changed since the last call. If none has, it
  // waits up to `timeout` for one.
  Models Take(absl::Duration timeout);

 private:
  absl::Mutex mutex_;
  Models models_ ABSL_GUARDED_BY(mutex_);
  const std::shared_ptr<void> subscription_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_VERSIONS_CHANGE_INBOX_H_
