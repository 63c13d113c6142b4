// Authorization: the one place where a call is allowed or refused.

#ifndef TENSORKEEP_SERVER_AUTH_GUARD_H_
#define TENSORKEEP_SERVER_AUTH_GUARD_H_

#include "tensorkeep/server/auth/gate.h"
#include "tensorkeep/server/auth/rules.h"
#include "tensorkeep/server/core/method.h"
#include "tensorkeep/storage/store/store.h"

namespace tensorkeep {

// Wraps each handler so that it runs only for a caller whom `gate` knows and
// its rule allows, and so that its changes are audited. A method with no rule
// is left out, so MakeRoutes fails. `store` and `gate` must outlive the result.
Methods Guard(const Methods& methods, const Rules& rules, Store& store,
              const Gate& gate);

// Logs a failure to authenticate or authorize a caller, within a limit for each
// minute. Guard does so itself.
void LogRefusal(const absl::Status& status);

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_AUTH_GUARD_H_
