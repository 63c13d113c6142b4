#include "tests/serializers/harness.h"

namespace tensorkeep {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string NpyDict(std::string_view descr, std::string_view shape,
                    std::string_view fortran = "False") {
  return fmt::format("{{'descr': {}, 'fortran_order': {}, 'shape': {}, }}\n",
                     descr, fortran, shape);
}

absl::StatusOr<Collected> DecodeNpy(std::string_view dict,
                                    std::string_view data = "",
                                    char version = 1) {
  return DecodeFile({.path = "dir/a.b.npy"}, NpyFile(dict, data, version));
}

TEST(NpyTest, EveryVersionIsReadInPlace) {
  for (const char version : {'\1', '\2', '\3'}) {
    const Collected got =
        Must(DecodeNpy(NpyDict("'<i2'", "(1, 2)"), "abcd", version));
    EXPECT_EQ(got.result.format, "npy");
    EXPECT_THAT(got.specs,
                ElementsAre(TensorSpec("a.b", DType::kInt16, {1, 2})));
    EXPECT_THAT(got.contents, ElementsAre("abcd"));
    EXPECT_NE(got.offsets.at(0), std::nullopt);
  }
}

TEST(NpyTest, TheHeaderIsAPythonLiteral) {
  for (const char* dict : {
           R"({"shape":(2L,1L),"fortran_order":False,"descr":"|u1"})",
           " { u'fortran_order' : False ,\n 'descr':'u1', 'shape': ((2), 1,) } "
           "\n",
       }) {
    EXPECT_THAT(Must(DecodeNpy(dict, "ab")).specs,
                ElementsAre(TensorSpec("a.b", DType::kUint8, {2, 1})));
  }
}

TEST(NpyTest, RankZeroAndEmptyAreOrdinary) {
  EXPECT_THAT(Must(DecodeNpy(NpyDict("'>f4'", "()", "True"), "abcd")).contents,
              ElementsAre("dcba"));
  EXPECT_THAT(Must(DecodeNpy(NpyDict("'>f8'", "(2, 0, 3)", "True"))).specs,
              ElementsAre(TensorSpec("a.b", DType::kFloat64, {2, 0, 3})));
}

TEST(NpyTest, ConvertsOrderAndByteOrder) {
  const auto convert = [](const std::string& dict, std::string_view data) {
    const Collected got = Must(DecodeNpy(dict, data));
    EXPECT_EQ(got.offsets.at(0), std::nullopt);
    return got.contents.at(0);
  };
  EXPECT_EQ(convert(NpyDict("'|u1'", "(2, 3)", "True"), "adbecf"), "abcdef");
  EXPECT_EQ(convert(NpyDict("'>u2'", "(2, 2)", "True"), "AaCcBbDd"),
            "aAbBcCdD");
  EXPECT_EQ(convert(NpyDict("'>c8'", "(1,)"), "1234abcd"), "4321dcba");
  EXPECT_EQ(convert(NpyDict("'>c16'", "(1,)"), "12345678abcdefgh"),
            "87654321hgfedcba");
}

TEST(NpyTest, TextLosesItsPaddingAndBecomesUtf8) {
  const auto strings = [](std::string_view descr, std::string_view shape,
                          std::string_view hex) {
    const Collected got = Must(DecodeNpy(NpyDict(descr, shape), *FromHex(hex)));
    EXPECT_EQ(got.specs.at(0).dtype, DType::kString);
    return ToHex(got.contents.at(0));
  };
  EXPECT_EQ(strings("'|S3'", "(3,)", "6100ff000000620000"), "0300016100ff62");
  EXPECT_EQ(strings("'<U2'", "(2,)", "e9000000ac20000000f6010000000000"),
            "0504c3a9e282acf09f9880");
  EXPECT_EQ(strings("'>U1'", "()", "00000061"), "0161");
  EXPECT_EQ(strings("'<U5'", "(0, 2)", ""), "");
}

TEST(NpyTest, AnOrderThatChangesNothingStaysInPlace) {
  const Collected got =
      Must(DecodeNpy(NpyDict("'>i1'", "(1, 3)", "True"), "abc"));
  EXPECT_NE(got.offsets.at(0), std::nullopt);
}

TEST(NpyTest, ReservesOneWindowBeforeTransposing) {
  // Only the start of this large file is ever read.
  class Padded final : public Source {
   public:
    explicit Padded(const std::string& head)
        : start_(head + std::string(kProbeBytes, '\0')),
          size_(head.size() + kGiB) {}
    uint64_t size() const override { return size_; }
    absl::StatusOr<Bytes> ReadAt(uint64_t offset) override {
      return start_.Sub(offset, kGiB);
    }

   private:
    Bytes start_;
    uint64_t size_;
  };
  Padded source(NpyFile(NpyDict("'|u1'", "(32768, 32768)", "True")));
  Collected sink;
  sink.budget = 0;
  EXPECT_THAT(Registry::Default().Decode(
                  {.path = "a.npy", .size = source.size()}, source, sink),
              Fails(Reason::kOverloaded, "over budget"));
  EXPECT_EQ(sink.reserved, 64 * kMiB);
}

TEST(NpyTest, WhatIsNoTensorIsKeptUnlessTheFormatWasNamed) {
  const std::string one = NpyFile(NpyDict("'|u1'", "(1,)"), "a");
  const std::vector<std::pair<std::string, std::string>> cases = {
      {NpyFile(NpyDict("'|O'", "(1,)"), "pickle"), "never loaded"},
      {NpyFile(NpyDict(R"([('it\'s', '<i4', (2,)), ('b', [('c', '|O')])])",
                       "(1,)")),
       "structured"},
      {NpyFile(NpyDict("'<M8[ns]'", "(0,)")), "dtype '<M8[ns]'"},
      {NpyFile(NpyDict("'<U0'", "(9,)")), "dtype '<U0'"},
      {NpyFile(NpyDict("'|S1'", "(2, 2)", "True"), "abcd"),
       "text in Fortran order"},
      {NpyFile(NpyDict("'<f16'", "(0,)")), "dtype '<f16'"},
      {NpyFile(std::string(kMiB, ' '), "", 2), "above the limit of 64.0 KiB"},
      {NpyFile("{}", "", 4), "version 4.0"},
      {one + one, "more than one array"},
  };
  for (const auto& [file, message] : cases) {
    const Collected got = Must(DecodeFile({.path = "a.npy"}, file));
    EXPECT_EQ(got.result.format, "");
    EXPECT_THAT(got.result.notice, HasSubstr(message));
    EXPECT_THAT(DecodeFile({.path = "a.npy", .format = "npy"}, file),
                Fails(Reason::kUnsupportedContent, message));
  }
}

TEST(NpyTest, NamesEachDefect) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "expected a value"},
      {"{'descr' '|u1'}", "expected ':'"},
      {"{'descr", "a string that ends"},
      {"{} x", "expected the end"},
      {std::string(5000, '('), "nested more than 32"},
      {"[1, 2, 3, 4, 5, 6]", "not a dict of just"},
      {"{'descr': '|u1', 'shape': (4,), 'shape': (4,)}", "not a dict of just"},
      {NpyDict("print(1)", "(4,)"), "expected a value at 'print"},
      {NpyDict("None", "(4,)"), "descr is not a dtype"},
      {NpyDict("'|u1'", "(4,)", "0"), "neither True nor False"},
      {NpyDict("'|u1'", "(2 2)"), "expected ',' or ')'"},
      {NpyDict("'|u1'", "(4)"), "shape is not a tuple"},
      {NpyDict("'|u1'", "(-4,)"), "shape is not a tuple"},
      {NpyDict("'|u1'", "('4',)"), "shape is not a tuple"},
      {NpyDict("'|u1'", "(4294967296, 4294967296)"), "overflows"},
      {NpyDict("'|u1'", "(3,)"), "takes 3 bytes, but 4 follow"},
      {NpyDict("'|u1'", "(5,)"), "takes 5 bytes, but only 4"},
  };
  for (const auto& [dict, message] : cases) {
    EXPECT_THAT(DecodeNpy(dict, "1234"), Fails(Reason::kDamagedFile, message))
        << dict;
  }
  EXPECT_THAT(DecodeFile({.path = "a.npy"}, "plain text, in fact"),
              Fails(Reason::kDamagedFile, "file 'a.npy': not an npy file"));
}

