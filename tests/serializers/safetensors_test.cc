#include "tests/serializers/harness.h"

namespace tensorkeep {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

absl::StatusOr<Collected> DecodeSafetensors(std::string_view json,
                                            std::string_view data = "") {
  return DecodeFile({.path = "m.safetensors"}, SafetensorsFile(json, data));
}

std::string Member(std::string_view name, std::string_view dtype,
                   std::string_view shape, std::string_view offsets) {
  return fmt::format(
      R"("{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{}]}})", name, dtype,
      shape, offsets);
}

std::string Object(const std::vector<std::string>& members) {
  return "{" + Join(members, ",") + "}";
}

TEST(SafetensorsTest, ReadsTensorsInTheOrderOfTheirData) {
  const Collected got = Must(DecodeSafetensors(
      " \n" +
          Object({Member("a/b \\u6a21", "I16", "2", "4,8"),
                  R"("__metadata__":{"k":"v"})", Member("", "F32", "", "0,4"),
                  Member("empty", "F64", "2,0", "4,4")}),
      "12345678"));
  EXPECT_EQ(got.result.format, "safetensors");
  EXPECT_THAT(got.specs,
              ElementsAre(TensorSpec("", DType::kFloat32, {}),
                          TensorSpec("empty", DType::kFloat64, {2, 0}),
                          TensorSpec("a/b \u6a21", DType::kInt16, {2})));
  EXPECT_THAT(got.contents, ElementsAre("1234", "", "5678"));
  EXPECT_EQ(got.metadata, Metadata({{"k", "v"}}));
}

TEST(SafetensorsTest, KnowsAllTwentyTwoDTypes) {
  const auto table = Split(
      "BOOL:bool:4 U8:uint8:4 I8:int8:4 U16:uint16:8 I16:int16:8 U32:uint32:16 "
      "I32:int32:16 U64:uint64:32 I64:int64:32 F16:float16:8 BF16:bfloat16:8 "
      "F32:float32:16 F64:float64:32 C64:complex64:32 F8_E5M2:float8_e5m2:4 "
      "F8_E4M3:float8_e4m3fn:4 F8_E8M0:float8_e8m0fnu:4 "
      "F8_E4M3FNUZ:float8_e4m3fnuz:4 "
      "F8_E5M2FNUZ:float8_e5m2fnuz:4 F6_E2M3:float6_e2m3fn:3 "
      "F6_E3M2:float6_e3m2fn:3 "
      "F4:float4_e2m1fn:2",
      ' ');
  ASSERT_EQ(table.size(), 22);
  for (const std::string_view row : table) {
    const std::vector<std::string_view> cells = Split(row, ':');
    const std::string size(cells[2]);
    const Collected got = Must(
        DecodeSafetensors(Object({Member("t", cells[0], "4", "0," + size)}),
                          Pattern(std::stoul(size))));
    EXPECT_EQ(NameOf(got.specs.at(0).dtype), cells[1]);
  }
}

TEST(SafetensorsTest, AcceptsWhatOtherWritersProduce) {
  EXPECT_EQ(Must(DecodeSafetensors("{}")).result.format, "safetensors");
  EXPECT_THAT(DecodeSafetensors(R"({"__metadata__":null}   )"), IsOk());
  const Collected got = Must(DecodeSafetensors(
      R"({"t":{"x":{"shape":[-1,[]]},"data_offsets":[0,1],"y":[2],"shape":[1],"dtype":"U8"}})",
      "a"));
  EXPECT_THAT(got.specs, ElementsAre(TensorSpec("t", DType::kUint8, {1})));
}

