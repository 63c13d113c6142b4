#include "tensorkeep/tensor/graph/graph.h"
#include "tests/tensor/matchers.h"

namespace tensorkeep {
namespace {

using ::testing::ElementsAre;

Edge Outside(std::string value) { return {.value = std::move(value)}; }

// h = fc(x, w); y = branch(h), whose body reads `bias`; `stat` is never read.
GraphModel Branching(std::string_view framework) {
  Graph root{.name = "root", .inputs = {"unused", "x", "x"}};
  root.nodes = {{.name = "fc",
                 .inputs = {Outside("x"), Outside("w"), {}},
                 .outputs = {"h", "stat"}},
                {.name = "branch",
                 .inputs = {{"fc", 0, "h"}},
                 .outputs = {"y"},
                 .subgraphs = {"body"}}};
  root.weights = {{"w", "w"}};
  const Graph body{.name = "body",
                   .nodes = {{.name = "add",
                              .inputs = {Outside("h"), Outside("bias")},
                              .outputs = {"z"}}}};
  return {.framework = std::string(framework), .graphs = {root, body}};
}

TEST(GraphTest, SurvivesItsBlob) {
  GraphModel model = Branching(kOnnx);
  model.native = "\xff\x01";
  model.attributes.Set("version", 3);
  Node& node = *model.graphs[0].FindNode("branch");
  node.op_type = "\xfe";
  node.domain = "d";
  node.control_inputs = {{.node = "fc"}};
  node.inputs[0].port = "p";
  node.device = Origin{.type = "cuda", .id = 0, .host = "h"};
  node.attributes.Set("f", std::vector{0.1, -0.0});
  node.attributes.Set({.name = "o", .native = "n"});
  model.graphs[0].outputs = {{"branch", 0, "y"}};
  EXPECT_EQ(Must(GraphModel::Parse(Must(model.Serialize()))), model);
  EXPECT_THAT(GraphModel::Parse("\xff"),
              Fails(Reason::kInvalidTensor, "not a"));
  EXPECT_THAT(GraphModel::Parse(""),
              Fails(Reason::kInvalidTensor, "root graph"));
}

TEST(GraphTest, NamesWhatIsWrong) {
  const auto after = [](const auto& change) {
    GraphModel model = Branching(kGraphEngine);
    change(model.graphs[0].nodes[0], model);
    return model.Validate();
  };
  EXPECT_THAT(after([](Node& node, auto&) { node.inputs = {{"branch", 0}}; }),
              IsOk());
  EXPECT_THAT(
      after([](Node& node, auto&) { node.inputs = {{"gone", 1}}; }),
      Fails(Reason::kInvalidTensor, "node 'fc': edge 'gone:1' dangles"));
  EXPECT_THAT(
      after([](Node& node, auto&) { node.control_inputs = {{"gone"}}; }),
      Fails(Reason::kInvalidTensor, "'gone' dangles"));
  EXPECT_THAT(after([](Node& node, auto&) { node.inputs = {{"branch", 1}}; }),
              Fails(Reason::kInvalidTensor, "'branch:1' has a bad index"));
  EXPECT_THAT(after([](Node& node, auto&) { node.name = "branch"; }),
              Fails(Reason::kInvalidTensor, "two nodes"));
  EXPECT_THAT(after([](Node& node, auto&) { node.subgraphs = {"gone"}; }),
              Fails(Reason::kInvalidTensor, "no subgraph 'gone'"));
  EXPECT_THAT(
      after([](Node& node, auto&) {
        node.attributes.Set({.name = "a", .type = Attribute::Type::kInt});
      }),
      Fails(Reason::kInvalidTensor, "attribute 'a'"));
  EXPECT_THAT(after([](Node&, GraphModel& model) {
                model.graphs[1].nodes[0].attributes.Set(
                    {.name = "g",
                     .type = Attribute::Type::kGraph,
                     .strings = {"root"}});
              }),
              Fails(Reason::kInvalidTensor, "'root' is part of a cycle"));
}

TEST(GraphTest, BoundsNestingInEitherOrderOfTheList) {
  for (const int step : {1, -1}) {
    for (const int depth : {kMaxSubgraphDepth, kMaxSubgraphDepth + 1}) {
      GraphModel model;
      for (int i = 0; i <= depth; ++i) {
        Graph& graph =
            model.graphs.emplace_back(Graph{.name = std::to_string(i)});
        // Owned twice, which must not double the work at each level.
        const std::string next = std::to_string(i + step);
        if (i + step >= 0 && i + step <= depth)
          graph.nodes = {{.name = "n", .subgraphs = {next, next}}};
      }
      EXPECT_EQ(model.Validate().ok(), depth == kMaxSubgraphDepth);
      if (depth == kMaxSubgraphDepth) {
        EXPECT_EQ(BoundaryOf(model, model.graphs[0]), Boundary{});
      }
    }
  }
}

TEST(GraphTest, FindsAndDeclaresTheTrueBoundary) {
  for (const std::string_view framework : {kOnnx, kCaffe2}) {
    GraphModel model = Branching(framework);
    TidyBoundary(model);
    const Graph& root = model.graphs[0];
    EXPECT_THAT(root.inputs, ElementsAre("x", "bias"));
    EXPECT_THAT(root.outputs,
                ElementsAre(Edge{"fc", 1, "stat"}, Edge{"branch", 0, "y"}));
  }
}

TEST(GraphTest, DeclaredOutputsStayIfTheyExist) {
  GraphModel model = Branching(kCaffe2);
  model.graphs[0].outputs = {
      Outside("gone"), {"fc", 0, "h"}, {"fc", 0, "h"}, Outside("unused")};
  TidyBoundary(model);
  EXPECT_THAT(model.graphs[0].inputs, ElementsAre("unused", "x", "bias"));
  EXPECT_THAT(model.graphs[0].outputs,
              ElementsAre(Edge{"fc", 0, "h"}, Outside("unused")));
}

TEST(GraphTest, ACaffe2ValueThatIsReadAndThenOverwrittenIsAnInput) {
  const Graph graph{
      .nodes = {{.name = "relu", .inputs = {Outside("x")}, .outputs = {"x"}}}};
  const GraphModel model{.framework = std::string(kCaffe2), .graphs = {graph}};
  EXPECT_EQ(BoundaryOf(model, model.graphs[0]),
            (Boundary{{"x"}, {{"relu", 0, "x"}}}));
}

TEST(GraphTest, GraphEngineTakesItsDataNodesAndGivesWhatFeedsNetOutput) {
  Graph graph{
      .nodes = {{.name = "out", .op_type = "NetOutput", .inputs = {{"a", 0}}},
                {.name = "a", .op_type = "Data", .outputs = {"y"}},
                {.name = "b", .op_type = "Data", .outputs = {"y"}}}};
  graph.FindNode("a")->attributes.Set("index", 1);
  const GraphModel model{.framework = std::string(kGraphEngine),
                         .graphs = {graph}};
  EXPECT_EQ(BoundaryOf(model, model.graphs[0]),
            (Boundary{{"b", "a"}, {{"a", 0}}}));
}

}  // namespace

}  // namespace tensorkeep
