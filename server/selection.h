// Which blobs, and which parts of them, a request means.

#ifndef TENSORKEEP_SERVER_SELECTION_H_
#define TENSORKEEP_SERVER_SELECTION_H_

#include <span>
#include <string>
#include <vector>

#include "tensorkeep/storage/snapshot.h"
#include "tensorkeep/v1/read.pb.h"

namespace tensorkeep {

// It points into a snapshot, which must outlive it.
struct Selected {
  const BlobEntry* blob;
  Box box;

  static Selected Whole(const BlobEntry& blob) {
    return {&blob, Box::Whole(blob.spec.shape)};
  }

  bool whole() const { return box.shape == blob->spec.shape; }

  // The blob's, or its slice's.
  BlobSpec Spec() const { return *blob->spec.OfBox(box); }
};

using Selectors = google::protobuf::RepeatedPtrField<v1::BlobSelector>;

// One for each selector, then the blobs that match a glob; with neither, all
// of the set. kBlobNotFound or kInvalidSlice.
absl::StatusOr<std::vector<Selected>> Select(
    const Snapshot& snapshot, const SetEntry& set, const Selectors& selectors,
    std::span<const std::string> globs = {});

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_SELECTION_H_
