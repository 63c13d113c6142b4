#include <string>
#include <vector>

#include "tests/serializers/harness.h"

namespace tensorkeep {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string Hex(std::string text) {
  std::erase(text, ' ');
  return FromHex(text).value_or("not hex");
}

absl::StatusOr<Collected> DecodeFcpTensor(const std::string& hex) {
  return DecodeFile({.path = "t.pb", .format = "fcp.tensor"}, Hex(hex));
}

// a = int32 [1, -2], and s = ["hi", "", "!"].
std::string TwoTensors() {
  return Hex(
      "46437631 0161 11 0803 12030a0102 2208 01000000 feffffff"
      "0173 0f 0807 12030a0103 2206 020001 6869 21 00000000");
}

TEST(FcpTest, ACheckpointDecodesInPlaceAndEncodesToTheSameBytes) {
  const Collected got = Must(DecodeFile({.path = "ckpt"}, TwoTensors()));
  EXPECT_EQ(got.result.format, "fcp.checkpoint");
  EXPECT_EQ(got.result.notice, "");
  EXPECT_EQ(got.SpecOf("a").TypeText(), "int32 [2]");
  EXPECT_EQ(got.BytesOf("a"), Hex("01000000 feffffff"));
  EXPECT_THAT(DecodeStrings(got.BytesOf("s"), 3), ElementsAre("hi", "", "!"));
  EXPECT_THAT(got.offsets, ElementsAre(16, 36));
  EXPECT_EQ(
      Must(EncodeFolder("fcp.checkpoint", HeldBlobs(got.specs, got.contents),
                        {.source_paths = {"ckpt"}})),
      (Folder{{"ckpt", TwoTensors()}}));
}

TEST(FcpTest, ACutCheckpointIsRefusedOrHasANotice) {
  const std::string whole = TwoTensors();
  for (size_t size = 8; size <= whole.size() - 4; ++size) {
    const auto got = DecodeFile({.path = "ckpt"}, whole.substr(0, size));
    if (size == 24 || size == whole.size() - 4) {
      EXPECT_THAT(Must(got).result.notice, HasSubstr("no end marker"));
    } else {
      EXPECT_THAT(got, Fails(Reason::kDamagedFile, "truncated")) << size;
    }
  }
}

TEST(FcpTest, TheFirstOfARepeatedNameCounts) {
  const Collected got = Must(
      DecodeFile({.path = "c"}, Hex("46437631 0161 0a 0803 1200 2204 01000000 "
                                    "0161 0a 0803 1200 2204 02000000 00 ff")));
  EXPECT_THAT(got.contents, ElementsAre(Hex("01000000")));
  EXPECT_THAT(got.result.notice, HasSubstr("'a' is there twice"));
}

TEST(FcpTest, ABareTensorIsRecognisedAndNamedAfterItsFile) {
  const Collected got =
      Must(DecodeFile({.path = "d/one.pb"}, Hex("0801 1200 22040000803f")));
  EXPECT_EQ(got.result.format, "fcp.tensor");
  EXPECT_EQ(got.SpecOf("one").TypeText(), "float32 []");
  EXPECT_EQ(
      Must(DecodeFcpTensor("0801 1200 22040000803f 520178")).specs[0].name,
      "x");
}

TEST(FcpTest, AnotherMessageThatHappensToFitIsKeptInSilence) {
  const Collected got =
      Must(DecodeFile({.path = "x.pb"}, Hex("0801 1206 0a04 0a026869")));
  EXPECT_EQ(got.result.format, "");
  EXPECT_EQ(got.result.notice, "");
}

TEST(FcpTest, ReadsTypedFieldsPackedOrNot) {
  const auto bytes = [](const std::string& hex) {
    return Must(DecodeFcpTensor(hex)).contents.at(0);
  };
  EXPECT_EQ(bytes("0801 12030a0102 2a08 0000803f 00000040"),
            Hex("0000803f 00000040"));
  EXPECT_EQ(bytes("0801 12030a0102 2d0000803f 2d00000040"),
            Hex("0000803f 00000040"));
  EXPECT_EQ(bytes("0802 1200 3208 000000000000f03f"), Hex("000000000000f03f"));
  EXPECT_EQ(bytes("0803 12030a0103 3a0b 01 feffffffffffffffff01 3807"),
            Hex("01000000 feffffff 07000000"));
  EXPECT_EQ(bytes("0809 12030a0102 4001 520178 4002"),
            Hex("0100000000000000 0200000000000000"));
  EXPECT_EQ(bytes("0807 12030a0103 4a026869 4a00 4a0121"),
            Hex("020001 6869 21"));
  EXPECT_EQ(bytes("0803 1200 2204 01000000 2204 02000000"), Hex("02000000"));
  EXPECT_EQ(bytes("0807 12030a0100"), "");
}

TEST(FcpTest, PaddedLengthsAndSurplusBytesDoNotReachTheTensor) {
  EXPECT_EQ(Must(DecodeFcpTensor("0807 12030a0102 2207 8200 01 6869 21 ff"))
                .contents.at(0),
            Hex("0201 6869 21"));
  EXPECT_EQ(Must(DecodeFcpTensor("0807 1200 2203 01 61 ff")).contents.at(0),
            Hex("0161"));
}

TEST(FcpTest, RefusesContentThatDoesNotFit) {
  for (const auto& [hex, cause] :
       std::vector<std::pair<std::string, std::string>>{
           {"0801 12030a0102 2204 0000803f",
            "takes 8 bytes, but its content gives 4"},
           {"0801 12030a0102 2a04 0000803f",
            "takes 8 bytes, but its float_val gives 4"},
           {"0801 1200", "takes 4 bytes"},
           {"0801 1200 2a03 000080", "part of a number"},
           {"0801 1200 3a0101", "is float32, but has values in int_val"},
           {"0803 1200 2204 01000000 3a0101", "in another field too"},
           {"0804 1200 220100", "4 is not a dtype"},
           {"0801 120c0a0a ffffffffffffffffff01", "dimension of -1"},
           {"0807 12030a0102 2202 01 61", "truncated"},
           {"0807 12030a0102 220b ffffffffffffffffff01 01", "truncated"},
           {"0807 12030a0102 4a00", "takes 2 strings"},
           {"0801 1200 22ffffffff07", "truncated"},
           {"0801 1203 0a05 0102030405", "runs past"},
           {"0801 0b", "no protobuf field"}}) {
    EXPECT_THAT(DecodeFcpTensor(hex), Fails(Reason::kDamagedFile, cause))
        << hex;
  }
}

TEST(FcpTest, ExportRefusesWhatTheFormatCannotHold) {
  EXPECT_THAT(EncodeSpecs("fcp.checkpoint",
                          {{TensorSpec("h", DType::kFloat16, {1})}}, {}),
              Fails(Reason::kCannotExport, "--drop dtype"));
  EXPECT_THAT(
      EncodeSpecs("fcp.checkpoint", {{TensorSpec("", DType::kInt32, {1})}}, {}),
      Fails(Reason::kCannotExport, "empty name"));
  for (const char* format : {"fcp.checkpoint", "fcp.tensor"}) {
    EXPECT_THAT(
        EncodeSpecs(format, {{TensorSpec("w", DType::kInt32, {kGiB / 2})}}, {}),
        Fails(Reason::kCannotExport, "2 GiB"));
  }
}

}  // namespace

}  // namespace tensorkeep
