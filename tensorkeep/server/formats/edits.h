// Edits of a derivation: new values for a box of a tensor, or rows to append.

#ifndef TENSORKEEP_SERVER_FORMATS_EDITS_H_
#define TENSORKEEP_SERVER_FORMATS_EDITS_H_

#include <vector>

#include "tensorkeep/storage/ingest/version_builder.h"
#include "tensorkeep/storage/versions/version_reader.h"

namespace tensorkeep {

// In `given`, the upload's blobs, replaces the values of the edits by the whole
// tensors that they make of those in `set` of `base`. Only chunks that change
// are read and stored, unless a tensor has several tiles. kBlobNotFound,
// kTypeMismatch, kInvalidSlice, kInvalidRequest or kLimitExceeded.
absl::Status ApplyEdits(const v1::Derivation& from, VersionReader& base,
                        const SetEntry& set, VersionBuilder& builder,
                        std::vector<BlobEntry>& given);

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_FORMATS_EDITS_H_
