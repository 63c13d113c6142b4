// Making a version by way of an upload: declare, plan, send, commit.

#ifndef TENSORKEEP_CLIENT_UPLOAD_H_
#define TENSORKEEP_CLIENT_UPLOAD_H_

#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "tensorkeep/client/operation.h"
#include "tensorkeep/client/part.h"
#include "tensorkeep/client/types.h"

namespace tensorkeep::client {

// The parts are valid; their cuts are replaced by the server's plans. After a
// failure the upload is aborted, or left to expire if the server is gone.
absl::StatusOr<Commit> Upload(Operation& operation, std::string_view ref,
                              std::span<Part> parts,
                              const PushOptions& options);

}  // namespace tensorkeep::client

#endif  // TENSORKEEP_CLIENT_UPLOAD_H_
