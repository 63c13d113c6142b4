#include <string>
#include <vector>

#include "tests/serializers/gguf/files.h"

namespace tensorkeep::gguf {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Key;
using testing::SizeIs;

absl::StatusOr<Collected> Decode(const GgufFile& file) {
  return DecodeFile({.path = "m.gguf"}, file.Build());
}

void ExpectDamaged(const GgufFile& file, const std::string& why) {
  EXPECT_THAT(Decode(file), Fails(Reason::kDamagedFile, why));
}

void ExpectKept(const GgufFile& file, const std::string& why) {
  const Collected kept = Must(Decode(file));
  EXPECT_EQ(kept.result.format, "");
  EXPECT_THAT(kept.result.notice, HasSubstr(why));
}

std::vector<std::string> NamesOf(const std::vector<BlobSpec>& specs) {
  std::vector<std::string> names;
  names.reserve(specs.size());
  for (const BlobSpec& spec : specs) names.push_back(spec.name);
  return names;
}

// As the server does for a set that it has decoded.
absl::StatusOr<Folder> Reencode(const Folder& folder,
                                uint64_t shard_bytes = 0) {
  const DecodedSet set = Must(DecodeFolder(folder)).at(0);
  EncodeOptions options{.metadata = set.metadata, .shard_bytes = shard_bytes};
  for (const auto& [path, bytes] : folder) options.source_paths.push_back(path);
  return EncodeFolder("gguf", set.blobs, options);
}

HeldBlobs OneTensor(const std::string& name, DType dtype, const Shape& shape) {
  HeldBlobs blobs;
  const BlobSpec spec = TensorSpec(name, dtype, shape);
  blobs.Add(spec, Pattern(spec.bytes));
  return blobs;
}

void AddMetadata(HeldBlobs& blobs, const std::string& name,
                 const std::string& bytes) {
  blobs.Add(BlobSpec::ForBytes(name, "gguf.metadata", 0), bytes);
}

TEST(GgufDecode, TensorsLieInPlaceWithTheirDimensionsReversed) {
  GgufFile file;
  file.Align(64).Tensor("w", kF32, {3, 2}, Pattern(24));
  file.Tensor("q", kQ8, {64, 3}, Pattern(204, 1)).Tensor("none", kF32, {0}, "");
  file.Tensor("scalar", 26, {}, Pattern(4, 2));
  const Collected got =
      Must(DecodeFile({.path = "no-extension"}, file.Build()));
  EXPECT_EQ(got.result.format, "gguf");
  EXPECT_EQ(got.result.notice, "");
  EXPECT_THAT(got.specs,
              ElementsAre(BlobSpec::ForBytes("gguf.metadata", "gguf.metadata",
                                             file.Preamble().size()),
                          TensorSpec("w", DType::kFloat32, {2, 3}),
                          TensorSpec("q", DType::kQ8_0, {3, 64}),
                          TensorSpec("none", DType::kFloat32, {0}),
                          TensorSpec("scalar", DType::kInt32, {})));
  EXPECT_THAT(got.contents, ElementsAre(file.Preamble(), Pattern(24),
                                        Pattern(204, 1), "", Pattern(4, 2)));
  for (const auto& offset : got.offsets) EXPECT_TRUE(offset.has_value());
}

TEST(GgufDecode, ShortValuesAreShownInEitherByteOrderAndVersion) {
  const Metadata shown = {{"u8", "200"},
                          {"i8", "-100"},
                          {"u16", "513"},
                          {"i16", "-2"},
                          {"u32", "70000"},
                          {"i32", "-70000"},
                          {"f32", "1e-05"},
                          {"bool", "true"},
                          {"text", "é\n"},
                          {"u64", "18446744073709551615"},
                          {"i64", "-9223372036854775808"},
                          {"f64", "0.1"},
                          {"words", R"(["a\"", ""])"},
                          {"nested", "[[7], []]"}};
  EXPECT_EQ(Must(Decode(WithEveryValue())).metadata, shown);
  EXPECT_EQ(Must(Decode(WithEveryValue(true))).metadata, shown);
  EXPECT_EQ(Must(Decode(WithEveryValue(false, 2))).metadata, shown);
}