TEST(NpyTest, EveryTruncationSaysSo) {
  const std::string file = NpyFile(NpyDict("'|u1'", "(4,)"), "1234", 2);
  for (size_t size = 0; size < file.size(); ++size) {
    EXPECT_THAT(DecodeFile({.path = "a.npy"}, file.substr(0, size)),
                Fails(Reason::kDamagedFile, "truncated"))
        << size;
  }
}

TEST(NpyTest, WritesWhatNumPyDoes) {
  const auto expect = [](DType dtype, const Shape& shape, std::string dict,
                         size_t header_bytes) {
    const std::vector<BlobSpec> blobs = {TensorSpec("t", dtype, shape)};
    const auto files = Must(EncodeSpecs("npy", blobs, {}));
    dict.back() = ' ';
    dict.resize(header_bytes - 11, ' ');
    EXPECT_THAT(PathsOf(files), ElementsAre("t.npy"));
    const std::string data = Pattern(blobs[0].bytes);
    EXPECT_EQ(Assemble(files.at(0), {data}), NpyFile(dict + "\n", data));
  };
  expect(DType::kFloat32, {}, NpyDict("'<f4'", "()"), 128);
  expect(DType::kBool, {4}, NpyDict("'|b1'", "(4,)"), 128);
  expect(DType::kComplex128, {2, 0}, NpyDict("'<c16'", "(2, 0)"), 128);
  // The room for the first dimension to grow tips this one into a third block.
  expect(DType::kInt32, Shape(15, 1),
         NpyDict("'<i4'", "(1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1)"),
         192);
}

}  // namespace
}  // namespace tensorkeep
