#include "tensorkeep/server/api/api.h"

#include <type_traits>

#include "tensorkeep/base/error.h"
#include "tensorkeep/server/api/handlers.h"
#include "tensorkeep/server/auth/guard.h"
#include "tensorkeep/storage/ingest/imports.h"
#include "tensorkeep/storage/ingest/promotion.h"
#include "tensorkeep/storage/ingest/uploads.h"
#include "tensorkeep/storage/maintenance/retention.h"
#include "tensorkeep/storage/maintenance/verify.h"
#include "tensorkeep/storage/versions/lineage.h"
#include "tensorkeep/storage/versions/protection.h"
#include "tensorkeep/storage/versions/quotas.h"
#include "tensorkeep/storage/versions/rename.h"
#include "tensorkeep/storage/versions/search.h"
#include "tensorkeep/storage/versions/tags.h"
#include "tensorkeep/storage/versions/usage.h"
#include "tensorkeep/storage/versions/versions.h"

namespace tensorkeep {
namespace {

using google::protobuf::Message;

// Calls a handler, and picks each of its arguments by type: the request, the
// call's Caller, Scope, CancelCheck or WakeCall, or one of the backends.
struct Invoker {
  template <typename T>
  T& Pick() const {
    if constexpr (std::is_base_of_v<Message, T>) {
      return static_cast<T&>(*request);
    } else if constexpr (std::is_same_v<T, const Scope>) {
      return context.scope;
    } else if constexpr (std::is_same_v<T, const Caller>) {
      return context.caller;
    } else if constexpr (std::is_same_v<T, const CancelCheck>) {
      return context.cancel_check;
    } else if constexpr (std::is_same_v<T, const WakeCall>) {
      return context.wake;
    } else {
      return std::get<T&>(backends);
    }
  }

  template <typename Result, typename... Args>
  Result operator()(Result (*handler)(Args&...)) const {
    return handler(Pick<Args>()...);
  }

  template <typename Result, typename Class, typename... Args>
  Result operator()(Result (Class::*handler)(Args&...)) const {
    return (Pick<Class>().*handler)(Pick<Args>()...);
  }

