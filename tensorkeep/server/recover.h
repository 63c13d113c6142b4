// What `tensorkeep-server --recover` does.

#ifndef TENSORKEEP_SERVER_RECOVER_H_
#define TENSORKEEP_SERVER_RECOVER_H_

#include "tensorkeep/server/server.h"

namespace tensorkeep {

// Shows its progress on standard error, and its report on standard output.
// kDamagedData, with the new catalog in place, if anything is known to be lost.
absl::Status RunRecovery(const ServerOptions& options);

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_RECOVER_H_
