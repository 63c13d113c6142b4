#include <algorithm>
#include <map>
#include <unordered_map>

#include "fmt/core.h"
#include "tensorkeep/base/text.h"
#include "tensorkeep/client/cli/graph.h"
#include "tensorkeep/client/cli/table.h"

namespace tensorkeep::cli {
namespace {

constexpr size_t kMaxListed = 8;

// Printable leaves no line break, so only these two can end a string or start
// an escape. An ampersand would start an entity.
std::string DotText(std::string_view text) {
  std::string out;
  for (const char c : Printable(text)) {
    if (c == '"' || c == '\\') out += '\\';
    out += c;
    if (c == '&') out += "amp;";
  }
  return out;
}

// Ids are made of numbers, so that names only ever appear in labels.
class DotWriter {
 public:
  explicit DotWriter(const GraphModel& model) : model_(model) {
    for (size_t i = 0; i < model.graphs.size(); ++i)
      graphs_.emplace(model.graphs[i].name, i);
  }

  std::string Write() && {
    out_ = "digraph {\n  compound=true;\n  node [shape=box];\n";
    for (size_t i = 0; i < model_.graphs.size(); ++i) WriteGraph(i);
    return out_ + owners_ + "}\n";
  }

 private:
  void WriteGraph(size_t index) {
    const Graph& graph = model_.graphs[index];
    if (index > 0)
      out_ += fmt::format("  subgraph cluster_{} {{\n  label=\"{}\";\n", index,
                          DotText(graph.name));
    nodes_.clear();
    values_.clear();
    for (const Node& node : graph.nodes) {
      const std::string id = fmt::format("g{}n{}", index, nodes_.size());
      nodes_.emplace(node.name, id);
      out_ += fmt::format("  {} [label=\"{}\\n{}\"];\n", id,
                          DotText(node.op_type), DotText(node.name));
    }
    for (const Node& node : graph.nodes) {
      const std::string& id = nodes_.at(node.name);
      for (const Edge& edge : node.inputs) WriteEdge(index, edge, id, "solid");
      for (const Edge& edge : node.control_inputs)
        WriteEdge(index, edge, id, "dashed");
      for (const std::string_view name : SubgraphsOf(node)) {
        const size_t owned = graphs_.at(name);
        if (owned == 0 || model_.graphs[owned].nodes.empty()) continue;
        owners_ += fmt::format(
            "  {0} -> g{1}n0 [style=dotted, lhead=cluster_{1}];\n", id, owned);
      }
    }
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      const std::string id = fmt::format("g{}o{}", index, i);
      const Edge& edge = graph.outputs[i];
      WriteValue(id, edge.value.empty() ? edge.ToString() : edge.value);
      WriteEdge(index, edge, id, "solid");
    }
    if (index > 0) out_ += "  }\n";
  }

  void WriteEdge(size_t graph, const Edge& edge, const std::string& to,
                 std::string_view style) {
    if (!edge.node.empty()) {
      out_ += fmt::format("  {} -> {} [style={}, label=\"{}\"];\n",
                          nodes_.at(edge.node), to, style,
                          DotText(edge.value.empty() ? edge.port : edge.value));
    } else if (!edge.value.empty()) {
      const auto [value, fresh] = values_.try_emplace(
          edge.value, fmt::format("g{}v{}", graph, values_.size()));
      if (fresh) WriteValue(value->second, edge.value);
      out_ += fmt::format("  {} -> {} [style={}];\n", value->second, to, style);
    }
  }

  void WriteValue(const std::string& id, std::string_view label) {
    out_ += fmt::format("  {} [shape=ellipse, label=\"{}\"];\n", id,
                        DotText(label));
  }

  const GraphModel& model_;
  std::unordered_map<std::string_view, size_t> graphs_;
  std::unordered_map<std::string_view, std::string> nodes_;
  std::unordered_map<std::string_view, std::string> values_;
  std::string out_;
  std::string owners_;  // Outside the clusters, which would take in both ends.
};

}  // namespace

std::string ToText(const client::FoundGraph& graph) {
  const GraphModel& model = graph.model;
  size_t nodes = 0;
  size_t edges = 0;
  size_t control_edges = 0;
  std::map<std::string, size_t> uses;
  for (const Graph& part : model.graphs) {
    nodes += part.nodes.size();
    for (const Node& node : part.nodes) {
      ++uses[node.domain.empty() ? node.op_type
                                 : node.domain + "." + node.op_type];
      edges += std::ranges::count_if(
          node.inputs, [](const Edge& edge) { return !edge.node.empty(); });
      control_edges += node.control_inputs.size();
    }
  }
  const Boundary boundary = BoundaryOf(model, model.graphs.front());
  std::vector<std::string> outputs;
  outputs.reserve(boundary.outputs.size());
  for (const Edge& edge : boundary.outputs)
    outputs.push_back(edge.value.empty() ? edge.ToString() : edge.value);

  Table summary;
  summary.Add({"version", graph.ref});
  summary.Add({"graph", fmt::format("{} ({})", graph.blob, model.framework)});
  summary.Add({"name", model.graphs.front().name});
  summary.Add({"nodes", std::to_string(nodes)});
  summary.Add(
      {"edges", fmt::format("{} data, {} control", edges, control_edges)});
  summary.Add({"subgraphs", std::to_string(model.graphs.size() - 1)});
  summary.Add({"inputs", ShortList(boundary.inputs, kMaxListed)});
  summary.Add({"outputs", ShortList(outputs, kMaxListed)});

  std::multimap<size_t, std::string_view, std::greater<>> by_count;
  for (const auto& [op, count] : uses) by_count.emplace(count, op);
  Table operators({"OPERATOR", "NODES"});
  for (const auto& [count, op] : by_count)
    operators.Add({std::string(op), std::to_string(count)});
  return summary.ToString() + (uses.empty() ? "" : "\n") + operators.ToString();
}

std::string ToDot(const GraphModel& model) { return DotWriter(model).Write(); }

}  // namespace tensorkeep::cli