  const Backends& backends;
  const CallContext& context;
  const Message* request = nullptr;
};

// These take plain function pointers, so that std::function, which is slow to
// compile, is instantiated once for each shape and not for each method.
Method Bind(const Backends& backends, Lane lane,
            absl::Status (*run)(const Invoker&, Message&)) {
  return {lane, Method::Unary([&backends, run](const Message& in, Message& out,
                                               CallContext& context) {
            return run({backends, context, &in}, out);
          })};
}

Method Bind(const Backends& backends, Lane lane,
            ProducerOr (*open)(const Invoker&)) {
  return {lane, Method::Produce(
                    [&backends, open](const Message& in, CallContext& context) {
                      return open({backends, context, &in});
                    })};
}

Method Bind(const Backends& backends, Lane lane,
            ConsumerOr (*open)(const Invoker&)) {
  return {lane, Method::Consume([&backends, open](CallContext& context) {
            return open({backends, context});
          })};
}

template <auto Handler>
absl::Status Unary(const Invoker& invoke, Message& out) {
  auto response = invoke(Handler);
  if (!response.ok()) return response.status();
  static_cast<typename decltype(response)::value_type&>(out).Swap(&*response);
  return absl::OkStatus();
}

// For a handler that may move a tag which needs finite weights. The scan takes
// long, so it is made between two runs, outside any transaction.
template <auto Handler>
absl::Status UnaryWithScan(const Invoker& invoke, Message& out) {
  absl::Status status = Unary<Handler>(invoke, out);
  const std::optional<std::string> unscanned = UnscannedVersionOf(status);
  if (!unscanned) return status;
  v1::CheckFiniteRequest scan;
  scan.set_ref(*unscanned);
  status =
      Invoker{invoke.backends, invoke.context, &scan}(CheckFinite).status();
  if (ReasonOf(status) == Reason::kInvalidTensor) {
    return Error(Reason::kTagProtected,
                 "a protected tag needs finite weights, and {}",
                 MessageOf(status));
  }
  return status.ok() ? Unary<Handler>(invoke, out) : status;
}

template <auto Handler>
ProducerOr Produce(const Invoker& invoke) {
  return invoke(Handler);
}

template <auto Handler>
ConsumerOr Consume(const Invoker& invoke) {
  return invoke(Handler);
}

absl::StatusOr<v1::ResolveResponse> Resolve(Store& store,
                                            const v1::ResolveRequest& request) {
  TK_ASSIGN_OR_RETURN(const VersionRow version,
                      ResolveVersion(store, request.ref()));
  v1::ResolveResponse response;
  *response.mutable_version() = version.ToProto();
  return response;
}

absl::StatusOr<v1::CommitUploadResponse> CommitUpload(
    Committer& committer, VersionOpener& opener,
    const v1::CommitUploadRequest& request, const CancelCheck& cancel_check) {
  auto response = committer.Commit(request, cancel_check);
  if (response.ok()) opener.SaveDirectorySoon(response->version());
  return response;
}

absl::StatusOr<v1::ImportVersionResponse> Import(
    Store& store, DecodeMemory& memory, VersionOpener& opener,
    FileHashKeeper& hashes, const v1::ImportVersionRequest& request) {
  TK_ASSIGN_OR_RETURN(v1::ImportVersionResponse response,
                      ImportWithinBudget(store, memory, request));
  opener.SaveDirectorySoon(response.version());
  hashes.Committed(response.version());
  return response;
}

absl::StatusOr<v1::PromoteResponse> Promote(Store& store, DecodeMemory& memory,
                                            VersionOpener& opener,
                                            FileHashKeeper& hashes,
                                            const v1::PromoteRequest& request,
                                            const Caller& caller,
                                            const CancelCheck& cancel_check) {
  TK_ASSIGN_OR_RETURN(const OpenedVersion source, opener.Open(request.ref()));
  DecodeMemory::Reservation reservation(memory);
  // For a copy of the manifest, its encoding, and the sets of its chunks.
  TK_RETURN_IF_ERROR(reservation.Grow(3 * source.indexed().memory_bytes()));
  TK_ASSIGN_OR_RETURN(
      v1::PromoteResponse response,
      PromoteVersion(store, *source.reader, request, caller, cancel_check));
  opener.SaveDirectorySoon(response.version());
  hashes.Committed(response.version());
  return response;
}

absl::StatusOr<v1::DeleteResponse> Delete(Store& store, Residency& residency,
                                          PinKeeper& pins,
                                          const v1::DeleteRequest& request) {
  TK_ASSIGN_OR_RETURN(v1::DeleteResponse response,
                      DeleteVersions(store, request));
  // If this fails, the pins' own thread frees the memory later.
  pins.DropEnded().IgnoreError();
  residency.EvictEnded();
  return response;
}

absl::StatusOr<v1::ListFormatsResponse> ListFormats(const Registry& registry) {
  v1::ListFormatsResponse response;
  for (const FormatInfo& info : registry.Formats()) {
    v1::Format& format = *response.add_formats();
    format.set_name(info.name);
    format.set_description(info.description);
    format.mutable_extensions()->Add(info.extensions.begin(),
                                     info.extensions.end());
    format.set_can_decode(info.can_decode);
    format.set_can_encode(info.can_encode);
    format.mutable_export_options()->Add(info.export_options.begin(),
                                         info.export_options.end());
  }
  return response;
}

}  // namespace

Methods BindApi(const Backends& backends, const Gate& gate,
                bool trust_gpu_readers) {
  using enum Lane;
  Methods methods;
  const auto add = [&](const char* name, Lane lane, auto* handler) {
    methods[name] = Bind(backends, lane, handler);
  };
  add("Put", kWrite, Unary<&Writes::Put>);
  add("BatchPut", kWrite, Unary<&Writes::BatchPut>);
  add("Get", kRead, Unary<Get>);
  methods["Get"].at_once =
      std::get<Method::Unary>(Bind(backends, kRead, Unary<GetAtOnce>).handler);
  add("BatchGet", kRead, Unary<BatchGet>);

  add("BeginUpload", kWrite, Unary<&Writes::BeginUpload>);
  add("ExtendUpload", kStream, Consume<&Writes::ExtendUpload>);
  add("PlanFiles", kWrite, Unary<&Writes::PlanFiles>);
  add("FindChunks", kWrite, Unary<FindChunks>);
  add("Write", kStream, Consume<&Writes::Write>);
  add("GetUpload", kRead, Unary<GetUpload>);
  add("CommitUpload", kCommit, Unary<CommitUpload>);
  add("AbortUpload", kWrite, Unary<AbortUpload>);
  add("ListUploads", kMaintenance, Unary<ListUploads>);

  add("Resolve", kRead, Unary<Resolve>);
  add("GetManifest", kStream, Produce<GetManifest>);
  add("ReadBlobs", kStream, Produce<ReadBlobs>);
  add("ListFiles", kStream, Produce<ListFiles>);
  add("ReadFiles", kStream, Produce<ReadFiles>);
  add("GetBlobStats", kStream, Produce<GetBlobStats>);
  add("CheckFinite", kCommit, Unary<CheckFinite>);
  add("ListPickles", kStream, Produce<ListPickles>);
  add("Diff", kStream, Produce<Diff>);
  add("Watch", kWatch, Produce<&Watches::Open>);

  add("GetOverview", kRead, Unary<GetOverview>);
  add("Browse", kRead, Unary<&Browser::Browse>);
  add("PreviewBlob", kMaintenance, Unary<PreviewBlob>);
  add("OutlineGraph", kMaintenance, Unary<OutlineGraph>);

  add("ListModels", kRead, Unary<ListModels>);
  add("ListVersions", kRead, Unary<ListVersions>);
  add("Delete", kWrite, Unary<Delete>);
  add("Restore", kWrite, UnaryWithScan<RestoreVersion>);

  add("GetDetails", kRead, Unary<GetDetails>);
  add("SetNotes", kWrite, Unary<SetNotes>);
  add("FindVersions", kRead, Unary<FindVersions>);
  add("Promote", kCommit, UnaryWithScan<Promote>);
  add("Rename", kWrite, Unary<RenameModel>);

  add("SetTag", kWrite, UnaryWithScan<SetTag>);
  add("DeleteTag", kWrite, Unary<DeleteTag>);
  add("UndoTag", kWrite, UnaryWithScan<UndoTag>);
  add("ListTags", kRead, Unary<ListTags>);
  add("ListTagMoves", kRead, Unary<ListTagMoves>);

  add("Pin", kPlace, Unary<&PinKeeper::Pin>);
  add("Unpin", kWrite, Unary<&PinKeeper::Unpin>);
  add("Attach", kPlace, Unary<&Leases::Attach>);
  add("OpenTray", kRead, Unary<&Trays::Open>);

  add("GetUsage", kMaintenance, Unary<GetUsage>);
  add("GetStats", kMaintenance, Unary<GetStats>);
  add("ListFormats", kRead, Unary<ListFormats>);
  add("Verify", kMaintenance, Unary<Verify>);
  add("Collect", kMaintenance, Unary<&Maintenance::Collect>);

  add("SetQuota", kWrite, Unary<SetQuota>);
  add("SetRetention", kMaintenance, Unary<&Maintenance::SetRetention>);
  add("ListRetentions", kRead, Unary<ListRetentions>);
  add("SetProtection", kWrite, Unary<SetProtection>);
  add("ListProtections", kRead, Unary<ListProtections>);

  add("BeginBackup", kMaintenance, Unary<&Backups::Begin>);
  add("ListBackupFiles", kRead, Unary<&Backups::ListFiles>);
  add("ReadBackup", kStream, Produce<&Backups::Read>);
  add("EndBackup", kWrite, Unary<&Backups::End>);

  add("ExportVersion", kStream, Produce<ExportVersion>);
  add("ReadChunks", kStream, Produce<ReadChunks>);
  add("HoldChunks", kCommit, Unary<HoldChunks>);
  add("WriteChunks", kStream, Consume<WriteChunks>);
  add("ImportVersion", kCommit, Unary<Import>);
  return Guard(methods, ApiRules(trust_gpu_readers), std::get<Store&>(backends),
               gate);
}

}  // namespace tensorkeep
