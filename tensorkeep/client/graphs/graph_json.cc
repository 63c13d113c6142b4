#include <cmath>
#include <utility>

#include "nlohmann/json.hpp"
#include "tensorkeep/base/text.h"
#include "tensorkeep/client/graphs/found_graph.h"

namespace tensorkeep::client {
namespace {

using OrderedJson = nlohmann::ordered_json;

// JSON has no bytes, so what is not UTF-8 is spelled as on a terminal.
OrderedJson Of(const std::string& text) {
  return IsUtf8(text) ? text : Printable(text);
}

OrderedJson Of(double value) {
  if (std::isfinite(value)) return value;
  if (std::isnan(value)) return "NaN";
  return value > 0 ? "Infinity" : "-Infinity";
}

OrderedJson Of(const Edge& edge) {
  OrderedJson json = {
      {"from", edge.node.empty() ? OrderedJson() : Of(edge.ToString())}};
  if (!edge.value.empty()) json["value"] = Of(edge.value);
  if (!edge.port.empty()) json["port"] = Of(edge.port);
  return json;
}

OrderedJson Of(const Weight& weight) {
  return {{"value", Of(weight.value)}, {"blob", Of(weight.blob)}};
}

OrderedJson Of(const std::optional<Origin>& device) {
  if (!device) return nullptr;
  OrderedJson json = {{"type", Of(device->type)}};
  if (device->id) json["id"] = *device->id;
  if (device->numa_node) json["numa_node"] = *device->numa_node;
  if (!device->host.empty()) json["host"] = Of(device->host);
  return json;
}

template <typename T>
OrderedJson Of(const std::vector<T>& items) {
  OrderedJson json = OrderedJson::array();
  for (const T& item : items) json.push_back(Of(item));
  return json;
}

OrderedJson Of(const Attributes& attributes) {
  OrderedJson json = OrderedJson::array();
  for (const Attribute& attribute : attributes.all()) {
    OrderedJson values =
        attribute.floats.empty() ? Of(attribute.strings) : Of(attribute.floats);
    for (const int64_t value : attribute.ints) {
      values.push_back(attribute.type == Attribute::Type::kBool
                           ? OrderedJson(value != 0)
                           : OrderedJson(value));
    }
    if (!attribute.is_list)
      values = values.empty() ? OrderedJson() : OrderedJson(values.front());
    json.push_back({{"name", Of(attribute.name)},
                    {"type", NameOf(attribute.type)},
                    {"value", std::move(values)}});
  }
  return json;
}

OrderedJson Of(const Node& node) {
  OrderedJson control = OrderedJson::array();
  for (const Edge& edge : node.control_inputs)
    control.push_back(Of(edge.node.empty() ? edge.value : edge.node));
  return {
      {"name", Of(node.name)},           {"op_type", Of(node.op_type)},
      {"domain", Of(node.domain)},       {"inputs", Of(node.inputs)},
      {"outputs", Of(node.outputs)},     {"control_inputs", std::move(control)},
      {"subgraphs", Of(node.subgraphs)}, {"attributes", Of(node.attributes)},
      {"device", Of(node.device)}};
}

OrderedJson Of(const Graph& graph) {
  OrderedJson nodes = OrderedJson::array();
  for (const Node& node : graph.nodes) nodes.push_back(Of(node));
  return {{"name", Of(graph.name)},
          {"inputs", Of(graph.inputs)},
          {"outputs", Of(graph.outputs)},
          {"weights", Of(graph.weights)},
          {"attributes", Of(graph.attributes)},
          {"device", Of(graph.device)},
          {"nodes", std::move(nodes)}};
}

}  // namespace

std::string ToJson(const FoundGraph& graph) {
  const GraphModel& model = graph.model;
  const Boundary boundary = BoundaryOf(model, model.graphs.front());
  OrderedJson json = {{"ref", graph.ref},
                      {"set", graph.set},
                      {"blob", graph.blob},
                      {"framework", Of(model.framework)},
                      {"inputs", Of(boundary.inputs)},
                      {"outputs", Of(boundary.outputs)},
                      {"attributes", Of(model.attributes)}};
  for (const Graph& part : model.graphs) json["graphs"].push_back(Of(part));
  return json.dump(-1, ' ', /*ensure_ascii=*/true) + "\n";
}

}  // namespace tensorkeep::client
