#include "tensorkeep/server/maintenance/journal_keeper.h"

#include <utility>
#include "tensorkeep/base/backoff.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/server/core/logging.h"
#include "tensorkeep/server/core/method.h"

namespace tensorkeep {

JournalKeeper::JournalKeeper(Store& store, absl::Duration interval)
    : store_(store), journal_(store) {
  // If either fails, the thread tries again.
  checked_ = journal_.Check().ok();
  if (checked_) journal_.Open().IgnoreError();
  // Replicas then take turns, and between them write about once in an interval.
  const absl::Duration min_age =
      store.catalog().shared() ? interval : absl::ZeroDuration();
  thread_.Start(interval, [this, interval, min_age] {
    const absl::Status status =
        Advance(min_age, [this] { return CheckRunning(thread_.stopping()); });
    if (!thread_.stopping()) Report(status);
    return Jittered(interval, 0.8, 1);
  });
}

JournalKeeper::~JournalKeeper() {
  thread_.Stop();
  // Time for a small store's first rewrite. A large one's goes on at the start.
  const Stopwatch stopping;
  bool out_of_time = false;
  absl::Status status = Advance(absl::ZeroDuration(), [&] {
    out_of_time = stopping.elapsed() > absl::Seconds(1);
    return CheckRunning(out_of_time);
  });
  if (out_of_time) status = absl::OkStatus();
  if (status.ok() && !salvaged_) status = journal_.Close();
  Report(status);
}

absl::Status JournalKeeper::Advance(absl::Duration min_age,
                                    const CancelCheck& cancel_check) {
  // It takes no more writes, so what it has noted by now is all there will be.
  if (!store_.catalog().damage().status().ok()) {
    if (salvaged_) return absl::OkStatus();
    const absl::Status status =
        SalvageIntoJournal(store_.catalog(), store_.packs());
    salvaged_ = status.ok() || ReasonOf(status) == Reason::kDamagedData;
    return salvaged_ ? absl::OkStatus() : status;
  }
  if (!checked_) TK_RETURN_IF_ERROR(journal_.Check());
  checked_ = true;
  return journal_.Advance(min_age, cancel_check);
}

void JournalKeeper::Report(const absl::Status& status) {
  if (IsNewFailure(status, last_failure_)) {
    Log(LogLevel::kWarning,
        "the journal is held up, so a recovery would lack the latest changes: "
        "{}",
        Printable(MessageOf(status)));
  }
}

}  // namespace tensorkeep
