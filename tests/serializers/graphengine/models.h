// Models for the tests, written as text.

#ifndef TENSORKEEP_TESTS_SERIALIZERS_GRAPHENGINE_MODELS_H_
#define TENSORKEEP_TESTS_SERIALIZERS_GRAPHENGINE_MODELS_H_

#include <string>

#include "google/protobuf/text_format.h"
#include "tensorkeep/serializers/graphengine/schema.h"
#include "tensorkeep/tensor/graph/graph.h"
#include "tests/serializers/harness.h"

namespace tensorkeep::graphengine {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

inline pb::ModelDef Message(const std::string& text) {
  pb::ModelDef def;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &def));
  return def;
}

inline std::string Binary(const std::string& text) {
  return Message(text).SerializeAsString();
}

inline pb::ModelDef Parsed(const std::string& binary) {
  pb::ModelDef def;
  EXPECT_TRUE(def.ParseFromString(binary));
  return def;
}

// On one line.
inline std::string TextOf(const std::string& binary) {
  return Parsed(binary).ShortDebugString();
}

inline std::string Attr(const std::string& key, const std::string& value) {
  return fmt::format("attr {{ key: '{}' value {{ {} }} }}\n", key, value);
}

inline std::string Op(const std::string& name, const std::string& type,
                      const std::string& rest = "output_desc {}") {
  return fmt::format("op {{ name: '{}' type: '{}' {} }}\n", name, type, rest);
}

inline std::string Const(const std::string& name, const std::string& desc,
                         const std::string& data = "") {
  return Op(
      name, "Const",
      Attr("value", fmt::format("t {{ desc {{ {} }} {} }}", desc,
                                data.empty() ? "" : "data: '" + data + "'")) +
          "output_desc { " + desc + " }");
}

inline std::string GraphText(const std::string& name, const std::string& body) {
  return fmt::format("graph {{ name: '{}'\n{} }}\n", name, body);
}

inline absl::StatusOr<Collected> DecodeModel(const std::string& text) {
  return DecodeFile({.path = "m.air"}, Binary(text));
}

inline absl::StatusOr<Collected> DecodeOps(const std::string& ops) {
  return DecodeModel(GraphText("g", ops));
}

inline GraphModel GraphOf(const Collected& got,
                          const std::string& name = "m.air") {
  return Must(GraphModel::Parse(got.BytesOf(name)));
}

inline HeldBlobs BlobsOf(const Collected& got) {
  return HeldBlobs(got.specs, got.contents);
}

// The one file of an export.
inline absl::StatusOr<std::string> Export(HeldBlobs blobs,
                                          Metadata options = {}) {
  TK_ASSIGN_OR_RETURN(const Folder files,
                      EncodeFolder("graphengine", std::move(blobs),
                                   {.format_options = std::move(options)}));
  EXPECT_EQ(files.size(), 1);
  return files.begin()->second;
}

// Decodes a model, having checked that its export is the same bytes.
inline Collected RoundTrip(const std::string& text) {
  Collected got = Must(DecodeModel(text));
  const std::string again = Must(Export(BlobsOf(got)));
  EXPECT_EQ(TextOf(again), TextOf(Binary(text)));
  EXPECT_TRUE(again == Binary(text));
  return got;
}

inline constexpr const char* kPair = "dtype: DT_INT16 shape { dim: 2 }";

// Its first node reads later ones, and skips an optional input.
inline std::string SmallModel() {
  return "name: 'small' version: 2 " +
         GraphText(
             "g",
             "input: 'x:0' output: 'a:b:1'" +
                 Op("a:b", "Conv",
                    "input: ['x:0', '', 'w:0', 'x:-1']" +
                        Attr("_input_name_key",
                             "list { s: ['bias', 'filter', 'x'] }") +
                        Attr("_input_name_value", "list { i: [1, 2, 0] }") +
                        Attr("_output_name_key", "list { s: ['y', 'z'] }") +
                        Attr("_output_name_value", "list { i: [1, 0] }") +
                        Attr("groups", "i: 1") + Attr("node_def", "bt: 'tf'") +
                        "id: 7 input_desc {} input_desc {} input_desc { " +
                        kPair + " } output_desc {} output_desc {}") +
                 Op("x", "Data", "input: '' output_desc { name: 'out' }") +
                 Const("w", kPair, "abcd")) +
         Attr("memory_size", "i: 0");
}

}  // namespace tensorkeep::graphengine

#endif  // TENSORKEEP_TESTS_SERIALIZERS_GRAPHENGINE_MODELS_H_
