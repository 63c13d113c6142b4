#include <functional>
#include <string>

#include "tests/serializers/onnx/models.h"

namespace tensorkeep::onnx {
namespace {

using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;

constexpr std::string_view kBranches = R"(
    input { name: 'c' } input { name: 'x' } output { name: 'y' }
    node { op_type: 'If' input: 'c' output: 'y'
      attribute { name: 'then_branch' type: 5 g { name: 'g'
        node { op_type: 'Add' input: ['x', 'w'] output: 't' }
        initializer { name: 'w' data_type: 2 raw_data: 'a' }
        output { name: 't' } } }
      attribute { name: 'else_branch' type: 5 g {
        initializer { name: 'w' data_type: 2 raw_data: 'b' }
        output { name: 'w' } } }
      attribute { name: 'more' type: 10 graphs { output { name: 'x' } } } })";

TEST(OnnxGraphTest, EdgesAreLinkedEvenForwards) {
  constexpr std::string_view kGraph = R"(
      input { name: 'x' } output { name: 'y' }
      node { name: 'n' op_type: 'Clip' input: ['b', '', 'x'] output: 'y'
             domain: '' }
      node { name: 'n' op_type: 'Split' input: 'x' output: ['', 'b'] }
      node { op_type: 'Mine' domain: 'com.example' })";
  const Graph graph = GraphOf(Must(DecodeGraph(kGraph))).graphs[0];
  EXPECT_THAT(graph.nodes[0].inputs,
              ElementsAre(Edge{"Split_1", 1, "b"}, Edge{}, Edge{.value = "x"}));
  EXPECT_THAT(graph.outputs, ElementsAre(Edge{"n", 0, "y"}));
  EXPECT_EQ(graph.nodes[2].domain, "com.example");
  ExpectRoundTrip(OneModel(kGraph));
}

TEST(OnnxGraphTest, AttributesAreTyped) {
  constexpr std::string_view kGraph = R"(node { op_type: 'Mine'
      attribute { name: 'f' type: 1 f: -0.0 doc_string: 'd' }
      attribute { name: 'i' type: 2 i: 0 }
      attribute { name: 'unsaid' type: 2 }
      attribute { name: 's' type: 3 s: '\377' }
      attribute { name: 'floats' type: 6 floats: [0.5, inf] }
      attribute { name: 'ints' type: 7 ints: [1, -1] }
      attribute { name: 'strings' type: 8 }
      attribute { name: 'type' type: 13 tp: '\n\002\010\001' } })";
  const Attributes got =
      GraphOf(Must(DecodeGraph(kGraph))).graphs[0].nodes[0].attributes;
  EXPECT_EQ(Must(got.Get<int>("unsaid", 7)), 0);
  EXPECT_EQ(Must(got.Get<std::string>("s")), "\xff");
  EXPECT_THAT(Must(got.Get<std::vector<int>>("ints")), ElementsAre(1, -1));
  EXPECT_EQ(Must(got.Get<std::vector<float>>("floats")).at(0), 0.5);
  EXPECT_EQ(got.Find("type")->type, Attribute::Type::kOpaque);
  ExpectRoundTrip(OneModel(kGraph));

  ExpectExport(Editor(OneModel("node { attribute { name: 'a' ints: 3 } }")),
               OneModel("node { attribute { name: 'a' ints: 3 type: 7 } }"));
}

TEST(OnnxGraphTest, SubgraphsAreFlatAndSeeOuterValues) {
  const Collected got = Must(DecodeGraph(kBranches));
  EXPECT_THAT(NamesOf(got), ElementsAre("w", "w#2", "m.onnx"));
  const GraphModel model = GraphOf(got);
  EXPECT_THAT(SubgraphsOf(model.graphs[0].nodes[0]),
              ElementsAre("g#2", "subgraph", "subgraph#2"));
  EXPECT_THAT(model.FindGraph("subgraph")->weights,
              ElementsAre(Field(&Weight::blob, "w#2")));
  EXPECT_THAT(BoundaryOf(model, model.graphs[0]).inputs, ElementsAre("c", "x"));
  ExpectRoundTrip(OneModel(kBranches));
}

