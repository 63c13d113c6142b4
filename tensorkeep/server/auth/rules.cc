#include "tensorkeep/server/auth/rules.h"

#include <algorithm>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/names.h"
#include "tensorkeep/storage/ingest/uploads.h"
#include "tensorkeep/storage/versions/protection.h"
#include "tensorkeep/v1/backup.pb.h"
#include "tensorkeep/v1/browse.pb.h"
#include "tensorkeep/v1/copy.pb.h"
#include "tensorkeep/v1/inspect.pb.h"
#include "tensorkeep/v1/manage.pb.h"
#include "tensorkeep/v1/memory.pb.h"
#include "tensorkeep/v1/policy.pb.h"
#include "tensorkeep/v1/read.pb.h"
#include "tensorkeep/v1/registry.pb.h"
#include "tensorkeep/v1/upload.pb.h"
#include "tensorkeep/v1/watch.pb.h"

namespace tensorkeep {
namespace {

using enum Right;

using Message = Rule::Message;

// Adapts a check that takes the request's own type.
template <typename Request, absl::Status (*Check)(Access&, const Request&)>
absl::Status Typed(Access& access, const Message& request) {
  return Check(access, static_cast<const Request&>(request));
}

template <typename Request, Right Needed>
absl::Status OnRef(Access& access, const Message& request) {
  return access.OnRef(Needed, static_cast<const Request&>(request).ref());
}

template <typename Request, Right Needed>
absl::Status OnModel(Access& access, const Message& request) {
  return access.OnRef(Needed, static_cast<const Request&>(request).model());
}

template <typename Request, Right Needed = kWrite>
absl::Status OnUpload(Access& access, const Message& request) {
  return access.OnUpload(Needed,
                         static_cast<const Request&>(request).upload_id());
}

// A delta reveals much of the version that it is taken against, so the caller
// needs read rights on that one too.
template <typename Request>
absl::Status OnRefAndLocalCopy(Access& access, const Message& message) {
  const auto& request = static_cast<const Request&>(message);
  TK_RETURN_IF_ERROR(access.OnRef(kRead, request.ref()));
  const std::string& local = request.transfer().held_ref();
  return local.empty() ? absl::OkStatus() : access.OnRef(kRead, local);
}

absl::Status ForOperators(Access& access, const Message& /*request*/) {
  return access.OnServer(kAdmin);
}

// Any token passes, since the handler shows only the caller's scope.
absl::Status Listing(Access& /*access*/, const Message& /*request*/) {
  return absl::OkStatus();
}

absl::Status CheckBatchGet(Access& access, const v1::BatchGetRequest& batch) {
  for (const v1::GetRequest& get : batch.gets())
    TK_RETURN_IF_ERROR(access.OnRef(kRead, get.ref()));
  return absl::OkStatus();
}

// Naming a parent tells the caller that it exists, and its digest.
template <typename Request>
absl::Status CheckWrite(Access& access, const Request& request) {
  TK_RETURN_IF_ERROR(access.OnRef(kWrite, request.ref()));
  for (const std::string& parent : request.options().parents()) {
    if (!IsParentUrl(parent)) TK_RETURN_IF_ERROR(access.OnRef(kRead, parent));
  }
  return absl::OkStatus();
}

absl::Status CheckBatchPut(Access& access, const v1::BatchPutRequest& batch) {
  for (const v1::PutRequest& put : batch.puts())
    TK_RETURN_IF_ERROR(CheckWrite(access, put));
  return absl::OkStatus();
}

// A purge cannot be undone, so it takes admin rights.
absl::Status CheckDelete(Access& access, const v1::DeleteRequest& request) {
  return access.OnRef(request.purge() ? kAdmin : kWrite, request.ref());
}

// GPU memory cannot be sealed. Whoever has its handle can map it for writing,
// and so change what every attached process sees.
absl::Status CheckAttach(Access& access, const v1::AttachRequest& request) {
  TK_RETURN_IF_ERROR(access.OnRef(kRead, request.ref()));
  if (request.device().empty() || request.device() == "cpu") {
    return absl::OkStatus();
  }
  absl::Status status = access.OnRef(kWrite, request.ref());
  if (ReasonOf(status) != Reason::kPermissionDenied) return status;
  return Error(Reason::kPermissionDenied,
               "{}, which attaching on a GPU takes, since its memory can be "
               "written; attach on cpu, load instead, or start the server with "
               "--trust-gpu-readers",
               MessageOf(status));
}

absl::Status CheckDiff(Access& access, const v1::DiffRequest& request) {
  TK_RETURN_IF_ERROR(access.OnRef(kRead, request.ref()));
  return access.OnRef(kRead, request.from_ref());
}

absl::Status CheckVerify(Access& access, const v1::VerifyRequest& request) {
  return request.ref().empty() ? access.OnServer(kAdmin)
                               : access.OnRef(kRead, request.ref());
}

absl::Status CheckFind(Access& access, const v1::FindVersionsRequest& request) {
  const std::string& parent = request.parent();
  return parent.empty() || IsParentUrl(parent) ? absl::OkStatus()
                                               : access.OnRef(kRead, parent);
}

absl::Status CheckPromote(Access& access, const v1::PromoteRequest& request) {
  TK_RETURN_IF_ERROR(access.OnRef(kRead, request.ref()));
  return access.OnRef(kWrite, request.to());
}

template <typename Request>
absl::Status CheckSetRule(Access& access, const Request& request) {
  const std::string& target = request.rule().target();
  if (target.ends_with('/'))
    return access.OnNamespace(kAdmin, NamespaceOf(target));
  absl::Status status = access.OnRef(kAdmin, target);
  if (ReasonOf(status) != Reason::kPermissionDenied ||
      !access.OnNamespace(kAdmin, target).ok()) {
    return status;
  }
  return Error(Reason::kPermissionDenied, "{}; for the namespace, write {}",
               MessageOf(status), Quote(target + '/'));
}

}  // namespace

absl::Status Access::OnNamespace(Right right, std::string_view space) const {
  if (token_.RightOn(space) >= right) return absl::OkStatus();
  return Error(Reason::kPermissionDenied,
               "token {} lacks {} rights on namespace {}", Quote(token_.name),
               RightName(right), Quote(space));
}

absl::Status Access::OnRef(Right right, std::string_view ref) const {
  if (token_.RightOn(kEveryNamespace) >= right) return absl::OkStatus();
  TK_ASSIGN_OR_RETURN(const Ref parsed, Ref::Parse(ref));
  return OnNamespace(right, NamespaceOf(parsed.model));
}

absl::Status Access::OnServer(Right right) const {
  if (token_.RightOn(kEveryNamespace) >= right) return absl::OkStatus();
  return Error(Reason::kPermissionDenied,
               "token {} lacks {} rights on the whole server ('{}')",
               Quote(token_.name), RightName(right), kEveryNamespace);
}

absl::Status Access::OnUpload(Right right, const std::string& upload_id) {
  if (std::ranges::none_of(token_.rights, [right](const auto& granted) {
        return granted.second >= right;
      })) {
    return Error(Reason::kPermissionDenied, "token {} has no {} rights",
                 Quote(token_.name), RightName(right));
  }
  if (token_.RightOn(kEveryNamespace) == kAdmin || upload_id.empty() ||
      upload_id == allowed_upload_) {
    return absl::OkStatus();
  }
  const absl::StatusOr<UploadRow> upload = LookUpUpload(store_, upload_id);
  if (ReasonOf(upload.status()) == Reason::kUploadNotFound)
    return absl::OkStatus();
  TK_RETURN_IF_ERROR(upload.status());
  if (token_.RightOn(upload->space()) < right) {
    return Error(Reason::kPermissionDenied,
                 "token {} lacks {} rights on the namespace of upload {}",
                 Quote(token_.name), RightName(right), Quote(upload_id));
  }
  // Or any writer could put its own bytes into an upload that moves the tag.
  TK_ASSIGN_OR_RETURN(const Ref target, Ref::Parse(upload->ref));
  if (!target.tag.empty()) {
    const Author author{token_.name, token_.RightOn(upload->space()) == kAdmin};
    TK_RETURN_IF_ERROR(store_.catalog().Read(
        [&](Transaction& txn) { return CheckMover(txn, target, author); }));
  }
  allowed_upload_ = upload_id;
  return absl::OkStatus();
}

Rules ApiRules(bool trust_gpu_readers) {
  return {
      {"Put", {Typed<v1::PutRequest, CheckWrite>}},
      {"BatchPut", {Typed<v1::BatchPutRequest, CheckBatchPut>}},
      {"Get", {OnRef<v1::GetRequest, kRead>}},
      {"BatchGet", {Typed<v1::BatchGetRequest, CheckBatchGet>}},

      // An upload can derive from or cite only its own namespace.
      {"BeginUpload", {Typed<v1::BeginUploadRequest, CheckWrite>}},
      {"ExtendUpload", {OnUpload<v1::ExtendUploadRequest>}},
      {"PlanFiles", {OnUpload<v1::PlanFilesRequest>}},
      {"FindChunks", {OnUpload<v1::FindChunksRequest>}},
      {"Write", {OnUpload<v1::WriteRequest>}},
      {"GetUpload", {OnUpload<v1::GetUploadRequest>}},
      {"CommitUpload", {OnUpload<v1::CommitUploadRequest>}},
      {"AbortUpload", {OnUpload<v1::AbortUploadRequest>}},
      {"ListUploads", {.check = Listing, .to_see = kWrite}},

      {"Resolve", {OnRef<v1::ResolveRequest, kRead>}},
      {"GetManifest", {OnRef<v1::GetManifestRequest, kRead>}},
      {"ReadBlobs", {OnRefAndLocalCopy<v1::ReadBlobsRequest>}},
      {"ListFiles", {OnRef<v1::ListFilesRequest, kRead>}},
      {"ReadFiles", {OnRefAndLocalCopy<v1::ReadFilesRequest>}},
      {"GetBlobStats", {OnRef<v1::GetBlobStatsRequest, kRead>}},
      {"CheckFinite", {OnRef<v1::CheckFiniteRequest, kRead>}},
      {"ListPickles", {OnRef<v1::ListPicklesRequest, kRead>}},
      {"Diff", {Typed<v1::DiffRequest, CheckDiff>}},
      {"Watch", {.check = OnRef<v1::WatchRequest, kRead>, .endless = true}},

      {"GetOverview", {OnRef<v1::GetOverviewRequest, kRead>}},
      {"Browse", {OnRef<v1::BrowseRequest, kRead>}},
      {"PreviewBlob", {OnRef<v1::PreviewBlobRequest, kRead>}},
      {"OutlineGraph", {OnRef<v1::OutlineGraphRequest, kRead>}},

      {"ListModels", {Listing}},
      {"ListVersions", {OnModel<v1::ListVersionsRequest, kRead>}},
      {"Delete", {Typed<v1::DeleteRequest, CheckDelete>}},
      {"Restore", {OnRef<v1::RestoreRequest, kWrite>}},

      {"GetDetails", {OnRef<v1::GetDetailsRequest, kRead>}},
      {"SetNotes", {OnRef<v1::SetNotesRequest, kWrite>}},
      {"FindVersions", {Typed<v1::FindVersionsRequest, CheckFind>}},
      {"Promote", {Typed<v1::PromoteRequest, CheckPromote>}},
      // The new name must be in the same namespace.
      {"Rename", {OnModel<v1::RenameRequest, kWrite>}},

      // The store checks protected tags, in the transaction that moves them.
      {"SetTag", {OnRef<v1::SetTagRequest, kWrite>}},
      {"DeleteTag", {OnRef<v1::DeleteTagRequest, kWrite>}},
      {"UndoTag", {OnRef<v1::UndoTagRequest, kWrite>}},
      {"ListTags", {OnModel<v1::ListTagsRequest, kRead>}},
      {"ListTagMoves", {OnRef<v1::ListTagMovesRequest, kRead>}},

      {"Pin", {OnRef<v1::PinRequest, kWrite>}},
      {"Unpin", {OnRef<v1::UnpinRequest, kWrite>}},
      {"Attach",
       {trust_gpu_readers ? OnRef<v1::AttachRequest, kRead>
                          : Typed<v1::AttachRequest, CheckAttach>}},

      // It moves nothing itself: the calls that use it are checked.
      {"OpenTray", {Listing}},

      {"GetUsage", {Listing}},
      {"GetStats", {Listing}},
      {"ListFormats", {Listing}},
      {"Verify", {Typed<v1::VerifyRequest, CheckVerify>}},
      {"Collect", {ForOperators}},

      {"SetQuota", {ForOperators}},
      {"SetRetention", {Typed<v1::SetRetentionRequest, CheckSetRule>}},
      {"ListRetentions", {Listing}},
      {"SetProtection", {Typed<v1::SetProtectionRequest, CheckSetRule>}},
      {"ListProtections", {Listing}},

      {"BeginBackup", {ForOperators}},
      {"ListBackupFiles", {ForOperators}},
      {"ReadBackup", {ForOperators}},
      {"EndBackup", {ForOperators}},

      // An import is trusted about what its files decode to, so it is admin's.
      {"ExportVersion", {OnRef<v1::ExportVersionRequest, kRead>}},
      {"ReadChunks", {OnRef<v1::ReadChunksRequest, kRead>}},
      {"HoldChunks", {OnUpload<v1::HoldChunksRequest, kAdmin>}},
      {"WriteChunks", {OnUpload<v1::WriteChunksRequest, kAdmin>}},
      {"ImportVersion", {OnUpload<v1::ImportVersionRequest, kAdmin>}},
  };
}

}  // namespace tensorkeep