TEST(GgufDecode, ShownMetadataStaysWithinItsLimit) {
  GgufFile file;
  for (int i = 0; i < 20; ++i)
    file.TextKey(fmt::format("k{}", i), std::string(60'000, 'x'));
  file.TextKey("huge", std::string(70'000, 'x')).TextKey("last", "1");
  const Metadata shown = Must(Decode(file.TextKey("last", "2"))).metadata;
  EXPECT_THAT(ValidateMetadata(shown), IsOk());
  EXPECT_THAT(shown, SizeIs(18));
  EXPECT_EQ(shown.at("last"), "1");
}

TEST(GgufDecode, BigEndianElementsAreSwapped) {
  GgufFile file(true);
  file.Tensor("f", kF32, {2}, "abcdefgh").Tensor("bf", 30, {2}, "abcd");
  file.Tensor("i8", 24, {2}, "ab").Tensor("mx", 39, {32}, Pattern(17));
  EXPECT_THAT(
      Must(Decode(file)).contents,
      ElementsAre(file.Preamble(), "dcbahgfe", "badc", "ab", Pattern(17)));
  ExpectKept(file.Tensor("q", kQ8, {32}, Pattern(34)), "scales in q8_0 blocks");
}

TEST(GgufDecode, ToleratesWhatWritersLeave) {
  GgufFile backwards;
  backwards.Tensor("b", 24, {1}, "A", 32).Tensor("a", 24, {1}, "B", 0);
  const std::string bytes = backwards.Build();
  const Collected unpadded =
      Must(DecodeFile({.path = "m"}, bytes.substr(0, bytes.size() - 31)));
  EXPECT_THAT(NamesOf(unpadded.specs), ElementsAre("a", "b"));
  EXPECT_THAT(unpadded.contents, ElementsAre("A", "B"));

  EXPECT_THAT(Must(DecodeFile({.path = "m"}, bytes + "sig")).result.notice,
              HasSubstr("the last 3 bytes belong to no tensor"));
  const std::string vocabulary = WithEveryValue().Preamble();
  EXPECT_THAT(Must(DecodeFile({.path = "m"}, vocabulary)).contents,
              ElementsAre(vocabulary));
}

TEST(GgufDecode, TextThatStartsWithTheMagicIsNotClaimed) {
  const Collected got = Must(DecodeFile({.path = "README"}, "GGUF files\n"));
  EXPECT_EQ(got.result.format + got.result.notice, "");
  EXPECT_THAT(DecodeFile({.path = "m.gguf"}, "<html></html>"),
              Fails(Reason::kDamagedFile, "not a GGUF file"));
}

TEST(GgufDecode, EveryTruncationIsRefused) {
  const std::string bytes = WithEveryValue().Floats("w", 256).Build();
  for (size_t size = 0; size < bytes.size(); ++size) {
    ASSERT_THAT(DecodeFile({.path = "m.gguf"}, bytes.substr(0, size)),
                Fails(Reason::kDamagedFile, "truncated"))
        << size;
  }
}

TEST(GgufDecode, TheFirstPieceOfACutFileIsKept) {
  const std::string bytes = GgufFile().Floats("w", 1024).Build();
  const std::string piece = bytes.substr(0, 2048);
  for (const char* path : {"m.Q8_0.gguf.part1of2", "m.gguf-split-a"}) {
    const Collected kept = Must(DecodeFile({.path = path}, piece));
    EXPECT_EQ(kept.result.format, "");
    EXPECT_THAT(kept.result.notice, HasSubstr("truncated"));
    EXPECT_EQ(Must(DecodeFile({.path = path}, bytes)).result.format, "gguf");
  }
  EXPECT_THAT(DecodeFile({.path = "m.gguf.d/m"}, piece),
              Fails(Reason::kDamagedFile, "truncated"));
}

TEST(GgufDecode, RefusesDamage) {
  const GgufFile f;
  ExpectDamaged(GgufFile(false, 0), "version 0");
  ExpectDamaged(GgufFile().Key("k", 13, ""), "key 'k': value type 13");
  ExpectDamaged(GgufFile().Key("k", kText, f.Number(UINT64_MAX)), "truncated");
  ExpectDamaged(GgufFile().Key("k", kList, f.List(kU32, 1ULL << 62, "")),
                "truncated");
  ExpectDamaged(GgufFile().TextKey(std::string(65'536, 'k'), ""), "may take");
  std::string deep = f.List(kU8, 0, "");
  for (int i = 0; i < 100; ++i) deep = f.List(kList, 1, deep);
  ExpectDamaged(GgufFile().Key("k", kList, deep), "nest deeper");
  ExpectDamaged(GgufFile().Align(0), "0 is not a valid alignment");
  ExpectDamaged(GgufFile().Align(12), "12 is not a valid alignment");
  ExpectDamaged(GgufFile().TextKey("general.alignment", "32"), "integer");
  ExpectDamaged(GgufFile().Part(2, 2, 0), "must be above split.no");
  ExpectDamaged(GgufFile().Floats("a", 1).Floats("a", 1), "appears twice");
  ExpectDamaged(GgufFile().Floats("a", 9).Tensor("b", kF32, {1}, "1234", 32),
                "'b' overlaps the one before it by 4 bytes");
  ExpectDamaged(GgufFile().Tensor("a", kF32, {1}, "1234", 4), "not a multiple");
  ExpectDamaged(GgufFile().Tensor("a", kF32, {8}, "", UINT64_MAX - 31),
                "truncated");
  ExpectDamaged(GgufFile().Tensor("a", kQ8, {16, 2}, Pattern(34)), "blocks of");
  ExpectDamaged(GgufFile().Tensor("a", kF32, {1ULL << 40, 1ULL << 40}, ""),
                "overflows");
  ExpectDamaged(GgufFile().Tensor("a", kF32, Shape(65, 1), ""), "rank 65");
  for (const size_t count_at : {8, 16}) {
    std::string bytes = GgufFile().Floats("a", 1).Build();
    bytes[count_at + 7] = '\x7f';
    EXPECT_THAT(DecodeFile({.path = "m"}, bytes),
                Fails(Reason::kDamagedFile, "items cannot fit"));
  }
}

TEST(GgufDecode, KeepsWhatBlobsCannotExpress) {
  ExpectKept(GgufFile(false, 1), "version 1");
  ExpectKept(GgufFile(true, 4), "version 4");
  ExpectKept(GgufFile().Align(1U << 31), "alignment");
  ExpectKept(GgufFile().Tensor("a", 200, {1}, "x"), "ggml type 200");
  ExpectKept(GgufFile().Tensor("a", 9, {32}, Pattern(40)), "q8_1");
  ExpectKept(GgufFile().Floats("\xff", 1), "UTF-8");
  ExpectKept(GgufFile().Floats(std::string(2049, 'n'), 1), "2049 bytes");
  ExpectKept(GgufFile().Floats("gguf.metadata.2", 1), "the metadata takes");
}

TEST(GgufDecode, ReservesMemoryForItsTensors) {
  GgufFile file;
  for (int i = 0; i < 1000; ++i) file.Floats(std::to_string(i), 0);
  EXPECT_THAT(DecodeFile({.path = "m"}, file.Build(), {}, 100 * kKiB),
              Fails(Reason::kOverloaded, ""));
}

TEST(GgufPlan, ALongHeaderTakesFewRounds) {
  GgufFile file;
  std::string tokens;
  for (int i = 0; i < 100'000; ++i) tokens += file.Text(std::to_string(i));
  file.Key("tokens", kList, file.List(kText, 100'000, tokens));
  file.Key("merges", kList, file.List(kText, 100'000, tokens));
  const std::string bytes = file.Floats("w", kMiB).Build();
  const InputFile input{.path = "m.gguf", .size = bytes.size()};
  Collected sink;
  const uint64_t needed =
      Must(Registry::Default().Plan(input, bytes.substr(0, kProbeBytes), sink))
          .head_bytes_needed;
  EXPECT_LT(needed, bytes.size());
  const FilePlan plan =
      Must(Registry::Default().Plan(input, bytes.substr(0, needed), sink));
  EXPECT_THAT(plan.cuts.segments(), SizeIs(3));
}

TEST(GgufSplit, PartsAreOneSet) {
  Folder folder = SplitModel();
  // The first only looks like a part, and the second was merged from some.
  folder["sub/x-00001-of-00002.gguf"] = GgufFile().Floats("a", 1).Build();
  folder["sub/y.gguf"] = GgufFile().Part(0, 0, 1).Floats("a", 1).Build();
  const std::vector<DecodedSet> sets = Must(DecodeFolder(folder));
  ASSERT_THAT(sets, SizeIs(3));
  EXPECT_EQ(sets[0].plan.name, "m-00001-of-00003.gguf");
  EXPECT_EQ(sets[0].metadata, (Metadata{{"general.name", "m"}}));
  EXPECT_THAT(NamesOf(sets[0].blobs.held),
              ElementsAre("gguf.metadata", "gguf.metadata.2", "b", "a",
                          "gguf.metadata.3", "c"));
}

TEST(GgufSplit, AMissingOrRenamedPartIsNamed) {
  for (const auto& [path, bytes] : SplitModel()) {
    Folder folder = SplitModel();
    folder.erase(path);
    EXPECT_THAT(DecodeFolder(folder), Fails(Reason::kMissingShard, path));
    EXPECT_THAT(DecodeFolder({{"m.gguf", bytes}}),
                Fails(Reason::kMissingShard, path));
  }
}

TEST(GgufSplit, PartsMustFitTogether) {
  const auto with_last = [](const GgufFile& last) {
    Folder folder = SplitModel();
    folder["m-00003-of-00003.gguf"] = last.Build();
    return DecodeFolder(folder);
  };
  EXPECT_THAT(with_last(GgufFile().Part(1, 3, 3).Floats("c", 1)),
              Fails(Reason::kDamagedFile, "says that it is part 2 of 3"));
  EXPECT_THAT(with_last(GgufFile().Part(2, 3, 3)),
              Fails(Reason::kDamagedFile, "should have 3 tensors"));
  EXPECT_THAT(with_last(GgufFile().Part(2, 3, 7).Floats("c", 1)),
              Fails(Reason::kDamagedFile, "should have 7 tensors"));
  EXPECT_THAT(with_last(GgufFile().Part(2, 3, 3).Floats("a", 1)),
              Fails(Reason::kDamagedFile, "'a' is in both"));
  EXPECT_THAT(
      Must(with_last(GgufFile().Part(2, 3, 3).Tensor("c", 200, {1}, "x"))),
      SizeIs(2));
}

// With wider numbers than usual, and no count of tensors.
std::string OddPart(uint32_t index) {
  GgufFile f;
  f.Key("split.count", kU32, f.Number(2U))
      .Key("split.no", kU32, f.Number(index));
  return f.Floats(std::to_string(index), 1).Build();
}

TEST(GgufEncode, GivesBackTheFilesThatItRead) {
  const std::vector<Folder> folders = {
      {{"a.gguf",
        WithEveryValue().Tensor("q", kQ8, {32}, Pattern(34)).Build()}},
      {{"v2", WithEveryValue(false, 2).Align(4096).Floats("w", 3).Build()}},
      {{"big.gguf", WithEveryValue(true).Floats("w", kMiB / 4 + 5).Build()}},
      {{"bare.gguf", GgufFile().Floats("e", 0).Floats("w", 1).Build()}},
      {{"twice.gguf", GgufFile().TextKey("k", "1").TextKey("k", "2").Build()}},
      {{"merged.gguf", GgufFile().Part(0, 0, 1).Floats("w", 1).Build()}},
      {{"long.gguf", GgufFile().Floats(std::string(127, 'n'), 1).Build()}},
      {{"video.gguf",
        GgufFile().Tensor("w", kF32, {2, 2, 1, 3, 1}, Pattern(48)).Build()}},
      {{"odd-00001-of-00002.gguf", OddPart(0)},
       {"odd-00002-of-00002.gguf", OddPart(1)}},
      SplitModel()};
  for (const Folder& folder : folders)
    EXPECT_TRUE(Must(Reencode(folder)) == folder) << folder.begin()->first;
}

TEST(GgufEncode, AReplacedTensorIsDescribedAnew) {
  HeldBlobs blobs;
  AddMetadata(blobs, "gguf.metadata",
              WithEveryValue().Floats("w", 1).Floats("x", 1).Preamble());
  blobs.Add(TensorSpec("w", DType::kQ8_0, {2, 32}), Pattern(68));
  EXPECT_EQ(Must(EncodeFolder("gguf", blobs)).at("model.gguf"),
            WithEveryValue().Tensor("w", kQ8, {32, 2}, Pattern(68)).Build());
}

TEST(GgufEncode, KeysThatAReplacedBlobLacksStayOut) {
  HeldBlobs blobs;
  AddMetadata(blobs, "gguf.metadata", GgufFile().TextKey("a", "2").Preamble());
  const EncodeOptions options{.metadata = {{"a", "1"}, {"b", "1"}},
                              .source_paths = {"m.gguf"}};
  EXPECT_EQ(Must(EncodeFolder("gguf", blobs, options)).at("m.gguf"),
            GgufFile().TextKey("a", "2").Build());
}

TEST(GgufEncode, JoinsAndSplitsByShardSize) {
  GgufFile whole;
  whole.TextKey("general.name", "m").Floats("b", 3).Floats("a", 9);
  const Folder joined = {{"m.gguf", whole.Floats("c", 2).Build()}};
  EXPECT_EQ(Must(Reencode(SplitModel(), kGiB)), joined);

  GgufFile first;
  first.TextKey("general.name", "m").Part(0, 2, 3).Floats("b", 3);
  const Folder split = {
      {"m-00001-of-00002.gguf", first.Build()},
      {"m-00002-of-00002.gguf",
       GgufFile().Part(1, 2, 3).Floats("a", 9).Floats("c", 2).Build()}};
  EXPECT_EQ(Must(Reencode(joined, 44)), split);
  EXPECT_EQ(Must(Reencode(SplitModel(), 44)), split);
}

TEST(GgufEncode, EveryPartHasTheByteOrderOfTheFirst) {
  const Folder parts = Must(Reencode(
      {{"m.gguf", GgufFile(true).Floats("a", 1).Floats("b", 1).Build()}}, 1));
  EXPECT_EQ(parts.at("m-00002-of-00002.gguf"),
            GgufFile(true).Part(1, 2, 2).Floats("b", 1).Build());
}

TEST(GgufEncode, SourcePathsKeepTheirCountWithoutMetadata) {
  const Folder files = Must(EncodeFolder(
      "gguf", OneTensor("w", DType::kInt8, {1}),
      {.source_paths = {"x-00001-of-00002.gguf", "x-00002-of-00002.gguf"}}));
  EXPECT_THAT(files, ElementsAre(Key("x-00001-of-00002.gguf"),
                                 Key("x-00002-of-00002.gguf")));
  EXPECT_THAT(Must(DecodeFolder(files)), SizeIs(1));
}

TEST(GgufEncode, StringsBecomeKeysUnlessTheyDescribeALayout) {
  const Metadata metadata = {
      {"format", "pt"}, {"general.alignment", "64"}, {"split.count", "2"}};
  GgufFile expected;
  expected.TextKey("format", "pt").Tensor("w", 30, {3, 2}, Pattern(12));
  EXPECT_EQ(Must(EncodeFolder("gguf", OneTensor("w", DType::kBfloat16, {2, 3}),
                              {.metadata = metadata})),
            (Folder{{"model.gguf", expected.Build()}}));
  const Folder empty = Must(EncodeFolder("gguf", {}));
  EXPECT_THAT(Must(DecodeFolder(empty)).at(0).blobs.held, IsEmpty());
}

TEST(GgufEncode, MergesTheKeysOfSeveralBlobs) {
  HeldBlobs blobs;
  AddMetadata(blobs, "1", GgufFile().TextKey("a", "1").Preamble());
  AddMetadata(
      blobs, "2",
      GgufFile().Align(8).TextKey("a", "1").TextKey("b", "2").Preamble());
  EXPECT_EQ(Must(EncodeFolder("gguf", blobs)).at("model.gguf"),
            GgufFile().TextKey("a", "1").TextKey("b", "2").Build());
  AddMetadata(blobs, "3", GgufFile().TextKey("b", "3").Preamble());
  EXPECT_THAT(EncodeFolder("gguf", blobs),
              Fails(Reason::kCannotExport, "key 'b' of blob '3'"));
}

TEST(GgufEncode, RefusesWhatItCannotHold) {
  const auto refused = [](const HeldBlobs& blobs, const std::string& why) {
    EXPECT_THAT(EncodeFolder("gguf", blobs), Fails(Reason::kCannotExport, why));
  };
  refused(OneTensor("w", DType::kInt8, Shape(5, 1)), "rank is above 4");
  refused(OneTensor(std::string(64, 'n'), DType::kInt8, {}), "may take 63");
  refused(OneTensor("gguf.metadata", DType::kInt8, {}), "reserved");
  refused(OneTensor("w", DType::kBool, {}), "--drop dtype");
  refused(OneTensor("w", DType::kQ8_1, {32}), "--drop dtype");
  const auto with_metadata = [](const std::string& bytes) {
    HeldBlobs blobs = OneTensor("q", DType::kQ4_0, {32});
    AddMetadata(blobs, "m", bytes);
    return blobs;
  };
  refused(with_metadata(GgufFile(true).Preamble()), "big-endian");
  refused(with_metadata(""), "'m' is not sound gguf.metadata: truncated");
  refused(with_metadata(GgufFile().Preamble() + "x"), "bytes follow");
  EXPECT_THAT(
      EncodeFolder("gguf", {}, {.metadata = {{std::string(65'536, 'k'), ""}}}),
      Fails(Reason::kCannotExport, "at most 65535 bytes"));
}

}  // namespace
}  // namespace tensorkeep::gguf
