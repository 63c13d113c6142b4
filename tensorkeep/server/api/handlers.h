// The handlers that keep no state. Each implements the API's method of its
// name, and is thread-safe. A stream borrows every argument but the request.

#ifndef TENSORKEEP_SERVER_API_HANDLERS_H_
#define TENSORKEEP_SERVER_API_HANDLERS_H_

#include "tensorkeep/server/core/method.h"
#include "tensorkeep/server/formats/version_files.h"
#include "tensorkeep/server/memory/pin_keeper.h"
#include "tensorkeep/server/memory/trays.h"
#include "tensorkeep/server/memory/version_opener.h"
#include "tensorkeep/v1/browse.pb.h"
#include "tensorkeep/v1/copy.pb.h"
#include "tensorkeep/v1/inspect.pb.h"
#include "tensorkeep/v1/manage.pb.h"
#include "tensorkeep/v1/read.pb.h"

namespace tensorkeep {

// gets.cc: reads that fit one message.
absl::StatusOr<v1::GetResponse> Get(VersionOpener& opener,
                                    const v1::GetRequest& request);
// Get, as a Method::at_once. It fails unless the answer is small and in memory.
absl::StatusOr<v1::GetResponse> GetAtOnce(VersionOpener& opener,
                                          const v1::GetRequest& request);
absl::StatusOr<v1::BatchGetResponse> BatchGet(
    VersionOpener& opener, const v1::BatchGetRequest& request);

// bulk_reads.cc: streams of bytes. Cached chunks are sent without a copy.
ProducerOr ReadBlobs(VersionOpener& opener, Trays& trays,
                     const v1::ReadBlobsRequest& request);
ProducerOr ReadFiles(VersionOpener& opener, Trays& trays,
                     VersionFilesCache& views,
                     const v1::ReadFilesRequest& request);

// listings.cc: streams that describe a version.
ProducerOr GetManifest(VersionOpener& opener,
                       const v1::GetManifestRequest& request);
ProducerOr ListFiles(VersionOpener& opener, VersionFilesCache& views,
                     const v1::ListFilesRequest& request);

// inspection.cc: streams that scan the values of tensors. Each step reads a
// bounded amount, so a message may be empty.
ProducerOr GetBlobStats(VersionOpener& opener,
                        const v1::GetBlobStatsRequest& request);
ProducerOr Diff(VersionOpener& opener, const v1::DiffRequest& request);

// finite_check.cc: it scans the whole version, unless that has passed before.
absl::StatusOr<v1::CheckFiniteResponse> CheckFinite(
    Store& store, VersionOpener& opener, const v1::CheckFiniteRequest& request,
    const CancelCheck& cancel_check);
// Whether a file's notice tells of weights that were only kept.
bool SaysNotDecoded(const std::string& notice);

// blob_preview.cc: it reads the tensor twice.
absl::StatusOr<v1::PreviewBlobResponse> PreviewBlob(
    VersionOpener& opener, const v1::PreviewBlobRequest& request,
    const CancelCheck& cancel_check);

// overview.cc
absl::StatusOr<v1::GetOverviewResponse> GetOverview(
    VersionOpener& opener, const v1::GetOverviewRequest& request);

// graph_outline.cc
absl::StatusOr<v1::OutlineGraphResponse> OutlineGraph(
    VersionOpener& opener, DecodeMemory& memory,
    const v1::OutlineGraphRequest& request);

// pickles.cc: each step reads one file.
ProducerOr ListPickles(VersionOpener& opener, DecodeMemory& memory,
                       const v1::ListPicklesRequest& request);

// server_copy.cc: copying a version from one server to another.
ProducerOr ExportVersion(Store& store, VersionOpener& opener,
                         DecodeMemory& memory,
                         const v1::ExportVersionRequest& request,
                         const Scope& scope);
ProducerOr ReadChunks(VersionOpener& opener,
                      const v1::ReadChunksRequest& request);
std::unique_ptr<Consumer> WriteChunks(Store& store);
absl::StatusOr<v1::ImportVersionResponse> ImportWithinBudget(
    Store& store, DecodeMemory& memory,
    const v1::ImportVersionRequest& request);

// server_stats.cc: a caller who cannot see every namespace gets the sums for
// its `scope`, and only the budget of each cache.
absl::StatusOr<v1::GetStatsResponse> GetStats(Store& store, Caches& caches,
                                              PinKeeper& pins,
                                              const Scope& scope);

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_API_HANDLERS_H_
