// Asking the server where it will cut an upload's files, so that their chunks
// can be cited, and are stored once.

#ifndef TENSORKEEP_CLIENT_TRANSFER_FILE_PLANS_H_
#define TENSORKEEP_CLIENT_TRANSFER_FILE_PLANS_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>
#include "tensorkeep/client/net/operation.h"
#include "tensorkeep/client/transfer/part.h"

namespace tensorkeep::client {

// Gives each file the server's cuts. A stream plans the file that it starts, so
// a long head is simply written first. A file that stays without a plan is cut
// at the commit. Returns how much of each part is durable.
absl::StatusOr<std::vector<uint64_t>> PlanFiles(Operation& operation,
                                                const std::string& id,
                                                std::span<Part> parts);

}  // namespace tensorkeep::client

#endif  // TENSORKEEP_CLIENT_TRANSFER_FILE_PLANS_H_
