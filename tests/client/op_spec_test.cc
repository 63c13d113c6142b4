#include "tensorkeep/client/op_spec/op_spec.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "tensorkeep/client/op_spec/generator.h"
#include "tests/fuzz/seeds.h"
#include "tests/tensor/matchers.h"

namespace tensorkeep {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::string_view kFullSpec = R"({
  op_type: sequence_pool
  input: { name: X; dtype: fp64; initializer: natural; dims: 5x2;
           lod: {{0, 2}{0, 2, 5}} }
  attrs: { pooltype: SUM; }
  repeat: 10
  device_id: 1
  profile: 2
})";

absl::StatusOr<std::vector<OpSpec>> ParseSpecs(std::string_view text) {
  KeepAsSeed("op_spec", text);
  return ParseOpSpecs(text);
}

OpSpec OneBlock(std::string_view text) {
  const std::vector<OpSpec> blocks = Must(ParseSpecs(text));
  EXPECT_EQ(blocks.size(), 1);
  return blocks.at(0);
}

InputSpec OneInput(const std::string& items) {
  return OneBlock("{ input { name: X; " + items + " } }").inputs.at(0);
}

TEST(OpSpec, ReadsEveryKey) {
  const OpSpec block = OneBlock(kFullSpec);
  EXPECT_EQ(block.op_type, "sequence_pool");
  EXPECT_EQ(block.attrs, (Metadata{{"pooltype", "SUM"}}));
  EXPECT_EQ(block.repeat, 10);
  EXPECT_EQ(block.device_id, 1);
  EXPECT_TRUE(block.profile);
  EXPECT_FALSE(block.print_debug_string);
  const InputSpec& input = block.inputs.at(0);
  EXPECT_EQ(input.place.ToString(), "line 3, column 3");
  EXPECT_EQ(input.initializer, Initializer::kNatural);
  EXPECT_EQ(input.tensor, (BlobSpec{.name = "X",
                                    .bytes = 80,
                                    .dtype = DType::kFloat64,
                                    .shape = {5, 2},
                                    .lod = {{0, 2}, {0, 2, 5}}}));
}

TEST(OpSpec, HasTheOpTestersDefaults) {
  EXPECT_EQ(OneBlock("{ input { name X } }").DebugString(),
            "{ op_type: \"\"; input { name: \"X\"; dtype: fp32; initializer: "
            "random; } attrs { } device_id: -1; repeat: 1; profile: 0; "
            "print_debug_string: 0; }");
}

TEST(OpSpec, KnowsTheAliasesOfEachDType) {
  for (const auto& [name, dtype] : std::vector<std::pair<std::string, DType>>{
           {"int", DType::kInt32},
           {"int32", DType::kInt32},
           {"long", DType::kInt64},
           {"int64", DType::kInt64},
           {"float", DType::kFloat32},
           {"fp32", DType::kFloat32},
           {"float32", DType::kFloat32},
           {"double", DType::kFloat64},
           {"fp64", DType::kFloat64},
           {"float64", DType::kFloat64}}) {
    EXPECT_EQ(OneInput("dtype: " + name).tensor.dtype, dtype) << name;
  }
}

TEST(OpSpec, HandTypedFormsMeanTheSame) {
  const std::string expected = OneBlock(kFullSpec).DebugString();
  for (const std::string& text : std::vector<std::string>{
           expected,
           "\xEF\xBB\xBF{\r\nop_type sequence_pool\r\ninput\r\n{\r\nname X\r\n"
           "dtype double\r\ninitializer natural\r\ndims 5x2\r\n"
           "lod {{0,2} {0,2,5}}\r\n}\r\nattrs { pooltype SUM }\r\n"
           "repeat 10\r\ndevice_id 1\r\nprofile 1\r\n}\r\n",
           "{op_type:sequence_pool;repeat:10;device_id:1;profile:true;"
           "attrs:{pooltype:SUM};input:{name:X;dtype:fp64;"
           "lod:{{0,2},{0,2,5}};initializer:natural;dims:5x2}};",
           "# Pooling\r{ op_type : 'sequence_pool', // Ours\r"
           "input {name:\xC2\xA0\"X\", dtype: float64, initializer: natural, "
           "dims: 5 X 2, lod: { { 0 , 2 } ,\n { 0 2 5 } } ; },\n"
           "attrs {pooltype: MAX pooltype: SUM}, repeat: +10, device_id: 1, "
           "profile: -1, print_debug_string: false}"}) {
    EXPECT_EQ(OneBlock(text).DebugString(), expected) << text;
  }
}

