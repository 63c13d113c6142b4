// Small ONNX files, written in protobuf's text format.

#ifndef TENSORKEEP_TESTS_SERIALIZERS_ONNX_MODELS_H_
#define TENSORKEEP_TESTS_SERIALIZERS_ONNX_MODELS_H_

#include <string>
#include <utility>
#include <vector>

#include "google/protobuf/text_format.h"
#include "tensorkeep/formats/onnx.pb.h"
#include "tensorkeep/tensor/graph/graph.h"
#include "tests/serializers/harness.h"

namespace tensorkeep::onnx {

namespace pb = formats::onnx;

template <typename Message>
Message FromText(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message));
  return message;
}

inline std::string TensorFile(const std::string& text) {
  return FromText<pb::TensorProto>(text).SerializeAsString();
}

// `more` is other fields of the model.
inline std::string ModelFile(std::string_view graph,
                             std::string_view more = "") {
  return FromText<pb::ModelProto>(
             fmt::format("ir_version: 10 graph {{ name: 'g' {} }} "
                         "opset_import {{ domain: '' version: 21 }} {}",
                         graph, more))
      .SerializeAsString();
}

inline absl::StatusOr<Collected> DecodeGraph(std::string_view graph,
                                             std::string_view more = "") {
  return DecodeFile({.path = "m.onnx"}, ModelFile(graph, more));
}

// An initializer of uint8 in a data file. Each of `keys` is a key and a value.
inline std::string External(
    std::string_view name, size_t size,
    const std::vector<std::pair<std::string, std::string>>& keys) {
  std::string text = fmt::format(
      "initializer {{ name: '{}' data_type: 2 dims: {} data_location: 1", name,
      size);
  for (const auto& [key, value] : keys)
    text +=
        fmt::format(" external_data {{ key: '{}' value: '{}' }}", key, value);
  return text + " }";
}

inline std::vector<std::string> NamesOf(const Collected& decoded) {
  std::vector<std::string> names;
  names.reserve(decoded.specs.size());
  for (const BlobSpec& spec : decoded.specs) names.push_back(spec.name);
  return names;
}

// The graph is the last blob.
inline GraphModel GraphOf(const Collected& decoded) {
  return Must(GraphModel::Parse(decoded.contents.back()));
}

// A decoded folder that can be changed, and then exported as a server does.
struct Editor {
  explicit Editor(const Folder& folder) {
    DecodedSet set = Must(DecodeFolder(folder)).at(0);
    blobs = std::move(set.blobs);
    options.metadata = set.metadata;
    for (const size_t file : AllFilesOf(set.plan)) {
      options.source_paths.push_back(
          std::next(folder.begin(), static_cast<int>(file))->first);
    }
  }

  // Adds a tensor, or replaces the one with its name.
  void Put(BlobSpec spec, std::string bytes) {
    auto at = std::ranges::find(blobs.held, spec.name, &BlobSpec::name);
    if (at == blobs.held.end())
      return blobs.Add(std::move(spec), std::move(bytes));
    spec.bytes = bytes.size();
    blobs.contents[at - blobs.held.begin()] = std::move(bytes);
    *at = std::move(spec);
  }

  template <typename Change>
  void ChangeGraph(const Change& change) {
    auto at = std::ranges::find(blobs.held, BlobKind::kGraph, &BlobSpec::kind);
    GraphModel model =
        Must(GraphModel::Parse(blobs.contents[at - blobs.held.begin()]));
    change(model);
    Put(*at, Must(model.Serialize()));
  }

  absl::StatusOr<Folder> Export() const {
    return EncodeFolder("onnx", blobs, options);
  }

  HeldBlobs blobs;
  EncodeOptions options;
};

inline Folder OneModel(std::string_view graph, std::string_view more = "") {
  return {{"m.onnx", ModelFile(graph, more)}};
}

// Shows a difference between two models as text.
inline std::string TextOf(const std::string& file) {
  pb::ModelProto model;
  EXPECT_TRUE(model.ParseFromString(file));
  return model.DebugString();
}

inline void ExpectExport(const Editor& editor, const Folder& expected) {
  const Folder exported = Must(editor.Export());
  for (const auto& [path, bytes] : exported) {
    if (path.ends_with(".onnx") && expected.contains(path)) {
      EXPECT_EQ(TextOf(bytes), TextOf(expected.at(path)));
    }
  }
  EXPECT_TRUE(exported == expected);
}

inline void ExpectRoundTrip(const Folder& folder) {
  ExpectExport(Editor(folder), folder);
}

}  // namespace tensorkeep::onnx

#endif  // TENSORKEEP_TESTS_SERIALIZERS_ONNX_MODELS_H_
