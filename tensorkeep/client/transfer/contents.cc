#include "tensorkeep/client/transfer/contents.h"

#include <algorithm>
#include <optional>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/names.h"
#include "tensorkeep/tensor/conventions/weights_name.h"

namespace tensorkeep::client {
namespace {

constexpr size_t kMaxNotices = 3;

std::string WhyNoBlobs(const Manifest& manifest) {
  std::vector<std::string> notices;
  std::vector<std::string> paths;
  for (const FileInfo& file : manifest.files) {
    paths.push_back(file.path);
    if (file.notice.empty()) continue;
    notices.push_back(file.notice);
  }
  std::vector<std::string> sets;
  for (const WeightSet& set : manifest.sets) {
    if (set.blob_count > 0) sets.push_back(set.name);
  }
  if (const auto model =
          std::ranges::find(manifest.files, manifest.set, &FileInfo::path);
      model != manifest.files.end() && model->format.empty()) {
    return fmt::format(
        "{}; name another weight set to read it: {}",
        model->notice.empty()
            ? fmt::format("its model {} is not decoded", Quote(model->path))
            : model->notice,
        QuoteList(sets));
  }
  if (!sets.empty()) return "they are in the sets " + QuoteList(sets);
  if (!notices.empty()) return ShortList(notices, kMaxNotices);
  if (paths.empty()) return "it is empty";
  return fmt::format("none was decoded from its files ({})", QuoteList(paths));
}

}  // namespace

absl::Status CheckHasBlobs(const Manifest& manifest) {
  if (!manifest.blobs.empty()) return absl::OkStatus();
  return Error(Reason::kSetNotFound, "{} has no tensors: {}{}",
               manifest.version.ref, WhyNoBlobs(manifest),
               manifest.files.empty() ? "" : "; pull gives the files");
}

}  // namespace tensorkeep::client
