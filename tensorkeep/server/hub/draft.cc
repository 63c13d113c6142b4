#include "tensorkeep/server/hub/draft.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "tensorkeep/server/hub/known_files.h"
#include "tensorkeep/storage/versions/versions.h"

namespace tensorkeep::hub {

Draft::Draft(Call& call, const Revision& parent,
             std::span<const Staging> stagings)
    : call_(call), parent_(parent), stagings_(stagings) {
  for (const Revision::File& file : parent.files())
    files_[file.info.path()] = {
        .size = file.info.size(), .from = &parent, .stored = &file};
}

absl::Status Draft::Apply(std::span<const FileChange> changes) {
  for (const FileChange& change : changes) {
    TK_RETURN_IF_ERROR(call_.cancel_check()());
    DraftFile file;
    if (change.kind == FileChange::Kind::kInline) {
      file = {.size = change.content.size(),
              .sha256 = Digest::Of(change.content.view()),
              .open = [bytes = change.content] {
                return std::make_unique<MemorySource>(bytes);
              }};
    } else if (change.kind == FileChange::Kind::kUploaded) {
      TK_ASSIGN_OR_RETURN(
          file, About("file", change.path, FindUploaded(change.sha256)));
    } else {
      TK_RETURN_IF_ERROR(Delete(change));
      continue;
    }
    if (change.size.value_or(file.size) != file.size) {
      return Error(Reason::kDamagedFile,
                   "file {} arrived with {} bytes, but should have {}",
                   Quote(change.path), file.size, change.size.value_or(0));
    }
    file.fate = ShardRound::Fate::kAdded;
    files_[change.path] = std::move(file);
  }
  if (files_.empty() && !parent_.empty()) {
    return Error(Reason::kInvalidRequest,
                 "a version needs at least one file; delete the repo instead");
  }
  return CompareWithParent();
}

bool Draft::differs() const {
  return files_.size() != parent_.files().size() ||
         !std::ranges::all_of(parent_.files(),
                              std::bind_front(&Draft::Keeps, this));
}

bool Draft::Keeps(const Revision::File& file) const {
  const auto found = files_.find(file.info.path());
  return found != files_.end() &&
         found->second.fate != ShardRound::Fate::kReplaced;
}

absl::Status Draft::Delete(const FileChange& change) {
  const size_t before = files_.size();
  if (change.kind == FileChange::Kind::kDeleteFile) {
    files_.erase(change.path);
  } else {
    files_.erase(files_.lower_bound(change.path + '/'),
                 files_.lower_bound(change.path + static_cast<char>('/' + 1)));
  }
  if (files_.size() < before) return absl::OkStatus();
  return Error(Reason::kFileNotFound, "there is no {} {} to delete",
               change.kind == FileChange::Kind::kDeleteFile ? "file" : "folder",
               Quote(change.path));
}

// What was just sent comes first, since it heals a stored copy that is damaged.
absl::StatusOr<DraftFile> Draft::FindUploaded(const Digest& sha256) {
  for (const Staging& staging : stagings_) {
    TK_ASSIGN_OR_RETURN(const auto bytes, staging.Open(sha256));
    if (bytes == nullptr) continue;
    const auto open = [&staging, sha256] {
      auto again = staging.Open(sha256);
      if (again.ok() && *again == nullptr)
        again = Error(Reason::kChunkNotFound, "its upload has just ended");
      return again;
    };
    return DraftFile{.size = bytes->size(), .sha256 = sha256, .open = open};
  }
  TK_ASSIGN_OR_RETURN(const auto known, FindStored(call_, sha256));
  if (known) {
    const std::string ref = fmt::format("{}@{}", known->model, known->number);
    if (!others_.contains(ref)) {
      TK_ASSIGN_OR_RETURN(const VersionRow row,
                          ResolveVersion(call_.backend<Store>(), ref));
      TK_ASSIGN_OR_RETURN(Revision opened,
                          Revision::Open(call_, row.ToProto()));
      others_.emplace(ref, std::move(opened));
    }
    const Revision& other = others_.at(ref);
    for (const Revision::File& file : other.files()) {
      if (other.view().KeyOf(file) == known->key)
        return DraftFile{.size = file.info.size(),
                         .sha256 = sha256,
                         .from = &other,
                         .stored = &file};
    }
  }
  return Error(Reason::kUploadIncomplete, "{} was not uploaded, or has expired",
               sha256.ToString());
}

absl::Status Draft::CompareWithParent() {
  std::vector<const Revision::File*> olds;
  std::vector<DraftFile*> news;
  for (auto& [path, file] : files_) {
    const Revision::File* const old = parent_.Find(path);
    if (old == nullptr || !file.sha256) continue;
    olds.push_back(old);
    news.push_back(&file);
  }
  TK_ASSIGN_OR_RETURN(const auto hashes, HashesOf(call_, parent_, olds));
  for (size_t i = 0; i < news.size(); ++i) {
    const std::optional<FileHashes>& old = hashes[i];
    news[i]->fate = old && old->sha256 == news[i]->sha256
                        ? ShardRound::Fate::kRepeated
                        : ShardRound::Fate::kReplaced;
  }
  return absl::OkStatus();
}

}  // namespace tensorkeep::hub