TEST(OnnxGraphTest, FunctionsTrainingAndMetadataAreKept) {
  constexpr std::string_view kGraph =
      "initializer { name: 'w' data_type: 2 raw_data: 'a' }";
  constexpr std::string_view kMore = R"(
      producer_name: 'me' producer_version: '' doc_string: 'doc'
      opset_import { domain: 'mine' version: 1 }
      metadata_props { key: 'k' value: 'v' }
      metadata_props { key: 'k' value: 'again' }
      training_info { update_binding { key: 'w' value: 'next' }
        algorithm { name: 'step' output { name: 'next' }
          initializer { name: 'rate' data_type: 2 raw_data: 'r' }
          node { op_type: 'Mul' input: ['w', 'rate'] output: 'next' } } }
      functions { name: 'F' domain: 'mine' input: 'a' output: 'b'
        attribute: 'p' attribute_proto { name: 'q' type: 2 i: 4 }
        node { op_type: 'Elu' input: 'a' output: 'b'
          attribute { name: 'alpha' type: 1 ref_attr_name: 'p' } } }
      functions { name: 'F' domain: 'mine' overload: 'other' })";
  const Collected got = Must(DecodeGraph(kGraph, kMore));
  EXPECT_THAT(NamesOf(got), ElementsAre("w", "rate", "m.onnx"));
  EXPECT_EQ(got.metadata, (Metadata{{"k", "v"}}));
  const GraphModel model = GraphOf(got);
  EXPECT_THAT(model.attributes.Find("functions")->strings,
              ElementsAre("F", "F#2"));
  EXPECT_THAT(model.attributes.Find("opset_versions")->ints,
              ElementsAre(21, 1));
  EXPECT_EQ(Must(model.FindGraph("F")->attributes.Get<int>("q")), 4);
  EXPECT_EQ(model.FindGraph("step")->outputs.at(0).node, "Mul_0");
  ExpectRoundTrip(OneModel(kGraph, kMore));
}

TEST(OnnxGraphTest, UnknownFieldsAndUnfitMetadataSurvive) {
  pb::ModelProto model;
  ASSERT_TRUE(model.ParseFromString(ModelFile(kBranches)));
  pb::NodeProto& node = *model.mutable_graph()->mutable_node(0);
  pb::GraphProto& branch = *node.mutable_attribute(0)->mutable_g();
  for (google::protobuf::UnknownFieldSet* fields :
       {model.mutable_unknown_fields(), node.mutable_unknown_fields(),
        model.mutable_opset_import(0)->mutable_unknown_fields(),
        node.mutable_attribute(0)->mutable_unknown_fields(),
        branch.mutable_unknown_fields(),
        branch.mutable_output(0)->mutable_unknown_fields(),
        branch.mutable_initializer(0)->mutable_unknown_fields()}) {
    fields->AddLengthDelimited(900, "later");
  }
  model.add_metadata_props()->set_value(std::string(2 * kMiB, 'x'));
  const Folder folder = {{"m.onnx", model.SerializeAsString()}};
  EXPECT_TRUE(Editor(folder).options.metadata.empty());
  ExpectRoundTrip(folder);
}

TEST(OnnxGraphTest, FaultsAreNamed) {
  for (
      const auto& [graph, cause] : Metadata{
          {"node { name: 'n' input: 'x' }", "node 'n': input 'x' dangles"},
          {"output { name: 'y' }", "output 'y' dangles"},
          {"node { output: 'y' attribute { name: 'a' type: 5 g { "
           "node { output: 'inner' } } } } output { name: 'inner' }",
           "'inner' dangles"},
          {"node { output: 'y' } node { output: 'y' }", "'y' is given by both"},
          {"input { name: 'y' } node { output: 'y' }", "'y' is given twice"},
          {"node { attribute { name: 'a' i: 1 } attribute { name: 'a' i: 2 } }",
           "'a' is given twice"}}) {
    EXPECT_THAT(DecodeGraph(graph), Fails(Reason::kDamagedFile, cause));
  }
  EXPECT_THAT(DecodeGraph("input { name: 'x' }", "functions { output: 'x' }"),
              Fails(Reason::kDamagedFile, "'x' dangles"));
}

TEST(OnnxGraphTest, AModelThatRepeatsAnInitializerIsOnlyKept) {
  const std::string weight =
      "initializer { name: 'w' data_type: 2 raw_data: 'a' }";
  const Collected got = Must(DecodeGraph(weight + weight));
  EXPECT_THAT(got.result.notice,
              ::testing::HasSubstr("'w' is given by two initializers"));
  EXPECT_EQ(got.result.format, "");
}

TEST(OnnxGraphTest, DeepNestingIsRefused) {
  std::string graph;
  for (int depth = 1; depth <= 40; ++depth) {
    graph = fmt::format("node {{ attribute {{ g {{ {} }} }} }}", graph);
    if (depth == kMaxSubgraphDepth) {
      EXPECT_THAT(DecodeGraph(graph), IsOk());
    } else if (depth > kMaxSubgraphDepth) {
      EXPECT_THAT(DecodeGraph(graph), Fails(Reason::kDamagedFile, "deeper"));
    }
  }
}

