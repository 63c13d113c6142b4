// Shows that a version has no NaN and no infinity.

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "tensorkeep/base/word_lists.h"
#include "tensorkeep/server/api/handlers.h"
#include "tensorkeep/server/api/windows.h"
#include "tensorkeep/storage/versions/protection.h"
#include "tensorkeep/tensor/conventions/weights_name.h"

namespace tensorkeep {
namespace {

// Whether it seems to hold a model's weights, but was only kept, or decoded in
// part. Training state and the indexes of shards do not count.
bool HasUndecodedWeights(const FileEntry& file) {
  // Only the notice tells a file that was decoded in part, or one with an
  // unusual name in a known format. See DecodedFile in serializers/registry.h.
  const bool said = SaysNotDecoded(file.notice);
  if (const std::optional<WeightsName> name = WeightsName::Parse(file.path)) {
    return (said || file.format.empty()) && !name->is_index &&
           !name->is_training_state();
  }
  const WeightsName other{.stem = std::string(BaseNameOf(file.path))};
  return said && !other.is_training_state();
}

absl::Status CannotShowFinite(const ManifestIndex& indexed,
                              std::string_view why) {
  return Error(Reason::kInvalidTensor, "{} cannot be shown to be finite: {}",
               indexed.version().ref(), why);
}

// Fails if a scan would leave any weights out. It passes over floats of under
// eight bits, but all their values are finite.
absl::Status CheckAllCanBeScanned(const ManifestIndex& indexed) {
  const Manifest& manifest = indexed.manifest();
  std::vector<std::string> kept;
  for (const FileEntry& file : manifest.files) {
    if (HasUndecodedWeights(file)) kept.push_back(file.path);
  }
  if (!kept.empty()) {
    return CannotShowFinite(
        indexed,
        fmt::format("not all the weights in {} were decoded", QuoteList(kept)));
  }
  bool any = false;
  for (const SetEntry& set : manifest.sets) {
    for (const uint32_t blob : set.blobs) {
      const BlobSpec& spec = manifest.blobs[blob].spec;
      any = any || HasNumbers(spec);
      // A block has scales, which may be NaN, and no scan looks into it.
      if (!spec.is_tensor() || !InfoOf(spec.dtype).blocks_stay_in_rows())
        continue;
      return CannotShowFinite(
          indexed,
          fmt::format("blob {} of set {} is {}, whose blocks are not checked",
                      Quote(spec.name), Quote(set.name), NameOf(spec.dtype)));
    }
  }
  return any ? absl::OkStatus()
             : CannotShowFinite(indexed, "it has no decoded tensor of numbers");
}

absl::Status ScanForNonFinite(VersionReader& reader,
                              const CancelCheck& cancel_check) {
  const Manifest& manifest = reader.indexed().manifest();
  for (const SetEntry& set : manifest.sets) {
    for (const uint32_t index : set.blobs) {
      const BlobEntry& blob = manifest.blobs[index];
      if (!HasNumbers(blob.spec)) continue;
      ValueStatistics statistics(blob.spec.dtype);
      TK_RETURN_IF_ERROR(Windows::ForEach(
          reader, blob, cancel_check,
          [&](std::string_view bytes) { statistics.Add(bytes); }));
      v1::BlobStats stats;
      statistics.Report(stats);
      if (stats.nan_count() + stats.inf_count() == 0) continue;
      return Error(
          Reason::kInvalidTensor,
          "{} is not finite: blob {}{} has {} NaN and {} infinite values",
          reader.indexed().version().ref(), Quote(blob.spec.name),
          manifest.sets.size() > 1 ? " of set " + Quote(set.name) : "",
          stats.nan_count(), stats.inf_count());
    }
  }
  return absl::OkStatus();
}

}  // namespace

// Notices are stored, and those of format 2 say it in other words. Of Caffe2's
// blobs that are kept as bytes, only two kinds are not tensors.
bool SaysNotDecoded(const std::string& notice) {
  return HasOneOf(absl::StrReplaceAll(notice, {{"as bytes: its type,", ""},
                                               {"as bytes: its content ", ""}}),
                  {"not decoded", "stay in the graph", "given as bytes",
                   "no dense tensor in", "kept as bytes"});
}

absl::StatusOr<v1::CheckFiniteResponse> CheckFinite(
    Store& store, VersionOpener& opener, const v1::CheckFiniteRequest& request,
    const CancelCheck& cancel_check) {
  TK_ASSIGN_OR_RETURN(OpenedVersion opened, opener.Open(request.ref()));
  const VersionRow& version = opened.indexed().version();
  TK_ASSIGN_OR_RETURN(const bool known, IsMarkedFinite(store, version));
  if (!known) {
    TK_RETURN_IF_ERROR(CheckAllCanBeScanned(opened.indexed()));
    TK_RETURN_IF_ERROR(ScanForNonFinite(*opened.reader, cancel_check));
    // The answer is true even if the catalog takes no writes.
    MarkFinite(store, version).IgnoreError();
  }
  v1::CheckFiniteResponse response;
  *response.mutable_version() = std::move(opened.version);
  return response;
}

}  // namespace tensorkeep
