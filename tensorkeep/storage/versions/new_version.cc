#include "tensorkeep/storage/versions/new_version.h"

#include <algorithm>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/rpc/convert.h"
#include "tensorkeep/storage/catalog/tables/account_table.h"
#include "tensorkeep/storage/catalog/tables/annotation_table.h"
#include "tensorkeep/storage/catalog/tables/version_flags.h"
#include "tensorkeep/storage/versions/lineage.h"
#include "tensorkeep/storage/versions/protection.h"
#include "tensorkeep/storage/versions/tags.h"

namespace tensorkeep {

absl::StatusOr<WriteTarget> WriteTarget::Parse(
    const std::string& ref, const v1::WriteOptions& options) {
  WriteTarget target{
      .metadata = {options.metadata().begin(), options.metadata().end()},
      .keep_last = options.keep_last(),
      .message = options.message(),
      .parents = {options.parents().begin(), options.parents().end()}};
  TK_RETURN_IF_ERROR(ValidateMessage(target.message));
  TK_RETURN_IF_ERROR(ValidateParents(target.parents));
  TK_ASSIGN_OR_RETURN(target.ref, ParseWriteRef(ref));
  TK_RETURN_IF_ERROR(ValidateMetadata(target.metadata));
  if (!options.base().empty()) {
    TK_ASSIGN_OR_RETURN(target.base, Ref::Parse(options.base()));
    if (NamespaceOf(target.base->model) != NamespaceOf(target.ref.model)) {
      return Error(Reason::kInvalidRequest,
                   "{} cannot have the base {}, which is in another namespace",
                   Quote(ref), Quote(options.base()));
    }
    target.parents.push_back(options.base());
  }
  if (!target.base && options.has_derive_from()) {
    const absl::StatusOr<Ref> source = Ref::Parse(options.derive_from().ref());
    if (source.ok()) target.base = *source;
  }
  if (options.has_ttl()) {
    TK_ASSIGN_OR_RETURN(target.ttl, FromProto(options.ttl()));
    if (target.ttl == absl::ZeroDuration()) {
      return Error(Reason::kInvalidRequest,
                   "a time to live must be above zero");
    }
  }
  return target;
}

absl::Status WriteTarget::CheckTag(Transaction& txn, const Author& author,
                                   const VersionRow* source) const {
  if (ref.tag.empty()) return absl::OkStatus();
  const bool expires = After(txn.now(), ttl) != kNever;
  TK_RETURN_IF_ERROR(CheckMoveToNew(txn, ref, author, expires, source));
  if (!expires) return absl::OkStatus();
  const absl::StatusOr<VersionRow> tagged = FindVersion(txn, ref);
  if (!tagged.ok() || tagged->expires != kNever) return absl::OkStatus();
  return Error(Reason::kVersionExpires,
               "tag {} is on {}, which lasts, and would expire with the new "
               "version; write to the model, and then tag with --accept-expiry",
               Quote(ref.tag), Quote(tagged->ref()));
}

uint64_t NewVersion::catalog_bytes() const {
  return manifest.size() + labels.size() * kLabelRecordBytes;
}

absl::StatusOr<NewVersion> NewVersion::Prepare(const WriteTarget& target,
                                               const Manifest& manifest,
                                               const Author& author) {
  NewVersion version{.row = {.model = target.ref.model,
                             .digest = DigestOf(manifest),
                             .blob_count = manifest.blobs.size(),
                             .file_count = manifest.files.size(),
                             .size = manifest.Size(),
                             .author = author.name,
                             .message = target.message},
                     .tag = target.ref.tag,
                     .ttl = target.ttl,
                     .keep_last = target.keep_last,
                     .base = target.base,
                     .manifest = EncodeManifest(manifest),
                     .labels = LabelsOf(manifest.metadata)};
  if (version.manifest.size() > kMaxManifestBytes) {
    return Error(Reason::kLimitExceeded,
                 "the version's manifest takes {}, above the limit of {}",
                 FormatBytes(version.manifest.size()),
                 FormatBytes(kMaxManifestBytes));
  }
  return version;
}

VersionInserter::VersionInserter(Transaction& txn, Store& store,
                                 std::vector<std::string> models)
    : txn_(txn),
      store_(store),
      models_(std::move(models)),
      stored_numbers_(AskForLastNumbers(txn, models_)) {}

void VersionInserter::Flush() {
  if (waiting_.empty()) return;
  InsertVersions(txn_, waiting_);
  int64_t manifest_bytes = 0;
  for (const VersionWithManifest& version : waiting_)
    manifest_bytes += std::ssize(version.manifest);
  ChargeVersions(txn_, NamespaceOf(waiting_.front().row.model),
                 std::ssize(waiting_), manifest_bytes);
  waiting_.clear();
}

VersionRow VersionInserter::Insert(const NewVersion& version, int64_t id) {
  VersionRow made = version.row;
  uint64_t& last_number = LastNumber(made.model);
  made.id = id;
  made.created = txn_.now();
  made.expires = made.ends = After(txn_.now(), version.ttl);
  made.number = last_number + 1;
  if (const std::optional<Provenance>& provenance = version.provenance) {
    made.number = std::max(made.number, provenance->number);
    made.created = provenance->created;
    made.expires = made.ends = provenance->expires;
    made.author = provenance->author;
    made.message = provenance->message;
  }
  last_number = made.number;

  // Found first, since the base may be "the newest" of this very model.
  std::optional<VersionRow> named;
  if (version.base) {
    Flush();
    if (const auto found = FindVersion(txn_, *version.base); found.ok())
      named = *found;
  }
  SaveAnnotations(txn_, made.model, made.number, {}, version.annotations);
  InsertLabels(txn_, made.model, made.number, version.labels);
  waiting_.push_back({made, version.manifest});
  if (IsWorthRecoding(made) || !version.tag.empty()) Flush();
  QueueForRecoding(txn_, made, named);
  if (!version.tag.empty()) TagNewVersion(txn_, made, version.tag);
  return made;
}

uint64_t& VersionInserter::LastNumber(const std::string& model) {
  if (last_numbers_.empty()) {
    for (size_t i = 0; i < models_.size(); ++i)
      last_numbers_[models_[i]] = (*stored_numbers_)[i].value_or(0);
  }
  return last_numbers_[model];
}

}  // namespace tensorkeep
