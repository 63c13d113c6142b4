#include "tensorkeep/serializers/onnx/slots.h"

#include <string_view>
#include <utility>

#include "fmt/core.h"
#include "tensorkeep/tensor/limits.h"

namespace tensorkeep::onnx {
namespace {

// Nothing if no blob could be called so: a long name is not copied for each
// of many children.
std::string Below(std::string_view parent, std::string_view child) {
  if (parent.size() + child.size() >= kMaxBlobNameBytes) return {};
  return fmt::format("{}/{}", parent, child);
}

// NOLINTBEGIN(misc-no-recursion): as deep as a message that is in memory.
class SlotFinder {
 public:
  std::vector<Slot> Find(pb::ModelProto& model) && {
    if (model.has_graph()) {
      AddInitializers(*model.mutable_graph());
      AddNodes(*model.mutable_graph()->mutable_node(), model.mutable_graph());
    }
    in_main_graph_ = false;
    for (pb::TrainingInfo& info : *model.mutable_training_info()) {
      if (info.has_initialization()) AddGraph(*info.mutable_initialization());
      if (info.has_algorithm()) AddGraph(*info.mutable_algorithm());
    }
    for (pb::FunctionProto& function : *model.mutable_functions()) {
      AddNodes(*function.mutable_node(), nullptr);
      for (pb::AttributeProto& fallback : *function.mutable_attribute_proto())
        AddAttribute(fallback, function.name());
    }
    return std::move(slots_);
  }

 private:
  void AddGraph(pb::GraphProto& graph) {
    AddNodes(*graph.mutable_node(), &graph);
    AddInitializers(graph);
  }

  void AddInitializers(pb::GraphProto& graph) {
    for (pb::TensorProto& tensor : *graph.mutable_initializer())
      Add({.tensor = &tensor, .name = tensor.name(), .graph = &graph});
    for (pb::SparseTensor& sparse : *graph.mutable_sparse_initializer())
      AddSparse(sparse, sparse.values().name());
  }

  void AddNodes(List<pb::NodeProto>& nodes, pb::GraphProto* graph) {
    for (pb::NodeProto& node : nodes) {
      const std::string& label =
          node.output().empty() ? node.op_type() : node.output(0);
      for (pb::AttributeProto& attribute : *node.mutable_attribute()) {
        const size_t first = slots_.size();
        AddAttribute(attribute, label);
        if (node.op_type() == "Constant" && node.attribute_size() == 1 &&
            attribute.has_t()) {
          slots_[first].name = label;
          slots_[first].graph = graph;
        }
      }
    }
  }

  void AddAttribute(pb::AttributeProto& attribute, std::string_view owner) {
    const auto item = [&](int index) {
      return Below(Below(owner, attribute.name()), std::to_string(index));
    };
    if (attribute.has_t()) {
      Add({.tensor = attribute.mutable_t(),
           .name = Below(owner, attribute.name()),
           .is_constant = true});
    }
    if (attribute.has_g()) AddGraph(*attribute.mutable_g());
    for (int i = 0; i < attribute.tensors_size(); ++i)
      Add({.tensor = attribute.mutable_tensors(i), .name = item(i)});
    for (pb::GraphProto& graph : *attribute.mutable_graphs()) AddGraph(graph);
    if (attribute.has_sparse_tensor()) {
      AddSparse(*attribute.mutable_sparse_tensor(),
                Below(owner, attribute.name()));
    }
    for (int i = 0; i < attribute.sparse_tensors_size(); ++i)
      AddSparse(*attribute.mutable_sparse_tensors(i), item(i));
  }

  void AddSparse(pb::SparseTensor& sparse, std::string_view name) {
    if (sparse.has_values()) {
      Add({.tensor = sparse.mutable_values(),
           .name = Below(name, "values"),
           .sparse = &sparse});
    }
    if (sparse.has_indices()) {
      Add({.tensor = sparse.mutable_indices(),
           .name = Below(name, "indices"),
           .sparse = &sparse});
    }
  }

  void Add(Slot slot) {
    slot.may_be_external = in_main_graph_ && slot.sparse == nullptr;
    slots_.push_back(std::move(slot));
  }

  std::vector<Slot> slots_;
  bool in_main_graph_ = true;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

std::vector<Slot> SlotsOf(pb::ModelProto& model) {
  return SlotFinder().Find(model);
}

}  // namespace tensorkeep::onnx
