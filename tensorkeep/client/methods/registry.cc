// The methods of Client for notes, searches, promotion and renaming.

#include <algorithm>
#include <tuple>

#include "tensorkeep/client/client.h"
#include "tensorkeep/client/net/ask.h"

namespace tensorkeep::client {

absl::StatusOr<Details> Client::GetDetails(std::string_view ref,
                                           const CallOptions& call) const {
  return AskFor<Details, v1::GetDetailsResponse>(
      *connection_, call, "GetDetails", RequestFor<v1::GetDetailsRequest>(ref));
}

absl::StatusOr<Metadata> Client::SetNotes(
    std::string_view ref, const Metadata& set,
    const std::vector<std::string>& remove, const CallOptions& call) const {
  auto request = RequestFor<v1::SetNotesRequest>(ref);
  request.mutable_set()->insert(set.begin(), set.end());
  request.mutable_remove()->Add(remove.begin(), remove.end());
  return AskFor<Metadata>(*connection_, call, "SetNotes", request,
                          &v1::SetNotesResponse::notes);
}

absl::StatusOr<std::vector<TaggedVersion>> Client::Find(
    const Search& search, const CallOptions& call) const {
  v1::FindVersionsRequest request;
  request.set_prefix(search.prefix);
  request.mutable_metadata()->insert(search.metadata.begin(),
                                     search.metadata.end());
  request.mutable_notes()->insert(search.notes.begin(), search.notes.end());
  request.set_parent(search.parent);
  request.set_tag(search.tag);
  if (search.since) ToProto(*search.since, request.mutable_since());
  if (search.before) ToProto(*search.before, request.mutable_before());
  request.set_author(search.author);
  TK_ASSIGN_OR_RETURN(
      std::vector<TaggedVersion> found,
      AllPages<TaggedVersion>(*connection_, call, "FindVersions", request,
                              &v1::FindVersionsResponse::versions));
  std::sort(found.begin(), found.end(),
            [](const TaggedVersion& first, const TaggedVersion& second) {
              const Version& a = first.version;
              const Version& b = second.version;
              return std::tie(b.create_time, a.model, b.number) <
                     std::tie(a.create_time, b.model, a.number);
            });
  return found;
}

absl::StatusOr<Version> Client::Promote(std::string_view ref,
                                        std::string_view to,
                                        std::string_view message,
                                        const CallOptions& call) const {
  // Resolved once, so that a retry copies the same version.
  Operation operation(*connection_, call);
  v1::ResolveResponse source;
  TK_RETURN_IF_ERROR(
      Call(operation, "Resolve", RequestFor<v1::ResolveRequest>(ref), source));
  auto request = RequestFor<v1::PromoteRequest>(
      Plain<Version>(source.version()).ReadRef());
  request.set_to(std::string(to));
  request.set_message(std::string(message));
  v1::PromoteResponse response;
  TK_RETURN_IF_ERROR(
      Call(operation, "Promote", request, response, Pace::kSlow));
  return Plain<Version>(response.version());
}

absl::StatusOr<Renamed> Client::Rename(std::string_view model,
                                       std::string_view to,
                                       const CallOptions& call) const {
  v1::RenameRequest request;
  request.set_model(std::string(model));
  request.set_to(std::string(to));
  request.set_idempotency_key(NewIdempotencyKey());
  return AskFor<Renamed, v1::RenameResponse>(*connection_, call, "Rename",
                                             request, Pace::kSlow);
}

}  // namespace tensorkeep::client
