// The files of the version that a commit will make: its parent's, as changed.

#ifndef TENSORKEEP_SERVER_HUB_DRAFT_H_
#define TENSORKEEP_SERVER_HUB_DRAFT_H_

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tensorkeep/server/hub/revision.h"
#include "tensorkeep/server/hub/shard_round.h"
#include "tensorkeep/server/hub/staging.h"
#include "tensorkeep/server/hub/wire/commit_request.h"

namespace tensorkeep::hub {

struct DraftFile {
  uint64_t size = 0;
  std::optional<Digest> sha256;  // To be checked; absent if the parent had it.
  ShardRound::Fate fate = ShardRound::Fate::kUntouched;

  // Either new bytes, or a file of a stored version. An uploaded file takes
  // memory while it is open, so it is opened only to be written.
  std::function<absl::StatusOr<std::unique_ptr<Source>>()> open;
  const Revision* from = nullptr;
  const Revision::File* stored = nullptr;
};

// Not thread-safe. Its arguments must outlive it.
class Draft {
 public:
  Draft(Call& call, const Revision& parent, std::span<const Staging> stagings);

  // kFileNotFound for a deletion of nothing; kUploadIncomplete for a file that
  // was not uploaded.
  absl::Status Apply(std::span<const FileChange> changes);

  const Revision& parent() const { return parent_; }
  std::map<std::string, DraftFile>& files() { return files_; }

  // Whether its files differ from the parent's.
  bool differs() const;

  // Whether the parent's file is still there, with the same bytes.
  bool Keeps(const Revision::File& file) const;

 private:
  absl::Status Delete(const FileChange& change);
  absl::StatusOr<DraftFile> FindUploaded(const Digest& sha256);
  absl::Status CompareWithParent();

  Call& call_;
  const Revision& parent_;
  const std::span<const Staging> stagings_;
  std::map<std::string, Revision>
      others_;  // By ref; files are copied from them.
  std::map<std::string, DraftFile> files_;
};

}  // namespace tensorkeep::hub

#endif  // TENSORKEEP_SERVER_HUB_DRAFT_H_
