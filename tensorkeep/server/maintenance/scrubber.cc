#include "tensorkeep/server/maintenance/scrubber.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "tensorkeep/base/error.h"
#include "tensorkeep/server/core/logging.h"
#include "tensorkeep/server/core/method.h"
#include "tensorkeep/storage/maintenance/scrub.h"

namespace tensorkeep {
namespace {

// Each read counts as at least this much, since a smaller one is no cheaper.
constexpr uint64_t kMinScrubChargeBytes = 4 * kKiB;

constexpr absl::Duration kMinScrubPause = absl::Milliseconds(10);
constexpr absl::Duration kScrubRetryPause = absl::Minutes(1);

void LogScrubDamage(const ScrubDamage& damage) {
  std::vector<std::string> refs(damage.refs.size());
  std::ranges::transform(damage.refs, refs.begin(), Quote);
  if (damage.version_count > refs.size()) {
    refs.push_back(
        fmt::format("and {} more", damage.version_count - refs.size()));
  }
  Log(LogLevel::kError, "the scrub found damage: {}{}; it hurts {}",
      damage.cause,
      damage.count > 1 ? fmt::format(" (1 of {} chunks)", damage.count) : "",
      refs.empty() ? "no version" : Join(refs, ", "));
}

void LogScrubNotice(const std::string& fault) {
  Log(LogLevel::kWarning, "the scrub found a fault that harms no version: {}",
      fault);
}

}  // namespace

Scrubber::Scrubber(Store& store, Metrics& metrics,
                   const MaintenanceOptions& options)
    : store_(store), metrics_(metrics), options_(options) {
  if (options.scrub_interval == absl::InfiniteDuration()) return;
  passes_.Start(absl::ZeroDuration(), [this, last = absl::Status()]() mutable {
    const absl::StatusOr<absl::Duration> wait = RunIfDue();
    // Damage to the catalog is logged by DamageWatch, and lasts.
    if (!store_.catalog().damage().status().ok()) return kScrubRetryPause;
    if (IsNewFailure(wait.status(), last) && !passes_.stopping()) {
      Log(LogLevel::kWarning, "the scrub is held up: {}",
          MessageOf(wait.status()));
    }
    return wait.value_or(kScrubRetryPause);
  });
}

absl::StatusOr<absl::Duration> Scrubber::RunIfDue() {
  TK_ASSIGN_OR_RETURN(const std::shared_ptr<void> claim,
                      store_.catalog().TryClaim(Catalog::Duty::kScrub));
  if (claim == nullptr)
    return std::min(kScrubRetryPause, options_.scrub_interval);
  TK_ASSIGN_OR_RETURN(const absl::Duration wait,
                      TimeUntilScrub(store_, options_.scrub_interval));
  if (wait > absl::ZeroDuration()) return wait;
  TK_RETURN_IF_ERROR(Scrub(
      store_,
      {.pace = [this](uint64_t bytes) { return Pace(bytes); },
       .found = LogScrubDamage,
       .noticed = LogScrubNotice,
       .cancel_check = [this] { return CheckRunning(passes_.stopping()); }}));
  Log(LogLevel::kInfo, "the scrub has ended a pass");
  return absl::ZeroDuration();
}

absl::Status Scrubber::Pace(uint64_t bytes) {
  metrics_.Scrubbed(bytes);
  pause_owed_ +=
      absl::Seconds(static_cast<double>(std::max(bytes, kMinScrubChargeBytes)) /
                    static_cast<double>(options_.scrub_bytes_per_second));
  if (pause_owed_ >= kMinScrubPause) {
    passes_.Sleep(std::exchange(pause_owed_, {}));
  }
  return CheckRunning(passes_.stopping());
}

}  // namespace tensorkeep
