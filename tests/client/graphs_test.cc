// Reading a graph, changing it, and finding the change in its file.

#include <string>

#include "tests/client/harness.h"

namespace tensorkeep::client {
namespace {

using Graphs = ClientTest;

constexpr std::string_view kNet = R"(
  name: "net"
  op { input: "x" input: "w" output: "y" type: "Conv" name: "conv"
       arg { name: "kernel" i: 3 } arg { name: "pad" i: 1 } }
  external_input: "unused"
  external_input: "x"
  external_input: "w")";

TEST_F(Graphs, AChangeReachesTheFileOfADerivedVersion) {
  const FileView file{"net.pbtxt", kNet};
  ASSERT_THAT(client_.Save(model_, {}, {&file, 1}), IsOk());
  GraphModel model = Must(client_.GetGraph(model_, "net.pbtxt"));
  Attributes& attributes = model.graphs[0].FindNode("conv")->attributes;
  EXPECT_EQ(Must(attributes.Get<int>("kernel")), 3);
  attributes.Set("strides", std::vector{2, 2});
  attributes.Remove("pad");
  TidyBoundary(model);
  ASSERT_THAT(
      client_.SaveGraph(model_, "net.pbtxt", model, {.derive_from = model_}),
      IsOk());

  std::string text;
  ASSERT_THAT(client_.ReadFile(model_, "net.pbtxt",
                               [&](std::string_view bytes) {
                                 text += bytes;
                                 return absl::OkStatus();
                               }),
              IsOk());
  std::erase_if(text, [](char c) { return c == ' ' || c == '\n'; });
  EXPECT_EQ(text,
            R"(name:"net"op{input:"x"input:"w"output:"y"name:"conv"type:"Conv")"
            R"(arg{name:"kernel"i:3}arg{name:"strides"ints:2ints:2}})"
            R"(external_input:"x"external_input:"w"external_output:"y")");
}

TEST_F(Graphs, OnlyAValidGraphIsSavedAndOnlyAGraphIsRead) {
  EXPECT_THAT(client_.SaveGraph(model_, "g", {}),
              Fails(Reason::kInvalidTensor, "root graph"));
  ASSERT_THAT(client_.Put(model_, std::vector{1}), IsOk());
  EXPECT_THAT(client_.GetGraph(model_, "value"),
              Fails(Reason::kTypeMismatch, "not a graph"));
}

}  // namespace
}  // namespace tensorkeep::client
