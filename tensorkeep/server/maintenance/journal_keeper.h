// Keeps the journal up with the catalog, in the background.

#ifndef TENSORKEEP_SERVER_MAINTENANCE_JOURNAL_KEEPER_H_
#define TENSORKEEP_SERVER_MAINTENANCE_JOURNAL_KEEPER_H_

#include "tensorkeep/base/executor.h"
#include "tensorkeep/storage/journal/journal.h"

namespace tensorkeep {

// The constructor compares the two, so call it before any write is taken. The
// destructor records the last changes.
class JournalKeeper {
 public:
  JournalKeeper(Store& store, absl::Duration interval);
  ~JournalKeeper();

 private:
  absl::Status Advance(absl::Duration min_age, const CancelCheck& cancel_check);
  void Report(const absl::Status& status);

  Store& store_;
  Journal journal_;
  bool checked_ = false;
  bool salvaged_ = false;
  absl::Status last_failure_;
  Periodic thread_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_MAINTENANCE_JOURNAL_KEEPER_H_
