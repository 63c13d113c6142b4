// Tells the parts of a server which models have just changed.

#ifndef TENSORKEEP_STORAGE_CATALOG_CHANGE_FEED_H_
#define TENSORKEEP_STORAGE_CATALOG_CHANGE_FEED_H_

#include <functional>
#include <list>
#include <memory>
#include <string_view>
#include "absl/synchronization/mutex.h"

namespace tensorkeep {

// A model is published when its versions, tags or pins have changed. A change
// by this server is published before its write returns. One by another replica
// comes a moment later, or is lost, so a listener must also poll now and then.
// Thread-safe.
class ChangeFeed {
 public:
  // It holds up writes, so it must be quick, and must use neither the catalog
  // nor the feed. An empty `model` means that any may have changed.
  using Listener = std::function<void(std::string_view model)>;

  // `listener` is called, on any thread, for as long as the result lives. That
  // must not outlive the feed.
  [[nodiscard]] std::shared_ptr<void> Subscribe(Listener listener);

  void Publish(std::string_view model);

 private:
  absl::Mutex mutex_;
  std::list<Listener> listeners_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_CHANGE_FEED_H_