TEST(OpSpec, KeepsValuesAsText) {
  const OpSpec block = OneBlock(
      "{ attrs { a: 1,1; b: [1, 2] c: {3,4} d: x:y e: \"é f;\" g: #fff "
      "h: it's\"} input { name X initializer file filename: C:/a.txt } }");
  const Metadata expected = {{"a", "1,1"},   {"b", "[1, 2]"}, {"c", "{3,4}"},
                             {"d", "x:y"},   {"e", "é f;"},   {"g", "#fff"},
                             {"h", "it's\""}};
  EXPECT_EQ(block.attrs, expected);
  EXPECT_EQ(block.inputs.at(0).filename, "C:/a.txt");
  EXPECT_EQ(OneBlock(block.DebugString()).attrs, expected);
}

TEST(OpSpec, ReadsAnyNumberOfBlocks) {
  EXPECT_TRUE(Must(ParseSpecs(" \n")).empty());
  const auto blocks = Must(ParseSpecs("{op_type a}{}\n{op_type c}"));
  ASSERT_EQ(blocks.size(), 3);
  EXPECT_EQ(blocks[2].op_type, "c");
  EXPECT_EQ(blocks[2].place.line, 2);
}

TEST(OpSpec, UsesTheFirstInputOfANameAndSaysSo) {
  const OpSpec block =
      OneBlock("{input {name X dims 1}\ninput {name X dims 2}}");
  ASSERT_EQ(block.inputs.size(), 1);
  EXPECT_EQ(block.inputs[0].tensor.shape, Shape{1});
  EXPECT_THAT(block.notices, ElementsAre(HasSubstr("line 2, column 1")));
}

