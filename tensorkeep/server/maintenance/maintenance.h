// Runs retention and collection, on request and in the background.

#ifndef TENSORKEEP_SERVER_MAINTENANCE_MAINTENANCE_H_
#define TENSORKEEP_SERVER_MAINTENANCE_MAINTENANCE_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "tensorkeep/base/backoff.h"
#include "tensorkeep/base/executor.h"
#include "tensorkeep/server/core/metrics.h"
#include "tensorkeep/server/core/options.h"
#include "tensorkeep/server/maintenance/journal_keeper.h"
#include "tensorkeep/server/maintenance/scrubber.h"
#include "tensorkeep/server/memory/residency.h"
#include "tensorkeep/storage/maintenance/collector.h"
#include "tensorkeep/v1/policy.pb.h"

namespace tensorkeep {

// Thread-safe, except for Start and Stop. Its arguments must outlive it.
class Maintenance {
 public:
  Maintenance(Store& store, Residency& residency, Metrics& metrics,
              const MaintenanceOptions& options)
      : store_(store),
        residency_(residency),
        metrics_(metrics),
        options_(options),
        journal_(store, options.journal_interval) {}

  // Starts collecting at intervals, and scrubbing. Call it once.
  void Start();

  // Ends the background work, and waits for it.
  void Stop();

  // Implements the API's Collect. Waits for a run that is under way.
  absl::StatusOr<v1::CollectResponse> Collect(const v1::CollectRequest& request,
                                              const CancelCheck& cancel_check);

  // Implements the API's SetRetention.
  absl::StatusOr<v1::SetRetentionResponse> SetRetention(
      const v1::SetRetentionRequest& request, const Scope& scope,
      const CancelCheck& cancel_check);

 private:
  void ReportSuspension();
  void CollectInBackground();
  void SweepIfDue(const CancelCheck& cancel_check);
  absl::Status RunIfOurTurn(const CancelCheck& cancel_check);
  absl::StatusOr<v1::CollectResponse> Run(const CollectOptions& options);
  absl::StatusOr<v1::CollectResponse> RetainAndCollect(
      const CollectOptions& options) ABSL_EXCLUSIVE_LOCKS_REQUIRED(collecting_);

  Store& store_;
  Residency& residency_;
  Metrics& metrics_;
  const MaintenanceOptions options_;
  // It outlasts Stop, since calls that are draining still write.
  JournalKeeper journal_;
  std::optional<Scrubber> scrubber_;
  absl::Mutex collecting_;
  std::vector<std::string> notices_ ABSL_GUARDED_BY(collecting_);
  // Only the background thread uses these three.
  absl::Status last_collection_;
  absl::Status last_sweep_;
  std::optional<Stopwatch> swept_;
  Periodic collector_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_MAINTENANCE_MAINTENANCE_H_
