#include "tensorkeep/client/graphs/found_graph.h"

#include <algorithm>
#include <vector>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/text.h"

namespace tensorkeep::client {
namespace {

constexpr size_t kMaxSetsSearched = 100;

// The names of the set's graphs, or only of the one asked for.
std::vector<std::string> GraphsIn(const Manifest& manifest,
                                  const std::optional<std::string>& wanted) {
  std::vector<std::string> names;
  for (const BlobInfo& blob : manifest.blobs) {
    if (blob.spec.kind == BlobKind::kGraph &&
        wanted.value_or(blob.spec.name) == blob.spec.name)
      names.push_back(blob.spec.name);
  }
  return names;
}

absl::StatusOr<Manifest> FindSetWithGraph(
    const Client& client, std::string_view ref,
    const std::optional<std::string>& name, const ReadOptions& options) {
  const std::string& set = options.set;
  TK_ASSIGN_OR_RETURN(Manifest manifest, client.GetManifest(ref, options));
  const size_t sets =
      set.empty() ? std::min(manifest.sets.size(), kMaxSetsSearched) : 0;
  for (size_t next = 1; GraphsIn(manifest, name).empty(); ++next) {
    if (next >= sets) {
      return Error(Reason::kBlobNotFound, "{} has no graph{}{}",
                   Quote(manifest.version.ref), name ? " " + Quote(*name) : "",
                   set.empty() ? "" : " in set " + Quote(set));
    }
    TK_ASSIGN_OR_RETURN(
        manifest, client.GetManifest(
                      manifest.version.ReadRef(),
                      {.set = manifest.sets[next].name, .call = options.call}));
  }
  return manifest;
}

}  // namespace

absl::StatusOr<FoundGraph> FindGraph(const Client& client, std::string_view ref,
                                     const std::optional<std::string>& name,
                                     const ReadOptions& options) {
  TK_ASSIGN_OR_RETURN(const Manifest manifest,
                      FindSetWithGraph(client, ref, name, options));
  const std::vector<std::string> names = GraphsIn(manifest, name);
  if (names.size() > 1) {
    return Error(Reason::kInvalidRequest,
                 "set {} has several graphs; name one of {}",
                 Quote(manifest.set), Printable(Join(names, ", ")));
  }
  FoundGraph graph{.ref = manifest.version.ref,
                   .set = manifest.set,
                   .blob = names.front(),
                   .has_other_sets = manifest.sets.size() > 1};
  TK_ASSIGN_OR_RETURN(
      graph.model, client.GetGraph(manifest.version.ReadRef(), graph.blob,
                                   {.set = graph.set, .call = options.call}));
  return graph;
}

}  // namespace tensorkeep::client
