// A stretch of a graph's nodes, for drawing.

#include <algorithm>
#include <climits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "google/protobuf/unknown_field_set.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/server/api/handlers.h"
#include "tensorkeep/server/formats/selection.h"
#include "tensorkeep/v1/graph.pb.h"

namespace tensorkeep {
namespace {

constexpr size_t kNodesPerOutline = 200;
constexpr int kMaxNodeSources = 32;
constexpr int kMaxNodeValues = 8;
constexpr size_t kMaxOutlineNameBytes = 200;
// What the parsed form of a graph of tiny nodes takes for each of its bytes.
constexpr uint64_t kMemoryPerGraphByte = 64;

std::string OutlineName(std::string_view name) {
  return Printable(name.substr(0, kMaxOutlineNameBytes));
}

// A message, parsed one level deep. Parsing all of a large graph would take far
// longer than the few nodes that are shown do.
class ShallowMessage {
 public:
  bool Parse(std::string_view bytes) {
    return fields_.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
  }

  // The bytes of each string or message that has this field number.
  std::vector<std::string_view> All(int number) const {
    std::vector<std::string_view> values;
    for (int i = 0; i < fields_.field_count(); ++i) {
      const google::protobuf::UnknownField& field = fields_.field(i);
      if (field.number() == number &&
          field.type() ==
              google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED) {
        values.emplace_back(field.length_delimited());
      }
    }
    return values;
  }

 private:
  google::protobuf::UnknownFieldSet fields_;
};

// Gives the graph with only some of its nodes, and only their weights.
std::optional<v1::Graph> ExcerptOf(const ShallowMessage& graph,
                                   std::span<const std::string_view> nodes) {
  const auto parse = [](std::string_view bytes, auto& message) {
    return message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
  };
  v1::Graph excerpt;
  absl::flat_hash_set<std::string_view> values;
  for (const std::string_view bytes : nodes) {
    v1::Node& node = *excerpt.add_nodes();
    if (!parse(bytes, node)) return std::nullopt;
    for (const v1::Edge& edge : node.inputs()) values.insert(edge.value());
  }
  v1::Weight weight;
  for (const std::string_view bytes :
       graph.All(v1::Graph::kWeightsFieldNumber)) {
    if (!parse(bytes, weight)) return std::nullopt;
    if (values.contains(weight.value())) *excerpt.add_weights() = weight;
  }
  return excerpt;
}

// `first` is the position of the excerpt's first node in the whole graph.
void Outline(const v1::Graph& excerpt, uint64_t first,
             v1::OutlineGraphResponse& out) {
  absl::flat_hash_map<std::string_view, uint64_t> positions;
  for (const v1::Node& node : excerpt.nodes())
    positions.emplace(node.name(), first++);
  absl::flat_hash_map<std::string_view, std::string_view> blobs;  // By value.
  for (const v1::Weight& weight : excerpt.weights())
    blobs.emplace(weight.value(),
                  weight.blob().empty() ? weight.value() : weight.blob());

  for (const v1::Node& node : excerpt.nodes()) {
    v1::OutlineGraphResponse::Node& shown = *out.add_nodes();
    shown.set_name(OutlineName(node.name()));
    shown.set_op_type(OutlineName(node.op_type()));
    for (const v1::Edge& edge : node.inputs()) {
      if (const auto source = positions.find(edge.node());
          !edge.node().empty() && source != positions.end()) {
        if (shown.sources_size() < kMaxNodeSources)
          shown.add_sources(source->second);
      } else if (const auto blob = blobs.find(edge.value());
                 blob != blobs.end()) {
        if (shown.weights_size() < kMaxNodeValues)
          shown.add_weights(OutlineName(blob->second));
      } else if (!edge.value().empty() &&
                 shown.inputs_size() < kMaxNodeValues) {
        shown.add_inputs(OutlineName(edge.value()));
      }
    }
  }
}

}  // namespace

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
  const auto malformed = [&] {
    return Error(Reason::kTypeMismatch, "blob {} does not parse as a graph",
                 Quote(request.name()));
  };
  ShallowMessage model;
  ShallowMessage graph;
  if (bytes.size() > INT_MAX || !model.Parse(bytes)) return malformed();
  const std::vector graphs = model.All(v1::GraphModel::kGraphsFieldNumber);
  if (!graphs.empty() && !graph.Parse(graphs.front())) return malformed();
  const std::vector nodes = graph.All(v1::Graph::kNodesFieldNumber);
  const std::span rest = std::span(nodes).subspan(
      std::min<uint64_t>(request.first(), nodes.size()));
  const std::optional<v1::Graph> excerpt =
      ExcerptOf(graph, rest.first(std::min(rest.size(), kNodesPerOutline)));
  if (!excerpt) return malformed();

  v1::OutlineGraphResponse out;
  out.set_framework(OutlineName(blob->spec.type_name));
  out.set_node_count(nodes.size());
  Outline(*excerpt, request.first(), out);
  return out;
}

}  // namespace tensorkeep
