// Tells the parts of a server which models have just changed.

#ifndef TENSORKEEP_STORAGE_CATALOG_CHANGE_FEED_H_
#define TENSORKEEP_STORAGE_CATALOG_CHANGE_FEED_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>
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

  // For an engine that is not shared, and commits one transaction at a time:
  // call this before readers can see the change, and Publish after.
  void Foretell(std::string_view model) { StampOf(model) |= 1; }

  // On such an engine, a read that began after a stamp was taken is up to date
  // for as long as the model has that stamp. nullopt while a change is being
  // committed. It does not block.
  std::optional<uint64_t> Stamp(std::string_view model);

 private:
  std::atomic<uint64_t>& StampOf(std::string_view model);

  // Odd while a change is being committed. Models share them.
  std::array<std::atomic<uint64_t>, 4096> stamps_{};
  absl::Mutex mutex_;
  std::list<Listener> listeners_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_CHANGE_FEED_H_
