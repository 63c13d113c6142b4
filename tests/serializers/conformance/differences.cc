#include "tests/serializers/conformance/differences.h"

#include <map>
#include <string>

namespace tensorkeep::conformance {
namespace {

void ToBareTensor(BlobSpec& spec) {
  if (!spec.is_tensor())
    spec = {.name = spec.name, .bytes = spec.bytes, .shape = {spec.bytes}};
  spec.lod.clear();
  spec.quantization.reset();
}

Metadata DescribeTensor(const BlobSpec& spec) {
  return {{"name", spec.name},
          {"dtype", std::string(NameOf(spec.dtype))},
          {"shape", FormatShape(spec.shape)}};
}

void ToBareBytes(BlobSpec& spec) {
  spec = BlobSpec::ForBytes(spec.name, spec.type_name, spec.bytes);
}

Metadata DescribeBytes(const BlobSpec& spec) {
  return {{"name", spec.name}, {"type", spec.type_name}};
}

// Bytes with no type are written as a string, and only a plain tensor has a
// field for its device.
void ToCaffe2Blob(BlobSpec& spec) {
  if (!spec.is_tensor() && spec.type_name.empty()) spec.type_name = "string";
  if (spec.quantization) spec.origin.reset();
}

}  // namespace

const Differences& DifferencesOf(std::string_view format) {
  static const Differences kNone;
  static const std::map<std::string_view, Differences> kTable = {
      {"caffe2.blob",
       {.alter = ToCaffe2Blob,
        .keeps_origin = true,
        .variants = {{{"chunk_size", "2"}}, {{"chunk_size", "0"}}}}},
      {"caffe2.minidb",
       {.alter = ToCaffe2Blob,
        .keeps_origin = true,
        .variants = {{{"chunk_size", "2"}}, {{"chunk_size", "0"}}}}},
      {"caffe2.net",
       {.adds_structure = true,
        .keeps_origin = true,
        .tensor_attribute = "values",
        .variants = {{{"text", "true"}}}}},
      {"caffe2.tensors", {.keeps_origin = true}},
      {"gguf", {.adds_structure = true}},
      {"graphengine",
       {.adds_structure = true, .variants = {{{"text", "true"}}}}},
      // A tensor is named after its file, in which some characters are escaped.
      {"npy", {.renames = true}},
      {"onnx",
       {.adds_structure = true, .variants = {{{"external_data", "true"}}}}},
      {"npz", {.variants = {{{"compress", "true"}}}}},
      {"raw", {.describe = DescribeTensor, .alter = ToBareTensor}},
      {"bytes", {.describe = DescribeBytes, .alter = ToBareBytes}},
  };
  const auto found = kTable.find(format);
  return found == kTable.end() ? kNone : found->second;
}

}  // namespace tensorkeep::conformance
