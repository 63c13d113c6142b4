#include "tests/serializers/paddle/files.h"

namespace tensorkeep::paddle {
namespace {

using testing::ElementsAre;
using testing::Key;

EncodeOptions AsIn(const Folder& folder) {
  EncodeOptions options;
  for (const auto& [path, bytes] : folder) options.source_paths.push_back(path);
  return options;
}

EncodeOptions Combined(const std::string& value) {
  return {.format_options = {{"combined", value}}};
}

HeldBlobs Named(const std::vector<std::string>& names) {
  HeldBlobs blobs;
  for (const std::string& name : names) {
    blobs.Add(TensorSpec(name, DType::kFloat32, {1}),
              Pattern(4, blobs.held.size()));
  }
  return blobs;
}

Folder TensorsOf(const HeldBlobs& blobs) {
  Folder tensors;
  for (size_t i = 0; i < blobs.held.size(); ++i) {
    if (blobs.held[i].is_tensor())
      tensors[blobs.held[i].name] = blobs.contents[i];
  }
  return tensors;
}

TEST(PaddleExport, GivesBackEachFormOfSource) {
  std::string twelve;
  for (int count = 1; count <= 12; ++count) twelve += Floats(count);
  for (const Folder& source : std::vector<Folder>{
           {{"a.pdmodel", ThreeInProto()}, {"a.pdiparams", ThreeStreams()}},
           {{"a.json", ThreeInPir()},
            {"a.pdmodel", ThreeInProto()},
            {"a.pdiparams", ThreeStreams()}},
           {{"__model__", ThreeInProto()}, {"weights", ThreeStreams()}},
           {{"__model__", ProtoProgram(Variable("w", {1}))},
            {"__params__", Floats(1)}},
           {{"model",
             ProtoProgram(Variable("params", {1}) + Variable("b", {2}))},
            {"params", Floats(1)},
            {"b", Floats(2)}},
           {{"__model__",
             ProtoProgram(Variable("enc/w", {1}) + Variable("b:0", {2}))},
            {"enc/w", Floats(1)},
            {"b:0", Floats(2)}},
           {{"a.pdmodel", ProtoProgram("")}, {"a.pdiparams", ""}},
           {{"a.pdmodel", ThreeInProto()}},
           {{"a.pdiparams", twelve}},
           {{"0", twelve}},
           {{"a.pdiparams", Floats(1)}},
           {{"a:0", Floats(1)}, {"50%", Floats(2)}},
           {{"x", StreamOf(Descriptor({2}, 0), "\1\1", {{0, 1}, {0, 2}})}}}) {
    EXPECT_EQ(Must(EncodeFolder("paddle", OnlySet(source).blobs, AsIn(source))),
              source);
  }
}

TEST(PaddleExport, KeepsAnyNames) {
  const HeldBlobs blobs = Named({"enc/w", "enc", "a:0", "%2F", "", ".hidden",
                                 "é", "params", "x.npy", "x.pdmodel"});
  const Folder files = Must(EncodeFolder("paddle", blobs));
  EXPECT_EQ(files.at("enc%2Fw"), StreamOf(Descriptor({1}), Pattern(4)));
  EXPECT_EQ(TensorsOf(OnlySet(files).blobs), TensorsOf(blobs));

  const Folder combined = Must(EncodeFolder("paddle", blobs, Combined("true")));
  EXPECT_THAT(combined,
              ElementsAre(Key("model.names.pdmodel"), Key("model.pdiparams")));
  EXPECT_EQ(TensorsOf(OnlySet(combined).blobs), TensorsOf(blobs));

  EXPECT_THAT(EncodeFolder("paddle", Named({std::string(300, 'n')})),
              Fails(Reason::kCannotExport, "combined=true"));
}

TEST(PaddleExport, ChangesTheFormWhenAsked) {
  const Folder combined = {{"__model__", ThreeInProto()},
                           {"__params__", ThreeStreams()}};
  const Folder separate = {{"__model__", ThreeInProto()},
                           {"Z", Floats(1)},
                           {"conv10", Floats(2)},
                           {"conv2", Floats(3)}};
  const HeldBlobs blobs = OnlySet(combined).blobs;
  EXPECT_EQ(Must(EncodeFolder("paddle", blobs, Combined("false"))), separate);
  EXPECT_EQ(Must(EncodeFolder("paddle", blobs, Combined("true"))), combined);
  EXPECT_THAT(EncodeFolder("paddle", blobs, Combined("yes")),
              Fails(Reason::kInvalidRequest, "true or false"));
}

TEST(PaddleExport, RefusesAProgramThatNoLongerFits) {
  const Folder source = {{"a.json", ThreeInPir()},
                         {"a.pdiparams", ThreeStreams()}};
  const auto encode = [&](auto change, std::vector<std::string> drop = {}) {
    HeldBlobs blobs = OnlySet(source).blobs;
    change(blobs);
    EncodeOptions options = AsIn(source);
    options.drop = std::move(drop);
    return EncodeFolder("paddle", blobs, options);
  };
  const auto retype = [](HeldBlobs& b) { b.held[1].dtype = DType::kInt32; };
  EXPECT_THAT(encode(retype), Fails(Reason::kCannotExport, "'Z' is int32 [1]"));
  EXPECT_THAT(encode([](HeldBlobs& b) { b.held.pop_back(); }),
              Fails(Reason::kCannotExport, "'conv2' is missing"));
  EXPECT_THAT(encode([](HeldBlobs& b) {
                b.Add(TensorSpec("new", DType::kInt8, {1}), "a");
              }),
              Fails(Reason::kCannotExport, "'new' is not one of its"));
  EXPECT_THAT(encode([](HeldBlobs& b) { b.contents[0][0] = '?'; }),
              Fails(Reason::kCannotExport, "not a Paddle program"));

  const DecodedSet bare = OnlySet(Must(encode(retype, {"bytes"})));
  EXPECT_EQ(bare.plan.name, "a.names.pdmodel");
  EXPECT_EQ(bare.blobs.held.at(1), TensorSpec("Z", DType::kInt32, {1}));
}

TEST(PaddleExport, RefusesWhatItCannotHold) {
  HeldBlobs strings;
  strings.Add({.name = "s", .dtype = DType::kString}, "\1a");
  EXPECT_THAT(EncodeFolder("paddle", strings),
              Fails(Reason::kCannotExport, "--drop dtype"));
  HeldBlobs notes;
  notes.Add(BlobSpec::ForBytes("notes", "string", 0), "text");
  EXPECT_THAT(EncodeFolder("paddle", notes),
              Fails(Reason::kCannotExport, "--drop bytes"));
  HeldBlobs clash = Named({"a", "a/b"});
  clash.Add(BlobSpec::ForBytes("__model__", "paddle.program", 0),
            ProtoProgram(""));
  EXPECT_THAT(EncodeFolder("paddle", clash),
              Fails(Reason::kCannotExport, "a file named 'a'"));
}

}  // namespace
}  // namespace tensorkeep::paddle
