#include "tensorkeep/storage/catalog/change_feed.h"

#include <utility>

namespace tensorkeep {

std::shared_ptr<void> ChangeFeed::Subscribe(Listener listener) {
  const absl::MutexLock lock(&mutex_);
  const auto place = listeners_.insert(listeners_.end(), std::move(listener));
  return {this, [place](ChangeFeed* feed) {
            const absl::MutexLock erasing(&feed->mutex_);
            feed->listeners_.erase(place);
          }};
}

void ChangeFeed::Publish(std::string_view model) {
  const absl::ReaderMutexLock lock(&mutex_);
  for (const Listener& listener : listeners_) listener(model);
}

}  // namespace tensorkeep
