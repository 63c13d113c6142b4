// Client's constructor, and its methods that transfer no tensors or files.

#include "tensorkeep/client/client.h"

#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/client/net/ask.h"
#include "tensorkeep/client/net/connection.h"
#include "tensorkeep/client/net/messages.h"
#include "tensorkeep/client/variables.h"

namespace tensorkeep::client {
namespace {

std::string AddressOrDefault(std::string address) {
  if (address.empty()) address = FirstVariable({"TENSORKEEP_SERVER"});
  return address.empty() ? std::string(kDefaultAddress) : address;
}

template <typename Response, typename Request>
absl::StatusOr<TagMove> MoveTag(Connection& connection, const CallOptions& call,
                                std::string_view method, Request request,
                                std::optional<uint64_t> expected,
                                std::string_view message) {
  if (expected) request.set_expected_version(*expected);
  request.set_message(std::string(message));
  // The server may have to scan the version for NaNs.
  return AskFor<TagMove>(connection, call, method, request, &Response::move,
                         Pace::kSlow);
}

}  // namespace

Client::Client(std::string address, const ClientOptions& options)
    : connection_(std::make_shared<Connection>(
          AddressOrDefault(std::move(address)), options)) {}

const std::string& Client::address() const { return connection_->address(); }

absl::StatusOr<Version> Client::Resolve(std::string_view ref,
                                        const CallOptions& call) const {
  return AskFor<Version>(*connection_, call, "Resolve",
                         RequestFor<v1::ResolveRequest>(ref),
                         &v1::ResolveResponse::version);
}

absl::StatusOr<std::vector<Version>> Client::ListModels(
    std::string_view prefix, const CallOptions& call) const {
  v1::ListModelsRequest request;
  request.set_prefix(std::string(prefix));
  return AllPages<Version>(*connection_, call, "ListModels", request,
                           &v1::ListModelsResponse::newest);
}

absl::StatusOr<std::vector<Version>> Client::ListVersions(
    std::string_view model, bool include_deleted,
    const CallOptions& call) const {
  v1::ListVersionsRequest request;
  request.set_model(std::string(model));
  request.set_include_deleted(include_deleted);
  return AllPages<Version>(*connection_, call, "ListVersions", request,
                           &v1::ListVersionsResponse::versions);
}

absl::StatusOr<Deletion> Client::Delete(std::string_view ref,
                                        const DeleteOptions& options) const {
  auto request = RequestFor<v1::DeleteRequest>(ref);
  request.set_all(options.all);
  request.set_force(options.force);
  request.set_purge(options.purge);
  return AskFor<Deletion, v1::DeleteResponse>(*connection_, options.call,
                                              "Delete", request, Pace::kSlow);
}

absl::StatusOr<Version> Client::Restore(std::string_view ref,
                                        const CallOptions& call) const {
  return AskFor<Version>(*connection_, call, "Restore",
                         RequestFor<v1::RestoreRequest>(ref),
                         &v1::RestoreResponse::version, Pace::kSlow);
}

absl::StatusOr<TagMove> Client::SetTag(std::string_view ref,
                                       std::string_view tag,
                                       std::optional<uint64_t> expected,
                                       const CallOptions& call,
                                       IfExpiring if_expiring,
                                       std::string_view message) const {
  auto request = RequestFor<v1::SetTagRequest>(ref);
  request.set_if_expiring(ProtoOf(if_expiring));
  request.set_tag(std::string(tag));
  return MoveTag<v1::SetTagResponse>(*connection_, call, "SetTag", request,
                                     expected, message);
}

absl::StatusOr<TagMove> Client::DeleteTag(std::string_view tag_ref,
                                          std::optional<uint64_t> expected,
                                          const CallOptions& call,
                                          std::string_view message) const {
  return MoveTag<v1::DeleteTagResponse>(
      *connection_, call, "DeleteTag",
      RequestFor<v1::DeleteTagRequest>(tag_ref), expected, message);
}

absl::StatusOr<TagMove> Client::UndoTag(std::string_view tag_ref,
                                        std::optional<uint64_t> expected,
                                        const CallOptions& call,
                                        std::string_view message) const {
  return MoveTag<v1::UndoTagResponse>(*connection_, call, "UndoTag",
                                      RequestFor<v1::UndoTagRequest>(tag_ref),
                                      expected, message);
}

absl::StatusOr<std::vector<Tag>> Client::ListTags(
    std::string_view model, const CallOptions& call) const {
  v1::ListTagsRequest request;
  request.set_model(std::string(model));
  return AllPages<Tag>(*connection_, call, "ListTags", request,
                       &v1::ListTagsResponse::tags);
}

absl::StatusOr<std::vector<TagMove>> Client::ListTagMoves(
    std::string_view tag_ref, const CallOptions& call) const {
  return AllPages<TagMove>(*connection_, call, "ListTagMoves",
                           RequestFor<v1::ListTagMovesRequest>(tag_ref),
                           &v1::ListTagMovesResponse::moves);
}

absl::StatusOr<Pinned> Client::Pin(std::string_view ref,
                                   const PinOptions& options) const {
  auto request = RequestFor<v1::PinRequest>(ref);
  request.set_set(options.set);
  request.set_device(options.device);
  request.set_follow(options.follow);
  request.set_if_expiring(ProtoOf(options.if_expiring));
  return AskFor<Pinned, v1::PinResponse>(*connection_, options.call, "Pin",
                                         request, Pace::kSlow);
}

absl::StatusOr<std::vector<PinInfo>> Client::Unpin(
    std::string_view ref, const UnpinOptions& options) const {
  auto request = RequestFor<v1::UnpinRequest>(ref);
  request.set_device(options.device);
  return AskFor<std::vector<PinInfo>>(*connection_, options.call, "Unpin",
                                      request, &v1::UnpinResponse::pins);
}

absl::StatusOr<std::vector<UploadInfo>> Client::ListUploads(
    const CallOptions& call) const {
  return AllPages<UploadInfo>(*connection_, call, "ListUploads",
                              v1::ListUploadsRequest(),
                              &v1::ListUploadsResponse::uploads);
}

absl::Status Client::AbortUpload(std::string_view id,
                                 const CallOptions& call) const {
  // Look the upload up first: AbortUpload succeeds for an unknown id.
  v1::GetUploadRequest lookup;
  lookup.set_upload_id(std::string(id));
  TK_RETURN_IF_ERROR(
      Ask<v1::GetUploadResponse>(*connection_, call, "GetUpload", lookup)
          .status());
  v1::AbortUploadRequest request;
  request.set_upload_id(std::string(id));
  return Ask<v1::AbortUploadResponse>(*connection_, call, "AbortUpload",
                                      request)
      .status();
}

absl::StatusOr<std::vector<Usage>> Client::GetUsage(
    const CallOptions& call) const {
  return AllPages<Usage>(*connection_, call, "GetUsage", v1::GetUsageRequest(),
                         &v1::GetUsageResponse::namespaces);
}

absl::StatusOr<Stats> Client::GetStats(const CallOptions& call) const {
  return AskFor<Stats, v1::GetStatsResponse>(*connection_, call, "GetStats",
                                             v1::GetStatsRequest());
}

absl::StatusOr<std::vector<Format>> Client::ListFormats(
    const CallOptions& call) const {
  return AskFor<std::vector<Format>>(*connection_, call, "ListFormats",
                                     v1::ListFormatsRequest(),
                                     &v1::ListFormatsResponse::formats);
}

absl::StatusOr<Verification> Client::Verify(std::string_view ref,
                                            const CallOptions& call) const {
  return AskFor<Verification, v1::VerifyResponse>(
      *connection_, call, "Verify", RequestFor<v1::VerifyRequest>(ref),
      Pace::kSlow);
}

absl::StatusOr<Collection> Client::Collect(
    const CollectOptions& options) const {
  v1::CollectRequest request;
  request.set_dry_run(options.dry_run);
  request.set_confirm_catalog(options.confirm_catalog);
  return AskFor<Collection, v1::CollectResponse>(
      *connection_, options.call, "Collect", request, Pace::kSlow);
}

}  // namespace tensorkeep::client
