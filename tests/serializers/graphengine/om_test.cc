#include <string>
#include <utility>
#include <vector>

#include "tests/serializers/graphengine/models.h"
#include "tests/serializers/graphengine/om_file.h"

namespace tensorkeep::graphengine {
namespace {

absl::StatusOr<Collected> DecodeOm(const std::string& file,
                                   uint64_t budget = UINT64_MAX) {
  return DecodeFile({.path = "m.om"}, file, {}, budget);
}

std::string StoredPair(int offset, const std::string& more = "") {
  return fmt::format("{} {} weight_size: 4 data_offset: {}", kPair, more,
                     offset);
}

std::string OmOf(const std::string& text) {
  return OmFile({{{0, Binary(text)}, {1, "....abcd"}}});
}

TEST(GraphEngineOmTest, EveryFormGivesWeightsInPlaceWithTheirLayout) {
  const std::string tiled = "layout: 'FRACTAL_Z'" +
                            Attr("origin_format", "s: 'NCHW'") +
                            Attr("origin_shape", "list { i: [1, 1] }");
  const std::string model = Binary(GraphText(
      "g", Const("w", StoredPair(4, tiled)) + Const("shared", StoredPair(4)) +
               Const("inline", kPair, "here")));
  for (const Form form : {Form::kVersion1, Form::kNarrow, Form::kWide}) {
    const std::string file =
        OmFile({{{3, "code"}, {1, "....abcd"}, {0, model}}}, form);
    const Collected got = Must(DecodeFile({.path = "compiled"}, file));
    EXPECT_EQ(got.result.format, "graphengine.om");
    EXPECT_EQ(got.result.notice, "");
    EXPECT_THAT(got.offsets, ElementsAre(file.find("abcd"), file.find("abcd"),
                                         file.find("here"), std::nullopt));
    EXPECT_EQ(got.SpecOf("w").TypeText(), "int16 [2]");
    EXPECT_EQ(got.metadata, (Metadata{{"w.layout", "FRACTAL_Z"},
                                      {"w.origin_layout", "NCHW"},
                                      {"w.origin_shape", "[1, 1]"}}));
  }
}

TEST(GraphEngineOmTest, ItExportsAsAModelWithItsWeightsInside) {
  const HeldBlobs blobs =
      BlobsOf(Must(DecodeOm(OmOf(GraphText("g", Const("w", StoredPair(4)))))));
  const Folder files = Must(EncodeFolder("graphengine", blobs));
  EXPECT_THAT(TextOf(files.at("m.air")),
              HasSubstr(R"(weight_size: 4 } data: "abcd")"));
  EXPECT_THAT(EncodeFolder("graphengine.om", blobs),
              Fails(Reason::kCannotExport, "not written"));
}

TEST(GraphEngineOmTest, EachModelHasItsOwnWeights) {
  const std::string part = GraphText("part", Const("p", StoredPair(4)));
  const std::string whole = GraphText("root", Const("r", StoredPair(4)) +
                                                  Op("call", "PartitionedCall",
                                                     "subgraph_name: 'part'")) +
                            part;
  const Collected got =
      Must(DecodeOm(OmFile({{{0, Binary(whole)}, {1, "....root"}},
                            {{0, Binary(part)}, {1, "....part"}}},
                           Form::kWide)));
  EXPECT_EQ(got.specs.size(), 4);
  EXPECT_EQ(got.BytesOf("r"), "root");
  EXPECT_EQ(got.BytesOf("p"), "part");
  EXPECT_EQ(GraphOf(got, "m.om#2").graphs.at(0).name, "part");
  const Folder files = Must(EncodeFolder("graphengine", BlobsOf(got)));
  EXPECT_TRUE(files.contains("m.air") && files.contains("m.om#2.air"));
}

std::string Compressed(const std::string& ops,
                       const std::string& string = "NCHW") {
  std::string names = "s: ['value', 'format', 'tags']";
  for (int i = 3; i < 127; ++i) names += " s: ''";
  return OmOf(
      GraphText("g", ops) + Attr("om_compress_version", "i: 1") +
      Attr("attr_name_enum", "list { " + names + " s: 'far' }") +
      Attr("attr_value_enum", "list { s: ['ND', '" + string + "'] }") +
      Attr("attrs_use_string_value", "list { b: [false, true, true] }"));
}

TEST(GraphEngineOmTest, CompressedAttributesAreSpelledOut) {
  const auto node = [](const std::vector<std::string>& keys,
                       const std::string& format, const std::string& tags) {
    return Op("w", "Const",
              Attr(keys[0], "t { desc { " + StoredPair(4) + " } }") +
                  Attr(keys[2], tags) + Attr(keys[3], "i: 1") +
                  Attr("plain", "i: 1") + "output_desc { " +
                  Attr(keys[1], format) + " }");
  };
  const Collected got = Must(DecodeOm(
      Compressed(node({R"(\0\1)", R"(\0\2)", R"(\0\3)", R"(\0\1\2)"}, "i: 1",
                      "list { i: [1, 0] val_type: VT_LIST_INT }"))));
  const Collected plain = Must(DecodeOm(OmOf(GraphText(
      "g", node({"value", "format", "tags", "far"}, "s: 'NCHW'",
                "list { s: ['NCHW', 'ND'] val_type: VT_LIST_STRING }")))));
  EXPECT_EQ(got.BytesOf("w"), "abcd");
  EXPECT_EQ(got.contents, plain.contents);
}

TEST(GraphEngineOmTest, DamageIsRefused) {
  const std::string sound = OmOf(GraphText("g", ""));
  const std::vector<std::pair<std::string, std::string>> cases = {
      {sound.substr(0, 100), "truncated"},
      {sound.substr(0, sound.size() - 1), "its header is followed by"},
      {Patched<uint32_t>(sound, 156, 2), "truncated"},
      {Patched<uint32_t>(sound, 156, UINT32_MAX), "above the limit"},
      {Patched<uint32_t>(sound, 256, UINT32_MAX), "truncated"},
      {Patched<uint32_t>(sound, 268, 100), "runs past the end"},
      {Patched<uint32_t>(sound, 280, 7), "1 bytes follow"},
      {OmOf(GraphText("g", Const("w", StoredPair(5)))), "run past the 8 bytes"},
      {OmOf(GraphText("g", Const("w", StoredPair(-1)))),
       "run past the 8 bytes"},
      {Compressed(Op("n", "N", Attr(R"(\0\2\2)", "i: 0"))), "name number 128"},
      {Compressed(Op("n", "N", Attr(R"(\0\2)", "i: 2"))), "value number 2"}};
  for (const auto& [file, message] : cases)
    EXPECT_THAT(DecodeOm(file), Fails(Reason::kDamagedFile, message));
}

TEST(GraphEngineOmTest, WhatWeCannotReadIsKeptWithANotice) {
  const std::string sound = OmOf(GraphText("g", ""));
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"PICO" + Pattern(300), "PICO"},
      {Pattern(300, 200), "may be encrypted"},
      {Patched<uint8_t>(sound, 80, 1), "is encrypted"},
      {Patched(sound, 8, 0x30000000), "version 0x30000000"},
      {OmFile({{{6, "flow"}}}), "no partition holds a graph"},
      {Patched<uint8_t>(OmFile({{{0, "other"}}}), 82, 2), "another runtime"},
      {OmOf(GraphText("g", "") + Attr("om_compress_version", "i: 2")),
       "new to us"}};
  for (const auto& [file, message] : cases) {
    const Collected got = Must(DecodeOm(file));
    EXPECT_EQ(got.result.format, "");
    EXPECT_THAT(got.result.notice, HasSubstr(message));
  }
}

TEST(GraphEngineOmTest, BombsAreStopped) {
  std::string repeats;
  std::string sharers;
  for (int i = 0; i < 1000; ++i) repeats += " i: 1";
  EXPECT_THAT(
      DecodeOm(
          Compressed(Op("n", "N", Attr(R"(\0\3)", "list {" + repeats + " }")),
                     std::string(10'000, 'x')),
          4 * kMiB),
      Fails(Reason::kOverloaded, ""));
  for (int i = 0; i < 100; ++i)
    sharers += Const(std::to_string(i), "weight_size: 99999 data_offset: 1");
  const Collected got = Must(DecodeOm(
      OmFile({{{0, Binary(GraphText("g", sharers))}, {1, Pattern(100'000)}}})));
  EXPECT_THAT(got.result.notice, HasSubstr("64 times"));
}

}  // namespace
}  // namespace tensorkeep::graphengine
