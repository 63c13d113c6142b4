// Reading from a version: first a listing, which resolves the ref, and then the
// bytes, from the version that the listing names.

#ifndef TENSORKEEP_CLIENT_TRANSFER_DOWNLOAD_H_
#define TENSORKEEP_CLIENT_TRANSFER_DOWNLOAD_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorkeep/client/net/operation.h"
#include "tensorkeep/client/transfer/fetch.h"
#include "tensorkeep/client/transfer/jobs.h"
#include "tensorkeep/client/types.h"
#include "tensorkeep/v1/read.pb.h"

namespace tensorkeep::client {

// With selectors, it lists exactly their blobs, and no files or sets.
absl::StatusOr<Manifest> FetchManifest(Operation& operation,
                                       std::string_view ref,
                                       const ReadOptions& options,
                                       std::span<const Selector> selectors);

// Downloads the blobs of `manifest`, which was fetched with `selectors` and
// `dtype`, but none that is tied to an earlier one. The sink's `part` is an
// index into manifest.blobs.
absl::Status DownloadBlobs(Operation& operation, const Manifest& manifest,
                           std::span<const Selector> selectors,
                           const std::string& dtype, Order order,
                           PieceSink sink, LocalCopy* local_copy = nullptr);

struct Listing {
  Version version;
  v1::Export view;
  std::vector<FileInfo> files;  // Their paths are valid.
  std::vector<std::string> notices;
};

absl::StatusOr<Listing> FetchListing(Operation& operation, std::string_view ref,
                                     const v1::Export& view);

// Downloads the files of `listing`, from which some may have been erased, in
// order. The sink's `part` is an index into listing.files.
absl::Status StreamFiles(Operation& operation, const Listing& listing,
                         PieceSink sink);

// Downloads only these ranges of the files, in any order.
absl::Status DownloadFiles(Operation& operation, const Listing& listing,
                           std::span<const PartRange> ranges, PieceSink sink,
                           LocalCopy& local_copy);

// Calls Keep for each piece of these ranges that `local_copy` already has. Its
// ref must be that of `listing`. Only checksums are transferred.
absl::Status CompareFiles(Operation& operation, const Listing& listing,
                          std::span<const PartRange> ranges,
                          LocalCopy& local_copy);

}  // namespace tensorkeep::client

#endif  // TENSORKEEP_CLIENT_TRANSFER_DOWNLOAD_H_
