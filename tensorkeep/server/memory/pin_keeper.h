// Keeps in memory the weight sets that users have pinned in the catalog.

#ifndef TENSORKEEP_SERVER_MEMORY_PIN_KEEPER_H_
#define TENSORKEEP_SERVER_MEMORY_PIN_KEEPER_H_

#include <atomic>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "tensorkeep/base/executor.h"
#include "tensorkeep/server/memory/residency.h"
#include "tensorkeep/storage/versions/change_inbox.h"

namespace tensorkeep {

// A background thread reads the catalog's pins at the start, after any change
// that the feed tells of, when a pinned version expires, and every few seconds
// in case word from another replica was lost. So pins are loaded after a
// restart, and follow tags. A failed load is retried. Thread-safe.
class PinKeeper {
 public:
  PinKeeper(Store& store, Residency& residency);
  ~PinKeeper();

  // Implement the API's Pin and Unpin. A pin that cannot be loaded is not
  // recorded. Unpin fails with kInvalidRequest if only other pins keep the ref.
  absl::StatusOr<v1::PinResponse> Pin(const v1::PinRequest& request,
                                      const CancelCheck& cancel_check);
  absl::StatusOr<v1::UnpinResponse> Unpin(const v1::UnpinRequest& request);

  // Lists every pin, with the reason if this server has not loaded it.
  absl::StatusOr<std::vector<v1::PinInfo>> List();

  // Releases the pins that have left the catalog, and returns the others.
  absl::StatusOr<std::vector<v1::PinInfo>> DropEnded();

 private:
  // The followed ref, the ref, the set and the device. A moved tag thus makes a
  // new key, and the old version is released before the new one is loaded.
  using Key = std::tuple<std::string, std::string, std::string, std::string>;

  static constexpr const char* kLoading = "it is being loaded";

  struct State {
    std::optional<Placement> placement;
    std::string problem = kLoading;
    absl::Time next_try = absl::InfinitePast();  // Infinite while loading.
  };

  static Key KeyOf(const v1::PinInfo& pin);

  // Returns how long the pins will stay as they are if nothing is written.
  absl::Duration FollowCatalog();
  absl::Duration UntilFirstExpiry(const std::vector<v1::PinInfo>& pins);
  void AwaitChange(absl::Duration timeout);
  bool HasLoadDue();
  bool Claim(const v1::PinInfo& pin);
  void Load(const v1::PinInfo& pin);
  absl::Status RefuseIfStillPinned(const v1::UnpinRequest& request,
                                   const std::string& alias);
  void Keep(const v1::PinInfo& pin, absl::StatusOr<Placement> placement);

  Store& store_;
  Residency& residency_;
  ChangeInbox inbox_;
  std::atomic<bool> stopping_ = false;
  absl::Mutex mutex_;
  std::map<Key, State> states_ ABSL_GUARDED_BY(mutex_);
  // Only `watcher_` uses these. A version never gains a time to live, so the
  // refs that were found to have none need no second look.
  absl::Duration quiet_time_;
  std::set<std::string> lasting_refs_;
  Periodic watcher_;
  Executor loaders_{4};
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_MEMORY_PIN_KEEPER_H_