TEST(SafetensorsTest, NamesEachDefect) {
  const std::string a = Member("a", "U8", "4", "0,4");
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"[]", "not a JSON object"},
      {"{" + a, "invalid JSON"},
      {Object({a}) + "x", "invalid JSON"},
      {Object({a}) + '\0', "invalid JSON"},
      {Object({Member("\xff", "U8", "4", "0,4")}), "invalid JSON"},
      {R"({"a":1})", "'a' is not a JSON object"},
      {R"({"a":{"x":)" + std::string(5000, '['), "nested more than 32"},
      {R"({"a":{"dtype":"U8","shape":[4]}})",
       "tensor 'a': data_offsets is missing"},
      {R"({"a":{"dtype":"U8","dtype":"I8"}})", "dtype appears twice"},
      {R"({"a":{"dtype":8}})", "dtype is not a string"},
      {R"({"a":{"shape":4}})", "shape is not a list"},
      {R"({"__metadata__":{"k":1}})", "metadata 'k' is not a string"},
      {R"({"__metadata__":{"k":"","k":""}})", "metadata 'k' appears twice"},
      {R"({"__metadata__":{},"__metadata__":{}})",
       "__metadata__ appears twice"},
      {Object({a, Member("\\u0061", "U8", "0", "4,4")}),
       "tensor 'a' appears twice"},
      {Object({Member("a", "F128", "4", "0,4")}), "unknown dtype 'F128'"},
      {Object({Member("a", "U8", "-4", "0,4")}), "shape is not a list"},
      {Object({Member("a", "U8", "4.0", "0,4")}), "shape is not a list"},
      {Object({Member("a", "U8", "[4]", "0,4")}), "shape is not a list"},
      {Object({Member("a", "U8", Join(std::vector<std::string>(65, "1"), ","),
                      "0,1")}),
       "more than 64"},
      {Object({Member("a", "U8", "4294967296,4294967296", "0,0")}),
       "overflows"},
      {Object({Member("a", "F4", "7", "0,4")}), "blocks of 2"},
      {Object({Member("a", "F32", "4", "0,4")}),
       "takes 16 bytes, but its data_offsets span 4"},
      {Object({Member("a", "U8", "4", "4,0")}), "not a start and an end"},
      {Object({Member("a", "U8", "4", "4")}), "not a start and an end"},
      {Object({Member("a", "U8", "3", "1,4")}), "a gap of 1 bytes"},
      {Object({a, Member("b", "U8", "2", "2,4")}), "'b': it overlaps"},
      {Object({Member("a", "U8", "3", "0,3")}),
       "last 1 bytes belong to no tensor"},
      {Object({Member("a", "U8", "5", "0,5")}), "'a': truncated"},
  };
  for (const auto& [json, message] : cases) {
    const absl::Status status = DecodeSafetensors(json, "1234").status();
    EXPECT_THAT(status, Fails(Reason::kDamagedFile, message)) << json;
    EXPECT_THAT(MessageOf(status), HasSubstr("file 'm.safetensors'"));
  }
}

TEST(SafetensorsTest, EveryTruncationSaysSo) {
  const std::string file =
      SafetensorsFile(Object({Member("a", "U8", "4", "0,4")}), "1234");
  for (size_t size = 0; size < file.size(); ++size) {
    EXPECT_THAT(DecodeFile({.path = "m.safetensors"}, file.substr(0, size)),
                Fails(Reason::kDamagedFile, "truncated"))
        << size;
  }
}

TEST(SafetensorsTest, BoundsAndReservesTheHeader) {
  const auto plan = [](uint64_t length) {
    RecordWriter head;
    head.Fixed(length);
    head.Raw(std::string(kProbeBytes, ' '));
    Collected sink;
    return Registry::Default().Plan({.path = "m.safetensors", .size = kGiB},
                                    head.bytes(), sink);
  };
  EXPECT_EQ(Must(plan(100'000'000)).head_bytes_needed, 100'000'008);
  EXPECT_THAT(plan(100'000'001), Fails(Reason::kDamagedFile, "1 to 100000000"));

  PiecewiseSource source(SafetensorsFile("{ not JSON, but never parsed }"));
  Collected sink;
  sink.budget = 10;
  EXPECT_THAT(Registry::Default().Decode({.path = "m", .size = source.size()},
                                         source, sink),
              Fails(Reason::kOverloaded, "over budget"));
}

TEST(SafetensorsTest, OversizedMetadataDoesNotCostTheTensors) {
  const Collected got =
      Must(DecodeSafetensors(R"({"__metadata__":{"format":"pt","log":")" +
                             std::string(kMiB, 'x') + "\"}}"));
  EXPECT_EQ(got.metadata, Metadata({{"format", "pt"}}));
}