TEST(OnnxGraphTest, TheNamesThatEdgesCopyAreReserved) {
  std::string graph = fmt::format("node {{ name: '{}' output: 'v' }} node {{",
                                  std::string(100'000, 'n'));
  for (int i = 0; i < 10'000; ++i) graph += " input: 'v'";
  EXPECT_THAT(
      DecodeFile({.path = "m.onnx"}, ModelFile(graph + "}"), {}, 64 * kMiB),
      Fails(Reason::kOverloaded, "over budget"));
}

TEST(OnnxGraphTest, EveryTruncationIsRefused) {
  const std::string file = ModelFile(kBranches);
  for (size_t size = 0; size < file.size(); ++size) {
    EXPECT_THAT(DecodeFile({.path = "m.onnx"}, file.substr(0, size)),
                Fails(Reason::kDamagedFile, "m.onnx"));
  }
}

TEST(OnnxGraphTest, AModelIsKnownByItsContent) {
  const std::string file = ModelFile(kBranches);
  EXPECT_EQ(Must(DecodeFile({.path = "net.pb"}, file)).result.format, "onnx");
  EXPECT_THAT(
      Must(DecodeFile({.path = "net.pb"}, file.substr(0, file.size() - 6)))
          .result.notice,
      HasSubstr("not decoded as onnx"));
  // The starts of a TensorFlow SavedModel, a SentencePiece model and a
  // sequence.
  for (const char* hex :
       {"080112060a040a026869", "0a0e0a053c756e6b3e15000000001802",
        "0a017810031a00"}) {
    const Collected got = Must(DecodeFile({.path = "x.pb"}, *FromHex(hex)));
    EXPECT_THAT(got.result.format + got.result.notice,
                ::testing::Not(HasSubstr("onnx")));
  }
}

TEST(OnnxGraphTest, ChangesToTheModelShowInTheExport) {
  Editor editor(OneModel(R"(node { op_type: 'A' output: 'y'
      attribute { name: 'old' type: 2 i: 1 }
      attribute { name: 'kept' type: 2 i: 1 } })"));
  editor.options.metadata = {{"k", "v"}};
  editor.ChangeGraph([](GraphModel& model) {
    model.attributes.Set("producer_name", std::string("me"));
    Node& node = model.graphs[0].nodes[0];
    node.name = "a";
    node.attributes.Remove("old");
    node.attributes.Set("kept", 0.5);
    node.attributes.Set("flag", false);
    model.graphs[0].nodes.push_back(
        {.name = "b", .op_type = "B", .inputs = {{.node = "a"}}});
  });
  ExpectExport(editor, OneModel(R"(
      node { name: 'a' op_type: 'A' output: 'y'
        attribute { name: 'kept' type: 1 f: 0.5 }
        attribute { name: 'flag' type: 2 i: 0 } }
      node { name: 'b' op_type: 'B' input: 'y' })",
                                "producer_name: 'me' "
                                "metadata_props { key: 'k' value: 'v' }"));
}

TEST(OnnxGraphTest, TypesFollowTheirNamesThroughATidiedBoundary) {
  const std::string rest =
      "node { input: 'x' output: 'y' } value_info { name: 'y' type: 'Y' }";
  Editor editor(OneModel(rest + R"(input { name: 'unused' type: 'U' }
      input { name: 'x' type: 'X' } input { name: 'x' type: 'X' })"));
  editor.ChangeGraph(TidyBoundary);
  ExpectExport(editor, OneModel(rest + "input { name: 'x' type: 'X' } "
                                       "output { name: 'y' type: 'Y' }"));
}

TEST(OnnxGraphTest, WhatOnnxCannotHoldIsRefused) {
  using Change = std::function<void(Node&)>;
  for (const auto& [cause, change] : std::map<std::string, Change>{
           {"its device", [](Node& node) { node.device.emplace(); }},
           {"control", [](Node& node) { node.control_inputs = {{node.name}}; }},
           {"dangles", [](Node& node) { node.inputs[0].value = "gone"; }},
           {"nothing owns", [](Node& node) { node.attributes.Remove("more"); }},
           {"float32", [](Node& node) { node.attributes.Set("a", 1e300); }},
           {"not a NodeProto", [](Node& node) { node.native = "\xff"; }},
           {"no such tensor",
            [](Node& node) {
              node.attributes.Set({.name = "t",
                                   .type = Attribute::Type::kTensor,
                                   .strings = {"gone"}});
            }},
           {"two owners", [](Node& node) {
              node.attributes.Set({.name = "again",
                                   .type = Attribute::Type::kGraph,
                                   .strings = {"subgraph"}});
            }}}) {
    Editor editor(OneModel(kBranches));
    editor.ChangeGraph([&edit = change](GraphModel& model) {
      edit(model.graphs[0].nodes[0]);
    });
    EXPECT_THAT(editor.Export(), Fails(Reason::kCannotExport, cause));
  }
}

TEST(OnnxGraphTest, ASpareTensorBecomesAnInitializer) {
  const std::string node = "node { output: 'y' } ";
  Editor editor(OneModel(node));
  editor.Put(TensorSpec("w", DType::kUint8, {}), "a");
  ExpectExport(editor, OneModel(node + "initializer { name: 'w' data_type: 2 "
                                       "raw_data: 'a' }"));
  editor.Put(TensorSpec("y", DType::kUint8, {}), "a");
  EXPECT_THAT(editor.Export(), Fails(Reason::kCannotExport, "'y' is given"));
}

}  // namespace
}  // namespace tensorkeep::onnx
