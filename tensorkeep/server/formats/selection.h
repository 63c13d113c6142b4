// Resolves a request's selectors to blobs, or to slices of them.

#ifndef TENSORKEEP_SERVER_FORMATS_SELECTION_H_
#define TENSORKEEP_SERVER_FORMATS_SELECTION_H_

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tensorkeep/storage/versions/version_reader.h"
#include "tensorkeep/v1/read.pb.h"

namespace tensorkeep {

// A box of one blob, or some rows of that. It points into a ManifestIndex,
// which must outlive it.
struct Selected {
  const BlobEntry* blob;
  Box box;
  std::optional<DType> cast;   // Set if it is read as another dtype.
  std::vector<uint64_t> rows;  // Of the box, unless it is empty.

  static Selected Whole(const BlobEntry& blob) {
    return {&blob, Box::Whole(blob.spec.shape)};
  }

  // Whether it is the whole blob, uncast.
  bool whole() const {
    return box.shape == blob->spec.shape && !cast && rows.empty();
  }

  // The spec of what is read, after the slice, the rows and the cast.
  BlobSpec Spec() const;

  // `reader` must be of the blob's version, and outlive the source.
  absl::StatusOr<std::unique_ptr<Source>> Open(VersionReader& reader) const;
};

using Selectors = google::protobuf::RepeatedPtrField<v1::BlobSelector>;

// Returns a blob for each selector, then those that match a glob; with neither,
// every blob of the set. Unless `dtype` is empty, tensors are cast to it,
// except quantized ones and their scales, whose codes are not values.
// kBlobNotFound, kInvalidSlice, kInvalidRequest or kLimitExceeded.
absl::StatusOr<std::vector<Selected>> Select(
    const ManifestIndex& indexed, const SetEntry& set,
    const Selectors& selectors, const std::string& dtype,
    std::span<const std::string> globs = {});

// Returns a notice of the `blobs` that a cast leaves alone; empty if none.
std::string NoticeOfCast(const ManifestIndex& indexed,
                         std::span<const Selected> blobs,
                         const std::string& dtype);

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_FORMATS_SELECTION_H_
