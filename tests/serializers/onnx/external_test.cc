#include <string>

#include "tests/serializers/onnx/models.h"

namespace tensorkeep::onnx {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Key;

std::string At(std::string_view name, size_t size, const std::string& path,
               size_t offset) {
  return External(name, size,
                  {{"location", path},
                   {"offset", std::to_string(offset)},
                   {"length", std::to_string(size)}});
}

Folder WithData(std::string_view graph, const std::string& data) {
  return {{"m.onnx", ModelFile(graph)}, {"w.bin", data}};
}

Folder TwoDataFiles() {
  return {{"m.onnx", ModelFile(At("b", 2, "w.bin", 5) + At("a", 3, "w.bin", 0) +
                               External("c", 1, {{"location", "./d//c"}}))},
          {"w.bin", std::string("abc\0\0de", 7)},
          {"d/c", "f"}};
}

TEST(OnnxExternalTest, DataFilesAreFoundFromTheModelsFolder) {
  Folder folder = {{"w.bin", "not this one"}};
  for (const auto& [path, bytes] : TwoDataFiles()) folder["x/" + path] = bytes;
  const std::vector<DecodedSet> sets = Must(DecodeFolder(folder));
  ASSERT_EQ(sets.size(), 1);
  EXPECT_EQ(sets[0].plan.data_files.size(), 2);
  EXPECT_THAT(sets[0].blobs.contents,
              ElementsAre("de", "abc", "f", ::testing::_));
}

TEST(OnnxExternalTest, AnExportKeepsTheFilesAndOffsets) {
  ExpectRoundTrip(TwoDataFiles());
}

TEST(OnnxExternalTest, ATensorThatGrowsMovesTheNextToAPage) {
  Editor editor(
      WithData(At("a", 2, "w.bin", 0) + At("b", 2, "w.bin", 2), "abcd"));
  editor.Put(TensorSpec("a", DType::kUint8, {3}), "xyz");
  ExpectExport(editor,
               WithData(At("a", 3, "w.bin", 0) + At("b", 2, "w.bin", 4096),
                        "xyz" + std::string(4093, '\0') + "cd"));
}

TEST(OnnxExternalTest, AnExportLeavesOutWideGapsAndWhatDescribedThem) {
  const std::string tensor = External("a", 1,
                                      {{"location", "w.bin"},
                                       {"offset", "70000"},
                                       {"length", "1"},
                                       {"checksum", "da39"},
                                       {"prepacked_0", "k|0;9;0"}});
  ExpectExport(Editor(WithData(tensor, Pattern(70000) + "a")),
               WithData(At("a", 1, "w.bin", 0), "a"));
}

TEST(OnnxExternalTest, DataComesInsideWithoutItsOldFilesOrOnRequest) {
  const Folder inside =
      OneModel("initializer { name: 'a' data_type: 2 dims: 2 raw_data: 'ab' }");
  Editor editor(WithData(At("a", 2, "w.bin", 0), "ab"));
  editor.options.format_options = {{"external_data", "false"}};
  ExpectExport(editor, inside);
  editor.options = {};
  ExpectExport(editor, inside);
  editor.options.format_options = {{"external_data", "yes"}};
  EXPECT_THAT(editor.Export(), Fails(Reason::kInvalidRequest, "true or false"));
}

TEST(OnnxExternalTest, StringsThatReplaceAnExternalTensorComeInside) {
  Editor editor(WithData(At("a", 2, "w.bin", 0), "ab"));
  editor.Put({.name = "a", .dtype = DType::kString}, "\1s");
  ExpectExport(
      editor,
      OneModel("initializer { name: 'a' data_type: 8 string_data: 's' }"));
}

TEST(OnnxExternalTest, TheOptionMovesAllButSmallTensorsOut) {
  HeldBlobs blobs;
  blobs.Add(TensorSpec("small", DType::kUint8, {1023}), Pattern(1023));
  blobs.Add(TensorSpec("a", DType::kUint8, {1024}), Pattern(1024, 1));
  blobs.Add(TensorSpec("b", DType::kUint8, {1024}), Pattern(1024, 2));
  blobs.Add(TensorSpec("large", DType::kUint8, {kMiB}), Pattern(kMiB, 3));
  const Folder folder = Must(EncodeFolder(
      "onnx", blobs, {.format_options = {{"external_data", "true"}}}));
  ASSERT_THAT(folder, ElementsAre(Key("model.onnx"), Key("model.onnx.data")));
  const std::string& data = folder.at("model.onnx.data");
  EXPECT_TRUE(data.substr(4096, 1024) == blobs.contents[2]);
  EXPECT_TRUE(data.substr(65536) == blobs.contents[3]);
  Editor again(folder);
  again.blobs.contents.pop_back();
  EXPECT_TRUE(again.blobs.contents == blobs.contents);
}

TEST(OnnxExternalTest, WeightsMoveOutByThemselvesPastProtobufsLimit) {
  std::vector<BlobSpec> specs = {TensorSpec("a", DType::kUint8, {kGiB}),
                                 TensorSpec("b", DType::kUint8, {kGiB - kMiB})};
  EXPECT_THAT(PathsOf(Must(EncodeSpecs("onnx", specs, {}))),
              ElementsAre("model.onnx"));
  specs.push_back(TensorSpec("c", DType::kUint8, {kMiB}));
  const std::vector<EncodedFile> files = Must(EncodeSpecs("onnx", specs, {}));
  ASSERT_THAT(PathsOf(files), ElementsAre("model.onnx", "model.onnx.data"));
  EXPECT_LT(files[0].recipe.size(), kKiB);
  EXPECT_EQ(files[1].recipe.size(), 2 * kGiB);
  EXPECT_THAT(EncodeSpecs("onnx", specs,
                          {.format_options = {{"external_data", "false"}}}),
              Fails(Reason::kCannotExport, "leave out external_data=false"));
}

TEST(OnnxExternalTest, FaultsAreNamed) {
  EXPECT_THAT(DecodeFolder(WithData(At("a", 1, "gone.bin", 0), "a")),
              Fails(Reason::kMissingShard, "'gone.bin', which was not pushed"));
  for (const auto& [tensor, cause] :
       Metadata{{At("a", 2, "w.bin", 3), "run past the end of 'w.bin'"},
                {At("a", 0, "w.bin", UINT64_MAX), "run past the end"},
                {External("a", 1, {}), "names no file"},
                {External("a", 1, {{"location", "w.bin"}, {"offset", "-1"}}),
                 "'-1', is not a number"},
                {External("a", 1, {{"location", "w.bin"}, {"length", "2"}}),
                 "external length is 2"}}) {
    EXPECT_THAT(DecodeFolder(WithData(tensor, "abcd")),
                Fails(Reason::kDamagedFile, cause));
  }
}

TEST(OnnxExternalTest, AModelThatPointsElsewhereIsOnlyKept) {
  for (const char* path : {"../w.bin", "/w.bin", "a/../../w.bin", "m.onnx"}) {
    const Collected got =
        Must(DecodeFile({.path = "x/m.onnx"}, ModelFile(At("a", 1, path, 0)),
                        {{"w.bin", "a"}}));
    EXPECT_THAT(got.result.notice, HasSubstr("its data file"));
    EXPECT_EQ(got.result.format, "");
  }
}

TEST(OnnxExternalTest, TensorsShareTheirBytesOnlyUpToALimit) {
  const auto decode = [](int count) {
    std::string graph;
    for (int i = 0; i < count; ++i)
      graph += At(std::to_string(i), 100'000, "w.bin", 0);
    return Must(DecodeFile({.path = "m.onnx"}, ModelFile(graph),
                           {{"w.bin", Pattern(100'000)}}));
  };
  EXPECT_EQ(decode(2).specs.size(), 3);
  EXPECT_THAT(decode(40).result.notice, HasSubstr("16 times its size"));
}

}  // namespace
}  // namespace tensorkeep::onnx
