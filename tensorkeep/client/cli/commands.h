// The commands of docs/reference/cli.md. Each prints its result, and returns
// its error.

#ifndef TENSORKEEP_CLIENT_CLI_COMMANDS_H_
#define TENSORKEEP_CLIENT_CLI_COMMANDS_H_

#include "absl/status/status.h"

namespace tensorkeep::cli {

struct Context;

absl::Status Push(Context& context);
absl::Status Pull(Context& context);
absl::Status Get(Context& context);
absl::Status Cat(Context& context);
absl::Status Copy(Context& context);
absl::Status Generate(Context& context);
absl::Status Bench(Context& context);

absl::Status Show(Context& context);
absl::Status ShowGraph(Context& context);
absl::Status Diff(Context& context);
absl::Status Watch(Context& context);
absl::Status ListModels(Context& context);
absl::Status Log(Context& context);
absl::Status Resolve(Context& context);
absl::Status Tag(Context& context);
absl::Status Untag(Context& context);
absl::Status Remove(Context& context);
absl::Status Restore(Context& context);

absl::Status Find(Context& context);
absl::Status Note(Context& context);
absl::Status Lineage(Context& context);
absl::Status Promote(Context& context);
absl::Status Rename(Context& context);
absl::Status Protect(Context& context);
absl::Status Completion(Context& context);

absl::Status Pin(Context& context);
absl::Status Unpin(Context& context);
absl::Status Usage(Context& context);
absl::Status Stats(Context& context);
absl::Status Formats(Context& context);
absl::Status Uploads(Context& context);
absl::Status Verify(Context& context);
absl::Status Collect(Context& context);
absl::Status Backup(Context& context);
absl::Status Quota(Context& context);
absl::Status Retention(Context& context);

absl::Status CreateToken(Context& context);
absl::Status ListTokens(Context& context);
absl::Status RevokeToken(Context& context);

}  // namespace tensorkeep::cli

#endif  // TENSORKEEP_CLIENT_CLI_COMMANDS_H_