TEST(SafetensorsTest, ANameThatNoBlobMayHaveKeepsTheFile) {
  const Collected got =
      Must(DecodeSafetensors(Object({Member("a\\u0000", "U8", "0", "0,0")})));
  EXPECT_EQ(got.result.format, "");
  EXPECT_THAT(got.result.notice, HasSubstr("contains a NUL"));
}

TEST(SafetensorsTest, ReadsAHundredThousandTensors) {
  std::vector<std::string> members(100'000);
  for (size_t i = 0; i < members.size(); ++i) {
    members[i] =
        Member(std::to_string(i), "U8", "1", fmt::format("{},{}", i, i + 1));
  }
  const Collected got =
      Must(DecodeSafetensors(Object(members), Pattern(members.size())));
  ASSERT_EQ(got.specs.size(), members.size());
  EXPECT_EQ(got.specs.back().name, "99999");
  EXPECT_EQ(got.contents.back(), Pattern(1, 99'999));
}

TEST(SafetensorsTest, WritesAPaddedHeaderAndAlignedData) {
  const std::vector<BlobSpec> blobs = {
      TensorSpec("odd", DType::kFloat6E2m3fn, {4}),
      TensorSpec("\"\\\n", DType::kFloat16, {})};
  const auto files =
      Must(EncodeSpecs("safetensors", blobs, {.metadata = {{"k", "v"}}}));
  ASSERT_THAT(PathsOf(files), ElementsAre("model.safetensors"));
  std::string json = Object({R"("__metadata__":{"format":"pt","k":"v"})",
                             Member(R"(\"\\\u000a)", "F16", "", "0,2"),
                             Member("odd", "F6_E2M3", "4", "2,5")});
  json.resize((json.size() + 7) / 8 * 8, ' ');
  EXPECT_EQ(Assemble(files[0], {"abc", "de"}), SafetensorsFile(json, "deabc"));
}

TEST(SafetensorsTest, KeepsAFormatThatTheMetadataGives) {
  const auto files =
      Must(EncodeSpecs("safetensors", {}, {.metadata = {{"format", "mlx"}}}));
  const Collected got =
      Must(DecodeFile({.path = "m"}, Assemble(files.at(0), {})));
  EXPECT_EQ(got.metadata, Metadata({{"format", "mlx"}}));
}

TEST(SafetensorsTest, ShardsAboveFiveGigabytesByDefault) {
  std::vector<BlobSpec> blobs = {
      TensorSpec("a", DType::kUint8, {4'999'999'999}),
      TensorSpec("b", DType::kUint8, {1})};
  EXPECT_EQ(Must(EncodeSpecs("safetensors", blobs, {})).size(), 1);
  blobs.push_back(TensorSpec("c", DType::kUint8, {1}));
  const auto files = Must(EncodeSpecs("safetensors", blobs, {}));
  ASSERT_THAT(PathsOf(files), ElementsAre("model-00001-of-00002.safetensors",
                                          "model-00002-of-00002.safetensors",
                                          "model.safetensors.index.json"));
  EXPECT_EQ(Assemble(files[2], {}), R"({
  "metadata": {"total_size": 5000000001},
  "weight_map": {
    "a": "model-00001-of-00002.safetensors",
    "b": "model-00001-of-00002.safetensors",
    "c": "model-00002-of-00002.safetensors"
  }
}
)");
}

TEST(SafetensorsTest, ShardsBeforeTheHeaderOutgrowsItsLimit) {
  // Each control character takes six bytes of JSON.
  std::vector<BlobSpec> blobs(8400);
  for (size_t i = 0; i < blobs.size(); ++i) {
    blobs[i] = TensorSpec(std::string(2000, '\1') + std::to_string(i),
                          DType::kUint8, {0});
  }
  const auto files = Must(EncodeSpecs("safetensors", blobs, {}));
  ASSERT_EQ(files.size(), 3);
  EXPECT_LE(Assemble(files[0], std::vector<std::string>(blobs.size())).size(),
            100'000'008);
}

}  // namespace
}  // namespace tensorkeep
