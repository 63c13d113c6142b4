#include "tensorkeep/client/transfer/contents.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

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

absl::StatusOr<Model> AssembleModel(Manifest manifest,
                                    std::vector<Buffer> buffers) {
  Model model{.version = std::move(manifest.version),
              .metadata = std::move(manifest.metadata),
              .notices = std::move(manifest.notices),
              .ties = std::move(manifest.ties)};
  std::map<std::string_view, Buffer> shared;
  for (const auto& [name, first] : model.ties) shared.try_emplace(first);
  for (size_t i = 0; i < buffers.size(); ++i) {
    BlobSpec& spec = manifest.blobs[i].spec;
    if (const auto tie = model.ties.find(spec.name); tie != model.ties.end()) {
      buffers[i] = shared[tie->second];
    } else if (shared.contains(spec.name)) {
      shared.at(spec.name) = buffers[i];
    }
    TK_ASSIGN_OR_RETURN(Blob blob,
                        Blob::Create(std::move(spec), std::move(buffers[i])));
    model.blobs.push_back(std::move(blob));
  }
  return model;
}

}  // namespace tensorkeep::client