TEST(OpSpec, ErrorsGiveTheirPlace) {
  for (const auto& [text, message] :
       std::vector<std::pair<std::string, std::string>>{
           {"op_type: a", "line 1, column 1: expected '{'"},
           {"\xEF\xBB\xBF}", "line 1, column 1: expected '{'"},
           {"\xFF\xFE{", "save the file as UTF-8"},
           {"{\r\n  repaet: 3 }", "line 2, column 3: unknown key 'repaet'"},
           {"{\r\rop_type: é x }", "line 3, column 12: unknown key 'x'"},
           {"{input{shape: 3}}", "column 8: unknown key 'shape'"},
           {"{input{name: X",
            "column 15: expected a key, or '}' to close an "
            "input from line 1, column 7"},
           {"{input{name:\ndims: 3}}", "line 2, column 1: expected a value"},
           {"{input{dims: 3}}", "column 2: this input has no name"},
           {"{input{dtype: fp16}}", "column 15: unknown dtype 'fp16'"},
           {"{input{initializer: ones}}", "column 21: unknown initializer"},
           {"{input{name X initializer file}}", "needs a filename"},
           {"{input{dims: 4x}}", "column 16: expected a dimension"},
           {"{input{dims: -1x4}}", "column 14: expected a dimension"},
           {"{input{dims: 4,4}}", "column 16: unknown key '4'"},
           {"{input{dims: 99999999999999999999}}", "column 14: '9"},
           {"{input{name X dims 4294967296x4294967296}}", "column 2: blob"},
           {"{input{name X dims 2000000x2000000}}", "above the limit"},
           {"{input{name X dims 4 lod {{0,3}}}}", "column 22: blob 'X': LoD"},
           {"{input{lod: {0,3}}}", "column 14: expected a level"},
           {"{input{lod: {{0,a}}}}", "column 17: expected an offset"},
           {"{repeat: 0}", "column 10: repeat takes a 32-bit integer from 1"},
           {"{device_id: 3000000000}", "column 13: device_id takes"},
           {"{profile: yes}", "column 11: profile takes"},
           {"{op_type: \"a\n\"}", "column 11: this quote is not closed"},
           {"{attrs{a: [1, 2}\n}", "line 2, column 2: expected a key"},
           {"{attrs{a: [1, 2\n}}", "column 11: this value has a bracket"},
           {"{attrs{\xE9: 1}}", "column 8: '\\xe9' is not printable"},
           {"{op_type: a\x1b}", "column 11: 'a\\x1b' is not printable"},
           {std::string(100'000, '{'), "column 2: expected a key"}}) {
    EXPECT_THAT(ParseSpecs(text), Fails(Reason::kInvalidRequest, message))
        << text.substr(0, 100);
  }
}

TEST(OpSpec, RefusesEveryUnfinishedFile) {
  for (size_t size = 1; size < kFullSpec.size(); ++size) {
    EXPECT_THAT(ParseSpecs(kFullSpec.substr(0, size)),
                Fails(Reason::kInvalidRequest, ", column "));
  }
}

template <typename T>
std::vector<T> Elements(absl::StatusOr<Blob> blob) {
  const Tensor tensor = Must(Tensor::FromBlob(Must(std::move(blob))));
  const std::span<const T> values = Must(tensor.View<T>());
  return {values.begin(), values.end()};
}

TEST(TensorGenerator, StartsWithTheOpTestersRandomValues) {
  TensorGenerator generator(kDefaultSeed);
  EXPECT_THAT(Elements<double>(generator.Next(OneInput("dtype fp64 dims 4"))),
              ElementsAre(0.6711556372566626, 0.41204639693684164,
                          0.5263824647815241, 0.14860484256520312));
}

TEST(TensorGenerator, GivesEachSeedAndInputItsOwnValues) {
  const InputSpec input = OneInput("dtype int dims 64");
  TensorGenerator generator(1);
  const auto first = Elements<int32_t>(generator.Next(input));
  const auto second = Elements<int32_t>(generator.Next(input));
  const auto other = Elements<int32_t>(TensorGenerator(2).Next(input));
  EXPECT_EQ(first, Elements<int32_t>(TensorGenerator(1).Next(input)));
  EXPECT_NE(first, second);
  EXPECT_NE(first, other);
  EXPECT_NE(second, other);
  EXPECT_GE(std::ranges::min(first), 0);
}

TEST(TensorGenerator, CountsAndZeroes) {
  TensorGenerator generator(0);
  EXPECT_THAT(Elements<int64_t>(generator.Next(
                  OneInput("dtype long dims 2x2 initializer natural"))),
              ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(Elements<float>(generator.Next(OneInput("initializer zeros"))),
              ElementsAre(0));
  EXPECT_TRUE(Elements<float>(generator.Next(OneInput("dims 0x3"))).empty());
}

TEST(TensorGenerator, CanBeCancelled) {
  EXPECT_THAT(TensorGenerator(0, "", [] { return true; }).Next(OneInput("")),
              Fails(Reason::kCancelled, "cancelled"));
}

absl::StatusOr<Blob> FromNumbers(const std::string& dtype,
                                 std::string_view numbers) {
  const std::string name = fmt::format("numbers-{}.txt", getpid());
  const std::string path = testing::TempDir() + name;
  std::ofstream(path) << numbers;
  absl::StatusOr<Blob> blob =
      TensorGenerator(0, testing::TempDir())
          .Next(OneInput("dims 3 initializer file filename " + name +
                         " dtype " + dtype));
  std::filesystem::remove(path);
  return blob;
}

TEST(TensorGenerator, ReadsNumbersFromAFile) {
  EXPECT_THAT(Elements<float>(FromNumbers(
                  "fp32", "\xEF\xBB\xBF# w\r\n+1.5,-2e3\r\n1e-60\r\n")),
              ElementsAre(1.5, -2000, 0));
  EXPECT_THAT(
      Elements<int64_t>(FromNumbers("long", "9007199254740993 -4 3.0e+00")),
      ElementsAre(9007199254740993, -4, 3));
}

TEST(TensorGenerator, RefusesAFileThatDoesNotFit) {
  const auto fails = [](const char* text) {
    return Fails(Reason::kInvalidRequest, text);
  };
  EXPECT_THAT(FromNumbers("int", "1 2"), fails("int32 value 3 of 3"));
  EXPECT_THAT(FromNumbers("int", "1 2 3 4"), fails("no more than 3 values"));
  EXPECT_THAT(FromNumbers("int", "1\n 2.5 3"), fails("line 2, column 2"));
  EXPECT_THAT(FromNumbers("int", "1 2 2147483648"), fails("'2147483648'"));
  EXPECT_THAT(FromNumbers("int", "1 2 nan"), fails("'nan'"));
  EXPECT_THAT(FromNumbers("fp32", "1 2 1e39"), fails("'1e39'"));
  EXPECT_THAT(FromNumbers("fp64", "1 2 x"), fails("'x'"));
}

}  // namespace
}  // namespace tensorkeep
