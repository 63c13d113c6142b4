// The steps that the methods which read into memory share.

#ifndef TENSORKEEP_CLIENT_METHODS_LOADING_H_
#define TENSORKEEP_CLIENT_METHODS_LOADING_H_

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "tensorkeep/client/net/operation.h"
#include "tensorkeep/client/transfer/destinations.h"
#include "tensorkeep/client/types.h"
#include "tensorkeep/tensor/device/placement.h"
#include "tensorkeep/v1/read.pb.h"

namespace tensorkeep::client {

// A get of one blob, which the server may answer with "too large".
v1::GetRequest GetOf(std::string_view ref, const ReadOptions& options,
                     const Selector& selector, bool describe);

// The spec of the blob in the answer to such a get, once its bytes are
// verified; or nullopt if it must be streamed from RefToStream.
absl::StatusOr<std::optional<BlobSpec>> SpecIn(const v1::GetResponse& response,
                                               bool describe);
std::string RefToStream(const v1::GetResponse& response);

// That blob on its device. With no description, the result has nothing else.
absl::StatusOr<Model> ModelOf(const v1::GetResponse& response, BlobSpec spec,
                              DeviceChoice& choice);

// As DownloadBlobs, and waits until the devices have it all.
absl::Status DownloadInto(Operation& operation, const Manifest& manifest,
                          std::span<const Selector> selectors,
                          const std::string& dtype, Destinations& out);

// Streams the selected blobs into new memory.
absl::StatusOr<Model> LoadModel(Operation& operation, std::string_view ref,
                                const ReadOptions& options,
                                std::span<const Selector> selectors,
                                DeviceChoice& choice);

}  // namespace tensorkeep::client

#endif  // TENSORKEEP_CLIENT_METHODS_LOADING_H_
