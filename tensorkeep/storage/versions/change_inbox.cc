#include "tensorkeep/storage/versions/change_inbox.h"

#include <utility>

namespace tensorkeep {
namespace {

constexpr size_t kMaxNamedModels = 16'384;

}  // namespace

ChangeInbox::ChangeInbox(ChangeFeed& feed)
    : subscription_(
          feed.Subscribe([this](std::string_view model) { Add(model); })) {}

void ChangeInbox::Add(std::string_view model) {
  const absl::MutexLock lock(&mutex_);
  models_.emplace(models_.size() < kMaxNamedModels ? model : kAny);
}

ChangeInbox::Models ChangeInbox::Take(absl::Duration timeout) {
  const auto any = [this]() ABSL_NO_THREAD_SAFETY_ANALYSIS {
    return !models_.empty();
  };
  const absl::MutexLock lock(&mutex_);
  mutex_.AwaitWithTimeout(absl::Condition(&any), timeout);
  return std::exchange(models_, {});
}

}  // namespace tensorkeep
