// Every place in a model that holds a tensor.

#ifndef TENSORKEEP_SERIALIZERS_ONNX_SLOTS_H_
#define TENSORKEEP_SERIALIZERS_ONNX_SLOTS_H_

#include <string>
#include <vector>

#include "tensorkeep/serializers/onnx/schema.h"

namespace tensorkeep::onnx {

// It points into the model.
struct Slot {
  pb::TensorProto* tensor = nullptr;

  // What to call its blob. It may be empty, invalid, or another slot's too.
  std::string name;

  // If the tensor is the value `name` of a graph, which may declare its type.
  pb::GraphProto* graph = nullptr;

  // If it is the values or the indices of one.
  const pb::SparseTensor* sparse = nullptr;

  // Whether it is all that an attribute holds.
  bool is_constant = false;

  // Whether every loader would look for it in a data file.
  bool may_be_external = false;
};

// The initializers of the main graph, and then the rest in the order of a file.
std::vector<Slot> SlotsOf(pb::ModelProto& model);

}  // namespace tensorkeep::onnx

#endif  // TENSORKEEP_SERIALIZERS_ONNX_SLOTS_H_
