#include "tensorkeep/server/hub/known_files.h"

#include "tensorkeep/storage/catalog/tables/version_flags.h"

namespace tensorkeep::hub {

absl::StatusOr<std::vector<std::optional<FileHashes>>> HashesOf(
    Call& call, const Revision& revision,
    std::span<const Revision::File* const> files) {
  if (files.empty()) return std::vector<std::optional<FileHashes>>();
  return call.backend<FileHashKeeper>().Find(revision.view(), files);
}

absl::StatusOr<bool> HasDamage(Call& call, const std::string& model) {
  return call.backend<Store>().catalog().Query(
      [&](Transaction& txn) { return NewestDamagedVersion(txn, model) != 0; });
}

absl::StatusOr<std::optional<FileOfVersion>> FindStored(Call& call,
                                                        const Digest& sha256) {
  return call.backend<Store>().catalog().Query([&](Transaction& txn) {
    std::optional<FileOfVersion> found =
        FindFileBySha256(txn, NamespaceOf(call.model), sha256);
    if (found && NewestDamagedVersion(txn, found->model) != 0) found.reset();
    return found;
  });
}

}  // namespace tensorkeep::hub
