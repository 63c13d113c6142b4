// What a version holds, in short.

#include <algorithm>

#include "tensorkeep/base/error.h"
#include "tensorkeep/server/api/handlers.h"

namespace tensorkeep {
namespace {

constexpr int kMaxInOverview = 100;
constexpr uint64_t kMaxCardBytes = 256 * kKiB;

}  // namespace

absl::StatusOr<v1::GetOverviewResponse> GetOverview(
    VersionOpener& opener, const v1::GetOverviewRequest& request) {
  TK_ASSIGN_OR_RETURN(const OpenedVersion opened, opener.Open(request.ref()));
  const Manifest& manifest = opened.indexed().manifest();
  v1::GetOverviewResponse out;
  *out.mutable_version() = opened.version;
  out.mutable_metadata()->insert(manifest.metadata.begin(),
                                 manifest.metadata.end());
  for (const SetEntry& set : manifest.sets) {
    if (out.sets_size() == kMaxInOverview) break;
    v1::WeightSet& listed = *out.add_sets();
    listed.set_name(set.name);
    listed.set_format(set.format);
    listed.set_blob_count(set.blobs.size());
    listed.set_size(manifest.SizeOf(set));
    for (const uint32_t blob : set.blobs) {
      const BlobSpec& spec = manifest.blobs[blob].spec;
      if (spec.kind != BlobKind::kGraph || out.graphs_size() == kMaxInOverview)
        continue;
      v1::GetOverviewResponse::Graph& graph = *out.add_graphs();
      graph.set_set(set.name);
      graph.set_blob(spec.name);
    }
  }
  if (const FileEntry* card = manifest.FindFile("README.md")) {
    out.set_card_size(card->size);
    TK_ASSIGN_OR_RETURN(*out.mutable_card(),
                        opened.reader->OpenFile(*card)->ReadString(
                            0, std::min(card->size, kMaxCardBytes)));
  }
  return out;
}

}  // namespace tensorkeep
