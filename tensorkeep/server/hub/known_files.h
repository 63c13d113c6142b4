// What the store knows of files by their hashes, and so need not be sent again.

#ifndef TENSORKEEP_SERVER_HUB_KNOWN_FILES_H_
#define TENSORKEEP_SERVER_HUB_KNOWN_FILES_H_

#include <optional>
#include <span>
#include <vector>

#include "tensorkeep/server/hub/revision.h"
#include "tensorkeep/storage/catalog/tables/file_hash_table.h"

namespace tensorkeep::hub {

// One result for each of `files`. It does not wait for those that are not yet
// hashed.
absl::StatusOr<std::vector<std::optional<FileHashes>>> HashesOf(
    Call& call, const Revision& revision,
    std::span<const Revision::File* const> files);

// Whether a version of the model is known to be damaged. Its files should then
// be sent again, which heals it.
absl::StatusOr<bool> HasDamage(Call& call, const std::string& model);

// A file with this hash in the namespace of the call's model, unless it may be
// damaged.
absl::StatusOr<std::optional<FileOfVersion>> FindStored(Call& call,
                                                        const Digest& sha256);

}  // namespace tensorkeep::hub

#endif  // TENSORKEEP_SERVER_HUB_KNOWN_FILES_H_
