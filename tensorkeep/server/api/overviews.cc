// What a version holds, and what its graph looks like, in short.

#include <algorithm>
#include <span>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/server/api/handlers.h"
#include "tensorkeep/server/formats/selection.h"
#include "tensorkeep/tensor/graph/graph.h"

namespace tensorkeep {
namespace {

constexpr int kMaxInOverview = 100;
constexpr uint64_t kMaxCardBytes = 256 * kKiB;

constexpr size_t kNodesPerOutline = 200;
constexpr int kMaxNodeSources = 32;
constexpr int kMaxNodeValues = 8;
constexpr size_t kMaxOutlineNameBytes = 200;
// What the parsed form of a graph of tiny nodes takes for each of its bytes.
constexpr uint64_t kMemoryPerGraphByte = 64;

std::string OutlineName(std::string_view name) {
  return Printable(name.substr(0, kMaxOutlineNameBytes));
}

class GraphOutliner {
 public:
  explicit GraphOutliner(const Graph& graph) {
    for (size_t i = 0; i < graph.nodes.size(); ++i)
      positions_.emplace(graph.nodes[i].name, i);
    for (const Weight& weight : graph.weights)
      blobs_.emplace(weight.value,
                     weight.blob.empty() ? weight.value : weight.blob);
  }

  void Outline(const Node& node, v1::OutlineGraphResponse::Node& out) const {
    out.set_name(OutlineName(node.name));
    out.set_op_type(OutlineName(node.op_type));
    for (const Edge& edge : node.inputs) {
      if (const auto source = positions_.find(edge.node);
          !edge.node.empty() && source != positions_.end()) {
        if (out.sources_size() < kMaxNodeSources)
          out.add_sources(source->second);
      } else if (const auto blob = blobs_.find(edge.value);
                 blob != blobs_.end()) {
        if (out.weights_size() < kMaxNodeValues)
          out.add_weights(OutlineName(blob->second));
      } else if (!edge.value.empty() && out.inputs_size() < kMaxNodeValues) {
        out.add_inputs(OutlineName(edge.value));
      }
    }
  }

 private:
  absl::flat_hash_map<std::string_view, size_t> positions_;
  absl::flat_hash_map<std::string_view, std::string_view> blobs_;  // By value.
};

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

absl::StatusOr<v1::OutlineGraphResponse> OutlineGraph(
    VersionOpener& opener, DecodeMemory& memory,
    const v1::OutlineGraphRequest& request) {
  TK_ASSIGN_OR_RETURN(const OpenedVersion opened,
                      opener.OpenSet(request.ref(), request.set()));
  TK_ASSIGN_OR_RETURN(const BlobEntry* blob,
                      opened.indexed().FindBlob(*opened.set, request.name()));
  if (blob->spec.kind != BlobKind::kGraph) {
    return Error(Reason::kTypeMismatch, "blob {} is not a graph",
                 Quote(request.name()));
  }
  DecodeMemory::Reservation reservation(memory);
  TK_RETURN_IF_ERROR(reservation.Grow(kMemoryPerGraphByte * blob->spec.bytes));
  TK_ASSIGN_OR_RETURN(const auto source,
                      Selected::Whole(*blob).Open(*opened.reader));
  TK_ASSIGN_OR_RETURN(const std::string bytes,
                      source->ReadString(0, source->size()));
  TK_ASSIGN_OR_RETURN(const GraphModel model, GraphModel::Parse(bytes));

  v1::OutlineGraphResponse out;
  out.set_framework(OutlineName(model.framework));
  if (model.graphs.empty()) return out;
  const Graph& graph = model.graphs.front();
  out.set_node_count(graph.nodes.size());
  const GraphOutliner outliner(graph);
  const std::span rest =
      std::span(graph.nodes)
          .subspan(std::min<uint64_t>(request.first(), graph.nodes.size()));
  for (const Node& node : rest.first(std::min(rest.size(), kNodesPerOutline)))
    outliner.Outline(node, *out.add_nodes());
  return out;
}

}  // namespace tensorkeep
