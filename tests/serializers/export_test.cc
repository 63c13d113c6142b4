#include <map>
#include <random>
#include <set>

#include "tensorkeep/base/names.h"
#include "tensorkeep/serializers/file_names.h"
#include "tests/serializers/harness.h"

namespace tensorkeep {
namespace {

using ::testing::ElementsAre;

// One plain tensor, then one blob for each drop word, named after it.
std::vector<BlobSpec> AwkwardBlobs() {
  std::vector<BlobSpec> blobs = {TensorSpec("plain", DType::kInt8, {2}),
                                 BlobSpec::ForBytes("graph", "onnx", 2),
                                 BlobSpec::ForBytes("bytes", "string", 2),
                                 TensorSpec("lod", DType::kInt8, {2}),
                                 TensorSpec("quantization", DType::kInt8, {2}),
                                 TensorSpec("dtype", DType::kQ8_0, {32})};
  blobs[1].kind = BlobKind::kGraph;
  blobs[3].lod = {{0, 2}};
  blobs[4].quantization = Quantization{{1}, {0}};
  return blobs;
}

std::vector<size_t> BlobsIn(const std::vector<EncodedFile>& files) {
  std::vector<size_t> blobs;
  for (const EncodedFile& file : files) {
    for (const Recipe::Part& part : file.recipe.parts()) {
      if (part.blob) blobs.push_back(*part.blob);
    }
  }
  return blobs;
}

TEST(ExportTest, RefusesEachThingUntilItIsDropped) {
  const std::vector<BlobSpec> blobs = AwkwardBlobs();
  for (const char* format : {"safetensors", "npy"}) {
    EncodeOptions options;
    for (const BlobSpec& blob : std::span(blobs).subspan(1)) {
      const auto files = EncodeSpecs(format, blobs, options);
      EXPECT_THAT(files,
                  Fails(Reason::kCannotExport, "blob '" + blob.name + "'"));
      EXPECT_THAT(files, Fails(Reason::kCannotExport, "--drop " + blob.name));
      options.drop.push_back(blob.name);
    }
    EXPECT_THAT(BlobsIn(Must(EncodeSpecs(format, blobs, options))),
                ElementsAre(0, 3, 4));
  }
}

TEST(ExportTest, RawHoldsAnyBlob) {
  const auto files =
      Must(EncodeSpecs("raw", AwkwardBlobs(), {.drop = {"graph"}}));
  EXPECT_THAT(BlobsIn(files), ElementsAre(0, 1, 2, 3, 4, 5));
  EXPECT_EQ(files[0].path, "plain.bin");
  EXPECT_EQ(Assemble(files[0], {"ab"}), "ab");
}

TEST(ExportTest, RefusesBadRequests) {
  const std::vector<BlobSpec> one = {
      TensorSpec("__metadata__", DType::kBfloat16, {})};
  EXPECT_THAT(EncodeSpecs("hdf5", one, {}),
              Fails(Reason::kUnknownFormat, "safetensors"));
  EXPECT_THAT(EncodeSpecs("raw", one, {.drop = {"graphs"}}),
              Fails(Reason::kInvalidRequest, "cannot drop 'graphs'"));
  EXPECT_THAT(EncodeSpecs("raw", std::vector(2, one[0]), {}),
              Fails(Reason::kInvalidRequest, "selected twice"));
  EXPECT_THAT(EncodeSpecs("safetensors", one, {}),
              Fails(Reason::kCannotExport, "reserves that name"));
  EXPECT_THAT(EncodeSpecs("npy", one, {}),
              Fails(Reason::kCannotExport,
                    "--raw for its bare bytes, or a .safetensors output"));
}

TEST(ExportTest, LooseBlobsAreNeverRefused) {
  std::vector<BlobSpec> blobs = AwkwardBlobs();
  blobs.push_back(TensorSpec("__metadata__", DType::kInt8, {}));
  const auto loose = [](std::vector<BlobSpec> specs) {
    HeldBlobs held(std::move(specs));
    return Must(Registry::Default().EncodeLoose(held, {}));
  };
  const auto files = loose(blobs);
  EXPECT_THAT(PathsOf(files),
              ElementsAre("model.safetensors", "graph.bin", "bytes.bin",
                          "dtype.bin", "__metadata__.bin"));
  EXPECT_THAT(BlobsIn(files), ElementsAre(0, 3, 4, 1, 2, 5, 6));
  EXPECT_THAT(PathsOf(loose({blobs[2]})), ElementsAre("bytes.bin"));
  EXPECT_THAT(loose({}), testing::IsEmpty());
}

TEST(ExportTest, FileNamesAreReadableWhereTheyCanBe) {
  EXPECT_EQ(FileNameFor("h.0.\u6a21 w", ".npy"), "h.0.\u6a21 w.npy");
  EXPECT_EQ(FileNameFor("../a%", ".npy"), "%2E.%2Fa%25.npy");
  EXPECT_EQ(FileNameFor("", ".npy"), "%.npy");
}

TEST(ExportTest, FileNamesAreValidFlatAndDistinct) {
  std::vector<std::string> names = {
      "",        "%",  ".",  "..",           "/", "%2F", "a",
      "a.npy/b", "\\", "\n", ".tensorkeep-x"};
  for (const char* unit : {"x", "/", "\u6a21"}) {
    std::string name;
    for (int i = 0; i < 300; ++i) {
      name += unit;
      names.push_back(name + "z");
    }
  }
  const std::string shortened = FileNameFor(names.back(), ".npy");
  names.push_back(shortened.substr(0, shortened.size() - 4));
  std::set<std::string> paths;
  for (const std::string& name : names) {
    const std::string path = FileNameFor(name, ".npy");
    EXPECT_THAT(ValidateFilePath(path), IsOk());
    EXPECT_EQ(FolderOf(path), "");
    EXPECT_TRUE(paths.insert(path).second) << path;
  }
}

using NamedTensors = std::map<std::string, std::pair<BlobSpec, std::string>>;

// Decodes the files of an export, which must also group into weight sets.
NamedTensors ReadExport(const std::vector<EncodedFile>& files,
                        const std::vector<std::string>& contents) {
  NamedTensors tensors;
  std::vector<FolderEntry> entries;
  for (const EncodedFile& file : files) {
    const Collected got =
        Must(DecodeFile({.path = file.path}, Assemble(file, contents)));
    entries.push_back({.path = file.path, .format = got.result.format});
    for (size_t i = 0; i < got.specs.size(); ++i) {
      const BlobSpec& spec = got.specs[i];
      const DTypeInfo& info = InfoOf(spec.dtype);
      EXPECT_EQ(got.offsets[i].value_or(1) %
                    (info.block_elements == 1 ? info.block_bytes : 1),
                0);
      const auto added = tensors.try_emplace(spec.name, spec, got.contents[i]);
      entries.back().blob_names.emplace_back(added.first->first);
    }
  }
  const auto sets =
      Must(Registry::Default().GroupSets(entries, [&](size_t entry) {
        return std::make_unique<PiecewiseSource>(
            Assemble(files[entry], contents));
      })).sets;
  EXPECT_EQ(sets.size(), !sets.empty() && sets[0].format == "safetensors"
                             ? 1
                             : tensors.size());
  return tensors;
}

TEST(ExportTest, RandomTensorsSurviveARoundTrip) {
  for (unsigned seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const char* format = seed % 2 == 0 ? "safetensors" : "npy";
    std::vector<BlobSpec> blobs;
    std::vector<std::string> contents;
    NamedTensors expected;
    for (size_t left = random() % 12; left > 0; --left) {
      Shape shape(random() % 4);
      for (uint64_t& size : shape) size = random() % 5;
      const auto dtype =
          static_cast<DType>(random() % static_cast<size_t>(DType::kString));
      const auto spec =
          BlobSpec::ForTensor("t" + std::to_string(left), dtype, shape);
      if (!spec.ok() || !EncodeSpecs(format, {&*spec, 1}, {}).ok()) {
        continue;
      }
      blobs.push_back(*spec);
      contents.push_back(Pattern(spec->bytes, random()));
      expected[spec->name] = {*spec, contents.back()};
    }
    const auto files =
        Must(EncodeSpecs(format, blobs, {.shard_bytes = random() % 300}));
    ASSERT_EQ(ReadExport(files, contents), expected);
  }
}

}  // namespace
}  // namespace tensorkeep
