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

std::optional<uint64_t> ChangeFeed::Stamp(std::string_view model) {
  const uint64_t stamp = StampOf(model);
  return stamp % 2 == 0 ? std::optional(stamp) : std::nullopt;
}

std::atomic<uint64_t>& ChangeFeed::StampOf(std::string_view model) {
  return stamps_[std::hash<std::string_view>()(model) % stamps_.size()];
}

void ChangeFeed::Publish(std::string_view model) {
  std::atomic<uint64_t>& stamp = StampOf(model);
  stamp = (stamp | 1) + 1;
  const absl::ReaderMutexLock lock(&mutex_);
  for (const Listener& listener : listeners_) listener(model);
}

}  // namespace tensorkeep
