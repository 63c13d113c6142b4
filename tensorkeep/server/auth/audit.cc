#include "tensorkeep/server/auth/audit.h"

#include "tensorkeep/base/error.h"
#include "tensorkeep/server/core/logging.h"
#include "tensorkeep/storage/versions/pruner.h"
#include "tensorkeep/v1/backup.pb.h"
#include "tensorkeep/v1/copy.pb.h"
#include "tensorkeep/v1/manage.pb.h"
#include "tensorkeep/v1/memory.pb.h"
#include "tensorkeep/v1/policy.pb.h"
#include "tensorkeep/v1/registry.pb.h"
#include "tensorkeep/v1/upload.pb.h"

namespace tensorkeep {
namespace {

using google::protobuf::Message;

// Targets are truncated, since a refused request may have a name of any length.
constexpr size_t kMaxTargetBytes = 1024;

void Record(std::string_view target, const absl::Status& status,
            std::string_view what) {
  const LogFields fields = {
      {"target", std::string(target.substr(0, kMaxTargetBytes))},
      {"outcome",
       std::string(status.ok() ? "OK" : ReasonName(ReasonOf(status)))}};
  LogLine(LogLevel::kAudit, status.ok() ? what : MessageOf(status));
}

void RecordVersion(const v1::Version& version, std::string_view target,
                   const absl::Status& status) {
  Record(target, status, fmt::format("wrote {}", Quote(version.ref())));
}

void AuditPut(const v1::PutRequest& in, const v1::PutResponse& out,
              const absl::Status& status) {
  RecordVersion(out.version(), in.ref(), status);
}

void AuditBatchPut(const v1::BatchPutRequest& in,
                   const v1::BatchPutResponse& out,
                   const absl::Status& status) {
  if (!status.ok())
    return Record(in.puts().empty() ? "" : in.puts(0).ref(), status, "");
  for (int i = 0; i < out.results_size(); ++i)
    AuditPut(in.puts(i), out.results(i), status);
}

void AuditBegin(const v1::BeginUploadRequest& in,
                const v1::BeginUploadResponse& out,
                const absl::Status& status) {
  Record(in.ref(), status, "began upload " + out.upload_id());
}

void AuditCommit(const v1::CommitUploadRequest& in,
                 const v1::CommitUploadResponse& /*out*/,
                 const absl::Status& status) {
  if (!status.ok()) Record(in.upload_id(), status, "");
}

void AuditImport(const v1::ImportVersionRequest& in,
                 const v1::ImportVersionResponse& out,
                 const absl::Status& status) {
  Record(status.ok() ? out.version().model() : in.upload_id(), status,
         fmt::format("imported {}", Quote(out.version().ref())));
}

void AuditAbort(const v1::AbortUploadRequest& in,
                const v1::AbortUploadResponse& /*out*/,
                const absl::Status& status) {
  Record(in.upload_id(), status, "aborted the upload");
}

void AuditDelete(const v1::DeleteRequest& in, const v1::DeleteResponse& out,
                 const absl::Status& status) {
  Record(in.ref(), status,
         fmt::format("{} {} version{}", in.purge() ? "purged" : "deleted",
                     out.deleted_count(), out.deleted_count() == 1 ? "" : "s"));
}

void AuditRestore(const v1::RestoreRequest& in, const v1::RestoreResponse& out,
                  const absl::Status& status) {
  Record(in.ref(), status, "restored " + Quote(out.version().ref()));
}

template <typename Request, typename Response>
void AuditTag(const Request& in, const Response& out,
              const absl::Status& status) {
  const v1::TagMove& move = out.move();
  Record(in.ref(), status,
         fmt::format("moved {} from @{} to @{}",
                     Quote(move.model() + ':' + move.tag()),
                     move.from_version(), move.to_version()));
}

void AuditNotes(const v1::SetNotesRequest& in, const v1::SetNotesResponse& out,
                const absl::Status& status) {
  Record(in.ref(), status,
         "changed the notes of " + Quote(out.version().ref()));
}

void AuditPromote(const v1::PromoteRequest& in, const v1::PromoteResponse& out,
                  const absl::Status& status) {
  Record(in.to(), status,
         fmt::format("copied {} to {}", Quote(in.ref()),
                     Quote(out.version().ref())));
}

void AuditRename(const v1::RenameRequest& in, const v1::RenameResponse& out,
                 const absl::Status& status) {
  Record(in.model(), status, "renamed it to " + Quote(out.to()));
}

void AuditProtection(const v1::SetProtectionRequest& in,
                     const v1::SetProtectionResponse& /*out*/,
                     const absl::Status& status) {
  const v1::Protection& rule = in.rule();
  Record(rule.target(), status,
         in.clear()
             ? "ended the protection of tag " + Quote(rule.tag())
             : fmt::format(
                   "protected tag {}: movers=[{}] require_finite={}",
                   Quote(rule.tag()),
                   Join({rule.movers().begin(), rule.movers().end()}, ", "),
                   rule.require_finite()));
}

void AuditPin(const v1::PinRequest& in, const v1::PinResponse& out,
              const absl::Status& status) {
  Record(in.ref(), status, "pinned it on " + out.pin().device());
}

void AuditUnpin(const v1::UnpinRequest& in, const v1::UnpinResponse& out,
                const absl::Status& status) {
  Record(in.ref(), status,
         fmt::format("ended {} of its pins", out.pins_size()));
}

void AuditCollect(const v1::CollectRequest& in, const v1::CollectResponse& out,
                  const absl::Status& status) {
  if (in.dry_run()) return;
  Record("", status,
         fmt::format("{}freed {}",
                     in.confirm_catalog() ? "confirmed the catalog, and " : "",
                     FormatBytes(out.freed_size())));
}

void AuditQuota(const v1::SetQuotaRequest& in,
                const v1::SetQuotaResponse& /*out*/,
                const absl::Status& status) {
  std::string quota = in.unlimited() ? "unlimited" : "the default";
  if (in.has_size()) quota = FormatBytes(in.size());
  Record(in.namespace_(), status, "set the quota to " + quota);
}

void AuditRetention(const v1::SetRetentionRequest& in,
                    const v1::SetRetentionResponse& out,
                    const absl::Status& status) {
  if (in.dry_run()) return;
  const v1::Retention& rule = in.rule();
  const std::string change =
      in.clear() ? "cleared the retention"
                 : fmt::format("set the retention to keep_last={} keep_for={}s",
                               rule.keep_last(), rule.keep_for().seconds());
  // The rule is stored before it is applied, so log it even after a failure.
  Record(rule.target(), About("request", change, status),
         fmt::format("{}, which deleted {}", change, out.deleted_count()));
}

// A backup changes nothing, but it reveals everything.
void AuditBackup(const v1::BeginBackupRequest& /*in*/,
                 const v1::BeginBackupResponse& /*out*/,
                 const absl::Status& status) {
  Record("", status, "began a backup");
}

void AuditEndBackup(const v1::EndBackupRequest& in,
                    const v1::EndBackupResponse& /*out*/,
                    const absl::Status& status) {
  Record("", status, in.complete() ? "completed a backup" : "gave up a backup");
}

// Runs `audit` if `type`, the type of `in`, is that of its request.
template <typename Request, typename Response>
void AuditIf(void (*audit)(const Request&, const Response&,
                           const absl::Status&),
             const google::protobuf::Descriptor* type, const Message& in,
             const Message& out, const absl::Status& status) {
  static const auto* const kType = Request::descriptor();
  if (type != kType) return;
  audit(static_cast<const Request&>(in), static_cast<const Response&>(out),
        status);
}

}  // namespace

void AuditCommitted(std::string_view target, const v1::Version& version) {
  RecordVersion(version, target, absl::OkStatus());
}

void AuditDeletions(std::string_view cause, const std::string& model,
                    std::span<const uint64_t> numbers) {
  const LogFields fields = {{"target", model}};
  Log(LogLevel::kAudit, "{} deleted {}", cause, FormatVersionNumbers(numbers));
}

void Audit(const Message& request, const Message& response,
           const absl::Status& status) {
  const auto* type = request.GetDescriptor();
  const auto dispatch = [&](auto*... audits) {
    (AuditIf(audits, type, request, response, status), ...);
  };
  dispatch(AuditPut, AuditBatchPut, AuditBegin, AuditCommit, AuditImport,
           AuditAbort, AuditDelete, AuditRestore,
           AuditTag<v1::SetTagRequest, v1::SetTagResponse>,
           AuditTag<v1::DeleteTagRequest, v1::DeleteTagResponse>,
           AuditTag<v1::UndoTagRequest, v1::UndoTagResponse>, AuditPin,
           AuditUnpin, AuditCollect, AuditQuota, AuditRetention, AuditBackup,
           AuditEndBackup, AuditNotes, AuditPromote, AuditRename,
           AuditProtection);
}

}  // namespace tensorkeep
