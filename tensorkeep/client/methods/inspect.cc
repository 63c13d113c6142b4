// The methods of Client that have the server look into versions, or watch them.

#include "tensorkeep/base/error.h"
#include "tensorkeep/client/client.h"
#include "tensorkeep/client/net/ask.h"
#include "tensorkeep/client/net/call.h"
#include "tensorkeep/client/net/messages.h"
#include "tensorkeep/client/transfer/download.h"
#include "tensorkeep/rpc/convert.h"
#include "tensorkeep/v1/inspect.pb.h"
#include "tensorkeep/v1/watch.pb.h"

namespace tensorkeep::client {
namespace {

absl::StatusOr<BlobDiff> BlobDiffOf(const v1::BlobDiff& proto) {
  BlobDiff diff{
      .name = (proto.has_after() ? proto.after() : proto.before()).name(),
      .count = proto.count(),
      .changed_count = proto.changed_count(),
      .nonfinite_count = proto.nonfinite_count()};
  ReadField(proto.change(), diff.change);
  if (proto.has_before()) {
    TK_ASSIGN_OR_RETURN(diff.before, FromProto(proto.before()));
  }
  if (proto.has_after()) {
    TK_ASSIGN_OR_RETURN(diff.after, FromProto(proto.after()));
  }
  if (proto.has_max_difference()) diff.max_difference = proto.max_difference();
  return diff;
}

}  // namespace

absl::StatusOr<std::vector<BlobStats>> Client::GetBlobStats(
    std::string_view ref, const ReadOptions& options) const {
  Operation operation(*connection_, options.call);
  auto request = RequestFor<v1::GetBlobStatsRequest>(ref);
  request.set_set(options.set);
  TK_ASSIGN_OR_RETURN(
      const auto response,
      ReadMerged<v1::GetBlobStatsResponse>(operation, "GetBlobStats", request));
  std::vector<BlobStats> all;
  ReadField(response.blobs(), all);
  return all;
}

absl::StatusOr<std::vector<PickledFile>> Client::ListPickles(
    std::string_view ref, const CallOptions& call) const {
  Operation operation(*connection_, call);
  TK_ASSIGN_OR_RETURN(
      const auto response,
      ReadMerged<v1::ListPicklesResponse>(
          operation, "ListPickles", RequestFor<v1::ListPicklesRequest>(ref)));
  std::vector<PickledFile> files;
  ReadField(response.files(), files);
  return files;
}

absl::StatusOr<Version> Client::CheckFinite(std::string_view ref,
                                            const CallOptions& call) const {
  return AskFor<Version>(*connection_, call, "CheckFinite",
                         RequestFor<v1::CheckFiniteRequest>(ref),
                         &v1::CheckFiniteResponse::version, Pace::kSlow);
}

absl::StatusOr<Difference> Client::Diff(std::string_view before,
                                        std::string_view after,
                                        const ReadOptions& options) const {
  auto request = RequestFor<v1::DiffRequest>(after);
  request.set_from_ref(std::string(before));
  request.set_set(options.set);
  Operation operation(*connection_, options.call);
  TK_ASSIGN_OR_RETURN(const auto response,
                      ReadMerged<v1::DiffResponse>(operation, "Diff", request));
  auto difference = Plain<Difference>(response);
  for (const v1::BlobDiff& blob : response.blobs()) {
    TK_ASSIGN_OR_RETURN(difference.blobs.emplace_back(), BlobDiffOf(blob));
  }
  return difference;
}

absl::StatusOr<Changes> Client::Watch(std::string_view ref,
                                      std::string_view cursor,
                                      const CallOptions& call) const {
  auto request = RequestFor<v1::WatchRequest>(ref);
  request.set_cursor(std::string(cursor));
  request.set_once(true);
  Operation operation(*connection_, call);
  v1::WatchResponse last;
  for (Retries retries(operation);;) {
    const absl::Status status =
        ReadStream(operation, kControlLane, "Watch", request, last,
                   [&](std::span<const InPiece> /*pieces*/) {
                     retries.Reset();
                     return absl::OkStatus();
                   });
    if (status.ok()) break;
    TK_RETURN_IF_ERROR(retries.Wait(status));
  }
  Changes changes{.cursor = last.cursor()};
  if (last.has_current()) changes.current = Plain<Version>(last.current());
  for (const v1::Event& event : last.events()) {
    if (event.has_commit())
      changes.commits.push_back(Plain<Version>(event.commit()));
    if (event.has_move()) changes.moves.push_back(Plain<TagMove>(event.move()));
  }
  return changes;
}

}  // namespace tensorkeep::client
