// The handler that makes a version from its parent's files and some changes.

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "tensorkeep/base/backoff.h"
#include "tensorkeep/server/hub/draft_upload.h"
#include "tensorkeep/server/hub/handlers.h"
#include "tensorkeep/server/hub/known_files.h"
#include "tensorkeep/storage/model/annotations.h"
#include "tensorkeep/tensor/conventions/weights_name.h"

namespace tensorkeep::hub {
namespace {

// A commit that names no parent is made again on top of one that overtook it.
constexpr size_t kMaxCommitAttempts = 20;
constexpr Backoff kCommitBackoff{absl::Milliseconds(20), absl::Seconds(1)};
constexpr size_t kMaxWarnings = 5;
constexpr size_t kMaxWarningBytes = 500;

absl::StatusOr<CommitRequest> ReadCommit(Call& call,
                                         DecodeMemory::Reservation& memory) {
  CommitParser parser(memory.callback());
  while (true) {
    TK_ASSIGN_OR_RETURN(const std::string_view some, call.ReadSome());
    if (some.empty()) return parser.Finish();
    TK_RETURN_IF_ERROR(parser.Add(some));
  }
}

const Metadata& MetadataOf(const Revision& revision) {
  static const auto& none = *new Metadata();
  return revision.empty() ? none : revision.view().indexed().metadata();
}

bool KeepsWeights(Draft& draft) {
  for (const Revision::File& file : draft.parent().files()) {
    const bool is_weights = file.stored == nullptr ||
                            !file.info.format().empty() ||
                            WeightsName::Parse(file.info.path());
    if (is_weights && !draft.Keeps(file)) return false;
  }
  // Tensors that came in no file stay the primary set, whatever is added.
  return draft.parent().empty() ||
         draft.parent().view().indexed().manifest().direct_set() != nullptr ||
         std::ranges::none_of(draft.files(), [](const auto& entry) {
           const auto name = WeightsName::Parse(entry.first);
           return entry.second.fate == ShardRound::Fate::kAdded && name &&
                  name->is_model();
         });
}

// The parent's metadata, such as a step or a score, describes its weights, and
// so stays only while they do.
Metadata NewMetadata(Draft& draft) {
  Metadata metadata;
  if (KeepsWeights(draft)) metadata = MetadataOf(draft.parent());
  std::erase_if(metadata, [](const auto& entry) {
    return entry.first.starts_with("hub.");
  });
  return metadata;
}

// A summary that is too long for a message is also kept whole, in front of the
// description.
void AddMessage(const CommitRequest& request, v1::WriteOptions& options) {
  std::string message = request.summary.substr(0, kMaxMessageBytes);
  while (!IsUtf8(message)) message.pop_back();
  const std::string description =
      message == request.summary
          ? request.description
          : std::string(Trim(request.summary + "\n\n" + request.description));
  options.set_message(message);
  if (!description.empty())
    (*options.mutable_metadata())[kDescriptionKey] = description;
}

absl::StatusOr<v1::CommitUploadResponse> CommitOnNewest(
    Call& call, const CommitRequest& request,
    std::span<const Staging> stagings) {
  TK_ASSIGN_OR_RETURN(const Revision parent, Revision::OpenNewest(call));
  if (!parent.id().starts_with(request.parent)) {
    return Error(Reason::kTagConflict,
                 "main is at {}, and not at the parent {}", parent.id(),
                 Quote(request.parent));
  }
  DecodeMemory::Reservation memory(call.backend<DecodeMemory>());
  TK_RETURN_IF_ERROR(
      memory.Grow((parent.files().size() + request.changes.size()) * 2 * kKiB));
  Draft draft(call, parent, stagings);
  TK_RETURN_IF_ERROR(draft.Apply(request.changes));

  std::map<std::string, ShardRound::Fate> fates;
  for (const Revision::File& file : parent.files())
    fates[file.info.path()] = ShardRound::Fate::kDeleted;
  for (const auto& [path, file] : draft.files()) fates[path] = file.fate;
  const ShardRound before = ShardRound::From(MetadataOf(parent));
  const ShardRound round = before.After(Shards(parent), fates);
  TK_ASSIGN_OR_RETURN(const bool damaged, HasDamage(call, call.model));
  if (!draft.differs() && round == before && !damaged) {
    v1::CommitUploadResponse unchanged;
    *unchanged.mutable_version() = parent.version();
    return unchanged;
  }
  Metadata metadata = NewMetadata(draft);
  round.AddTo(metadata);
  v1::WriteOptions options;
  options.mutable_metadata()->insert(metadata.begin(), metadata.end());
  AddMessage(request, options);
  return StoreDraft(call, draft, options, round.Flaw());
}

// One that has files which no version has may be for a later commit.
absl::Status DiscardIfSpent(Call& call, const Staging& staging) {
  TK_ASSIGN_OR_RETURN(const std::vector<Digest> files, staging.Files());
  if (files.empty() && !staging.marks_repo()) return absl::OkStatus();
  for (const Digest& sha256 : files) {
    TK_ASSIGN_OR_RETURN(const auto stored, FindStored(call, sha256));
    if (!stored) return absl::OkStatus();
  }
  return staging.Discard();
}

Answer AnswerOfCommit(const Call& call,
                      const v1::CommitUploadResponse& committed) {
  // Clients log these, once for each topic before the semicolon.
  http::Headers warnings;
  for (const std::string& notice : committed.notices()) {
    if (warnings.size() == kMaxWarnings) break;
    warnings.emplace_back("X-HF-Warning",
                          fmt::format("{:x}; {}", Checksum(notice),
                                      notice.substr(0, kMaxWarningBytes)));
  }
  const std::string id = CommitIdOf(committed.version());
  return Answer::Of({{"success", true},
                     {"commitOid", id},
                     {"commitUrl", RepoUrl(call) + "/commit/" + id}},
                    std::move(warnings));
}

}  // namespace

AnswerOr Commit(Call& call) {
  TK_RETURN_IF_ERROR(CheckWritesToMain(call));
  DecodeMemory::Reservation memory(call.backend<DecodeMemory>());
  TK_ASSIGN_OR_RETURN(const CommitRequest request, ReadCommit(call, memory));
  for (size_t attempt = 1;; ++attempt) {
    TK_ASSIGN_OR_RETURN(const auto stagings,
                        Staging::AllOf(call.backend<Store>(), call.model));
    const auto committed = CommitOnNewest(call, request, stagings);
    if (committed.ok()) {
      // If this fails, they expire.
      for (const Staging& staging : stagings) {
        if (committed->version().number() != 0)
          DiscardIfSpent(call, staging).IgnoreError();
      }
      return AnswerOfCommit(call, *committed);
    }
    // The commit that overtook this one may also have spent its staging.
    const Reason reason = ReasonOf(committed.status());
    const bool overtaken =
        reason == Reason::kTagConflict || reason == Reason::kChunkNotFound;
    if (!overtaken || !request.parent.empty() || attempt == kMaxCommitAttempts)
      return committed.status();
    absl::SleepFor(kCommitBackoff.Pause(attempt));
  }
}

}  // namespace tensorkeep::hub
