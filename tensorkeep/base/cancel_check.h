// A callback that cancels long-running work.

#ifndef TENSORKEEP_BASE_CANCEL_CHECK_H_
#define TENSORKEEP_BASE_CANCEL_CHECK_H_

#include <functional>

#include "absl/status/status.h"

namespace tensorkeep {

// Work calls it between its steps. If it returns an error, the work stops with
// that error, and loses nothing. It may be called on any thread, one at a time.
using CancelCheck = std::function<absl::Status()>;

}  // namespace tensorkeep

#endif  // TENSORKEEP_BASE_CANCEL_CHECK_H_
