#include "tests/serializers/harness.h"
#include "tests/serializers/zip/zip_file.h"

namespace tensorkeep {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Key;
using zip::ZipFile;

std::string Array(std::string_view descr, std::string_view shape,
                  std::string_view data, std::string_view fortran = "False") {
  return NpyFile(
      fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': {}}}\n",
                  descr, fortran, shape),
      data);
}

TEST(NpzTest, ReadsEachOrderInEachForm) {
  for (const zip::TestForm& form : zip::AllTestForms()) {
    const std::string file =
        ZipFile({{"enc/w.npy", Array("<i2", "(2,)", "abcd")},
                 {"f.npy", Array("|u1", "(2, 3)", "adbecf", "True")},
                 {"big.npy", Array(">u2", "(2, 2)", "AaCcBbDd", "True")},
                 {"bare", Array("<f4", "(0,)", "")}},
                form);
    const Collected got = Must(DecodeFile({.path = "arrays"}, file));
    EXPECT_EQ(got.result.format, "npz");
    EXPECT_THAT(got.specs,
                ElementsAre(TensorSpec("enc/w", DType::kInt16, {2}),
                            TensorSpec("f", DType::kUint8, {2, 3}),
                            TensorSpec("big", DType::kUint16, {2, 2}),
                            TensorSpec("bare", DType::kFloat32, {0})));
    EXPECT_THAT(got.contents, ElementsAre("abcd", "abcdef", "aAbBcCdD", ""));
    EXPECT_EQ(got.offsets.at(0).has_value(), !form.deflated);
  }
  EXPECT_EQ(Must(DecodeFile({.path = "none.npz"}, ZipFile({}))).result.format,
            "npz");
}

TEST(NpzTest, TextBesideNumbers) {
  for (const zip::TestForm& form : zip::AllTestForms()) {
    const std::string file =
        ZipFile({{"x.npy", Array("|u1", "()", "a")},
                 {"label.npy", Array("<U2", "(1,)", zip::Packed(0x68, 0x69))}},
                form);
    EXPECT_THAT(Must(DecodeFile({.path = "a.npz"}, file)).contents,
                ElementsAre("a", "\2hi"));
  }
}

TEST(NpzTest, AMemberThatIsNoTensorIsSkippedAlone) {
  const zip::TestMember good = {"a.npy", Array("|u1", "(1,)", "a")};
  const std::vector<std::pair<zip::TestMember, std::string>> cases = {
      {{"b.npy", Array("|O", "(1,)", "pickle")}, "'b.npy' (an object array"},
      {{"b.npy", Array("<U1", "()", zip::Packed(0xd800))}, "U+D800"},
      {{"b.npy", Array("|V2", "()", "ab")}, "'|V2'"},
      {{"notes.txt", "text"}, "'notes.txt' (it is not an array"},
      {{"\xff.npy", good.content}, "UTF-8"},
  };
  for (const auto& [member, message] : cases) {
    const Collected got =
        Must(DecodeFile({.path = "a.npz"}, ZipFile({good, member})));
    EXPECT_EQ(got.contents, std::vector<std::string>{"a"});
    EXPECT_THAT(got.result.notice, HasSubstr(message));
  }
  EXPECT_THAT(
      Must(DecodeFile({.path = "a.npz"}, ZipFile({good, {"a", good.content}})))
          .result.notice,
      HasSubstr("two arrays named 'a'"));
}

TEST(NpzTest, DamageNamesTheMember) {
  const std::string array = Array("|u1", "(200000,)", Pattern(200'000));
  for (const zip::TestForm& form : zip::AllTestForms()) {
    const auto decode = [&](const zip::TestMember& member) {
      return DecodeFile({.path = "a.npz"}, ZipFile({member}, form));
    };
    EXPECT_THAT(decode({.name = "w.npy", .content = array, .crc = 7}),
                Fails(Reason::kDamagedFile, "member 'w.npy': its CRC-32"));
    EXPECT_THAT(decode({"w.npy", Array("|u1", "(9,)", "abc")}),
                Fails(Reason::kDamagedFile, "member 'w.npy': truncated"));
    EXPECT_THAT(decode({"w.npy", "some other text"}),
                Fails(Reason::kDamagedFile, "not an npy file"));
  }
}

TEST(NpzTest, OtherZipArchivesAreKeptInSilence) {
  const Collected got = Must(
      DecodeFile({.path = "model.keras"}, ZipFile({{"config.json", "{}"}})));
  EXPECT_EQ(got.result.format, "");
  EXPECT_EQ(got.result.notice, "");
}

TEST(NpzTest, TransposingMayNotInflateWithoutEnd) {
  const std::string head = Array("|u1", "(32768, 32768)", "", "True");
  const zip::TestMember member = {.name = "w.npy",
                                  .content = head + std::string(2 * kMiB, '\0'),
                                  .size = head.size() + kGiB};
  EXPECT_THAT(
      Must(DecodeFile({.path = "a.npz"}, ZipFile({member}, {.deflated = true})))
          .result.notice,
      HasSubstr("like reading 16.0 GiB"));
}

TEST(NpzTest, AnExportKeepsItsNameAndMayBeCompressed) {
  HeldBlobs blobs;
  blobs.Add(TensorSpec("zeros", DType::kFloat32, {kMiB}),
            std::string(4 * kMiB, '\0'));
  EXPECT_THAT(Must(EncodeFolder("npz", blobs)), ElementsAre(Key("model.npz")));

  const Folder folder =
      Must(EncodeFolder("npz", blobs,
                        {.format_options = {{"compress", "true"}},
                         .source_paths = {"mine.npz"}}));
  EXPECT_LT(folder.at("mine.npz").size(), 40 * kKiB);
  const HeldBlobs back = Must(DecodeFolder(folder)).at(0).blobs;
  EXPECT_EQ(back.held, blobs.held);
  EXPECT_TRUE(back.contents == blobs.contents);

  EXPECT_THAT(
      EncodeFolder("npz", blobs, {.format_options = {{"compress", "9"}}}),
      Fails(Reason::kInvalidRequest, "true or false, not '9'"));
}

}  // namespace
}  // namespace tensorkeep
