#include "tensorkeep/server/maintenance/maintenance.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/server/auth/audit.h"
#include "tensorkeep/server/core/logging.h"
#include "tensorkeep/server/core/method.h"
#include "tensorkeep/storage/maintenance/cache_sweep.h"
#include "tensorkeep/storage/maintenance/retention.h"

namespace tensorkeep {
namespace {

// In the background, a pack is rewritten only if this much of it is dead.
constexpr int kBackgroundDeadPercent = 30;
// And the journal is rewritten for what was purged only after this long.
constexpr absl::Duration kBackgroundStaleness = absl::Hours(24);

// A replica is not told what the others collect, so it looks through its cache
// on disk once in this many intervals of collection.
constexpr int kIntervalsPerSweep = 60;

void Report(const absl::Status& status, absl::Status& last) {
  if (IsNewFailure(status, last)) {
    LogLine(LogLevel::kWarning, Printable(MessageOf(status)));
  }
}

void LogCollected(const v1::CollectResponse& report) {
  if (report.purged_version_count() + report.expired_upload_count() +
          report.freed_size() >
      0) {
    Log(LogLevel::kInfo, "collected {} versions and {} uploads; freed {}",
        report.purged_version_count(), report.expired_upload_count(),
        FormatBytes(report.freed_size()));
  }
}

// Skips the notices in `last`, from the previous run, and then replaces those.
void LogNewNotices(const v1::CollectResponse& report,
                   std::vector<std::string>& last) {
  for (const std::string& notice : report.notices()) {
    if (std::ranges::count(last, notice) == 0) {
      LogLine(LogLevel::kWarning, Printable(notice));
    }
  }
  last.assign(report.notices().begin(), report.notices().end());
}

RetentionHooks Audited(const CancelCheck& cancel_check) {
  return {cancel_check,
          [](const std::string& model, std::span<const uint64_t> numbers) {
            AuditDeletions("retention", model, numbers);
          }};
}

}  // namespace

void Maintenance::Start() {
  scrubber_.emplace(store_, metrics_, options_);
  collector_.Start(absl::ZeroDuration(), [this, first = true]() mutable {
    std::exchange(first, false) ? ReportSuspension() : CollectInBackground();
    return options_.collect_interval;
  });
}

void Maintenance::Stop() {
  collector_.Stop();
  scrubber_.reset();
}

absl::StatusOr<v1::CollectResponse> Maintenance::Collect(
    const v1::CollectRequest& request, const CancelCheck& cancel_check) {
  TK_ASSIGN_OR_RETURN(v1::CollectResponse report,
                      Run({.dry_run = request.dry_run(),
                           .confirm_catalog = request.confirm_catalog(),
                           .cancel_check = cancel_check}));
  if (!request.dry_run())
    TK_RETURN_IF_ERROR(SweepDiskCache(store_, cancel_check));
  return report;
}

absl::StatusOr<v1::SetRetentionResponse> Maintenance::SetRetention(
    const v1::SetRetentionRequest& request, const Scope& scope,
    const CancelCheck& cancel_check) {
  auto response =
      tensorkeep::SetRetention(store_, request, scope, Audited(cancel_check));
  residency_.EvictEnded();
  return response;
}

// Warns of suspended collection at startup, not only after the first interval.
void Maintenance::ReportSuspension() {
  if (const auto reason = store_.catalog().Query(CollectionSuspension);
      reason.ok() && !reason->empty()) {
    Report(Run({.dry_run = true}).status(), last_collection_);
  }
}

void Maintenance::CollectInBackground() {
  const CancelCheck running = [this] {
    return CheckRunning(collector_.stopping());
  };
  const absl::Status status = RunIfOurTurn(running);
  if (!collector_.stopping()) Report(status, last_collection_);
  SweepIfDue(running);
}

void Maintenance::SweepIfDue(const CancelCheck& cancel_check) {
  if (swept_ &&
      swept_->elapsed() < kIntervalsPerSweep * options_.collect_interval)
    return;
  const absl::Status status = SweepDiskCache(store_, cancel_check);
  if (status.ok()) swept_.emplace();
  if (!collector_.stopping()) Report(status, last_sweep_);
}

absl::Status Maintenance::RunIfOurTurn(const CancelCheck& cancel_check) {
  TK_ASSIGN_OR_RETURN(const bool due,
                      TakeCollectionTurn(store_, options_.collect_interval));
  std::shared_ptr<void> claim;  // Null if a run is still under way.
  if (due) {
    TK_ASSIGN_OR_RETURN(claim,
                        store_.catalog().TryClaim(Catalog::Duty::kCollection));
  }
  if (claim != nullptr) {
    return Run({.dead_percent = kBackgroundDeadPercent,
                // Recoding gets at most half of a core, and delays deletions
                // only briefly.
                .recoding_time =
                    std::min(options_.collect_interval, absl::Minutes(1)),
                .journal_staleness = kBackgroundStaleness,
                .cancel_check = cancel_check})
        .status();
  }
  residency_.EvictEnded();
  return absl::OkStatus();
}

absl::StatusOr<v1::CollectResponse> Maintenance::Run(
    const CollectOptions& options) {
  const absl::MutexLock lock(&collecting_);
  const absl::Time start = absl::Now();
  absl::StatusOr<v1::CollectResponse> report = RetainAndCollect(options);
  if (options.dry_run) return report;
  // A cancelled run counts as neither a failure nor a success.
  if (report.ok() || options.cancel_check().ok()) {
    metrics_.CollectionEnded(report.ok(), absl::Now() - start);
  }
  residency_.EvictEnded();
  return report;
}

absl::StatusOr<v1::CollectResponse> Maintenance::RetainAndCollect(
    const CollectOptions& options) {
  // Collect even if retention fails: on a full disk, only that can make room.
  const absl::StatusOr<uint64_t> deleted =
      ApplyRetention(store_, options.dry_run, Audited(options.cancel_check));
  TK_ASSIGN_OR_RETURN(v1::CollectResponse report,
                      tensorkeep::Collect(store_, options));
  report.set_deleted_version_count(deleted.value_or(0));
  if (!options.dry_run) {
    metrics_.Collected(report);
    LogCollected(report);
    LogNewNotices(report, notices_);
  }
  TK_RETURN_IF_ERROR(deleted.status());
  return report;
}

}  // namespace tensorkeep
