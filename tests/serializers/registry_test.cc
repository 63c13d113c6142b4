#include <random>

#include "tests/serializers/harness.h"

namespace tensorkeep {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string SmallSafetensors() {
  return SafetensorsFile(
      R"({"__metadata__":{"k":"v"},"a":{"dtype":"I16","shape":[1,2],"data_offsets":[0,4]},)"
      R"("b":{"dtype":"U8","shape":[],"data_offsets":[4,5]}})",
      "12345");
}

std::string SmallNpy() {
  return NpyFile("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }\n",
                 Pattern(12));
}

std::string FormatOf(const InputFile& file, const std::string& bytes) {
  return Must(DecodeFile(file, bytes)).result.format;
}

TEST(RegistryTest, ListsItsFormatsInPrimaryOrder) {
  std::vector<std::string> names;
  for (const FormatInfo& info : Registry::Default().Formats()) {
    names.push_back(info.name);
  }
  EXPECT_EQ(names.front(), "safetensors");
  EXPECT_THAT(std::vector(names.end() - 3, names.end()),
              ElementsAre("keras", "raw", "bytes"));
}

TEST(RegistryTest, ContentOutranksTheExtension) {
  EXPECT_EQ(FormatOf({.path = "weights"}, SmallSafetensors()), "safetensors");
  EXPECT_EQ(FormatOf({.path = "a.npy"}, SmallSafetensors()), "safetensors");
  EXPECT_EQ(FormatOf({.path = "a.safetensors"}, SmallNpy()), "npy");
  EXPECT_THAT(DecodeFile({.path = "A.SAFETENSORS"}, "<html>Not found</html>"),
              Fails(Reason::kDamagedFile, "not a safetensors file"));
}

// Suits every file at first sight, and decodes those that have its letter.
class LetterFormat final : public Serializer {
 public:
  explicit LetterFormat(std::string letter) : letter_(std::move(letter)) {}

  FormatInfo Info() const override { return {.name = letter_}; }
  Match Recognize(const InputFile& /*file*/,
                  std::string_view /*probe*/) const override {
    return Match::kMaybe;
  }
  absl::Status Decode(const InputFile& file, Source& bytes,
                      DecodeSink& sink) const override {
    if (Must(bytes.ReadString(0, file.size)).find(letter_) == std::string::npos)
      return Error(Reason::kDamagedFile, "no such letter");
    return sink.AddInPlace(BlobSpec::ForBytes(letter_, "", file.size), 0);
  }

 private:
  std::string letter_;
};

TEST(RegistryTest, TriesFormatsThatSuitEquallyAndListsThoseThatPass) {
  std::vector<std::unique_ptr<Serializer>> formats;
  for (const char* letter : {"x", "y", "z"})
    formats.push_back(std::make_unique<LetterFormat>(letter));
  const Registry registry(std::move(formats));
  const auto decode = [&](std::string_view bytes) {
    Collected sink;
    sink.file = bytes;
    MemorySource source(Bytes(nullptr, bytes));
    const DecodedFile result =
        Must(registry.Decode({"f", bytes.size()}, source, sink));
    EXPECT_EQ(sink.specs.size(), result.format.empty() ? 0 : 1);
    return result.format + result.notice;
  };
  EXPECT_EQ(decode("y"), "y");
  EXPECT_EQ(decode("w"), "");
  EXPECT_THAT(decode("zx"),
              HasSubstr("it could be x or z; choose with --format"));
}

TEST(RegistryTest, KeepsWhatNobodyClaims) {
  for (const char* bytes : {"", "{}", R"({"model_type": "bert"})"}) {
    const DecodedFile result =
        Must(DecodeFile({.path = "config.json"}, bytes)).result;
    EXPECT_EQ(result.format, "");
    EXPECT_EQ(result.notice, "");
  }
  EXPECT_EQ(FormatOf({.path = "a/._model.safetensors"}, "Mac OS X attributes"),
            "");
  EXPECT_EQ(FormatOf({.path = "a.npy", .no_decode = true}, "damaged"), "");
  EXPECT_EQ(FormatOf({.path = "a.npy", .no_decode = true}, SmallNpy()), "");
}

TEST(RegistryTest, AMereResemblanceNeverFailsAPush) {
  for (const std::string& bytes :
       {SafetensorsFile("{oops"), SmallSafetensors() + "x", NpyFile("oops")}) {
    const DecodedFile result =
        Must(DecodeFile({.path = "data.bin"}, bytes)).result;
    EXPECT_EQ(result.format, "");
    EXPECT_THAT(result.notice, HasSubstr("file 'data.bin' is kept"));
  }
  EXPECT_THAT(
      DecodeFile({.path = "data.bin", .format = "npy"}, NpyFile("oops")),
      Fails(Reason::kDamagedFile, "--no-decode"));
}

TEST(RegistryTest, AFailingSourceIsNotADamagedFile) {
  class Failing final : public Source {
   public:
    uint64_t size() const override { return bytes_.size(); }
    absl::StatusOr<Bytes> ReadAt(uint64_t offset) override {
      if (offset >= kProbeBytes) {
        return Error(Reason::kDamagedData, "bad chunk");
      }
      return bytes_.Sub(offset, kProbeBytes - offset);
    }

   private:
    Bytes bytes_{SafetensorsFile("{}" + std::string(2 * kProbeBytes, ' '))};
  };
  Failing source;
  Collected sink;
  EXPECT_THAT(Registry::Default().Decode({.path = "a", .size = source.size()},
                                         source, sink),
              Fails(Reason::kDamagedData, "file 'a': bad chunk"));
}

TEST(RegistryTest, RefusesLfsPointersWhateverTheirName) {
  const std::string pointer =
      "version https://git-lfs.github.com/spec/v1\noid sha256:" +
      std::string(64, 'a') + "\nsize 12345\n";
  for (const char* path : {"model.safetensors", "tokenizer.model"}) {
    EXPECT_THAT(DecodeFile({.path = path}, pointer),
                Fails(Reason::kLfsPointer, "git lfs pull"));
    EXPECT_EQ(FormatOf({.path = path, .no_decode = true}, pointer), "");
  }
  EXPECT_EQ(FormatOf({.path = "notes.txt"}, pointer + std::string(kKiB, 'x')),
            "");
}

TEST(RegistryTest, AnLfsPointerIsKeptOnlyBesideWhatLoadersPrefer) {
  const std::string pointer =
      "version https://git-lfs.github.com/spec/v1\noid sha256:" +
      std::string(64, 'a') + "\nsize 12345\n";
  const InputFile file{"pytorch_model.bin", pointer.size()};
  // The safetensors file may yet be declared.
  Collected nothing_else;
  EXPECT_THAT(Registry::Default().Plan(file, pointer, nothing_else), IsOk());
  EXPECT_THAT(DecodeFile(file, pointer),
              Fails(Reason::kLfsPointer, "git lfs pull"));
  EXPECT_THAT(
      DecodeFile(file, pointer, {{"model.safetensors", SafetensorsFile("{}")}}),
      IsOk());
}

TEST(RegistryTest, ChecksDeclarations) {
  const auto check = [](const char* format, Metadata options) {
    return Registry::Default().CheckDeclaration(
        {"f", 8, format, std::move(options)});
  };
  EXPECT_THAT(check("", {}), IsOk());
  EXPECT_THAT(
      check("hdf5", {}),
      Fails(Reason::kUnknownFormat, "'hdf5'; the formats are safetensors, "));
  EXPECT_THAT(check("", {{"dtype", "int8"}}),
              Fails(Reason::kInvalidRequest, "needs a format"));
  EXPECT_THAT(check("npy", {{"x", ""}}),
              Fails(Reason::kInvalidRequest, "no option 'x'; it takes none"));
  EXPECT_THAT(check("bytes", {{"dtype", ""}}),
              Fails(Reason::kInvalidRequest, "it takes type, name"));
  EXPECT_THAT(check("bytes", {{"name", "\xff"}}),
              Fails(Reason::kInvalidName, "UTF-8"));
  EXPECT_THAT(
      check("raw", {{"dtype", "int8"}}),
      Fails(Reason::kInvalidRequest, "needs the options dtype and shape"));
  EXPECT_THAT(check("raw", {{"dtype", "f32"}, {"shape", "2"}}),
              Fails(Reason::kInvalidTensor, "unknown dtype"));
  EXPECT_THAT(check("raw", {{"dtype", "float32"}, {"shape", "3"}}),
              Fails(Reason::kInvalidTensor, "takes 12 bytes, but 8"));
}

TEST(RawTest, TakesItsDescriptionFromOptions) {
  const Collected got =
      Must(DecodeFile({.path = "d/w.0.bin",
                       .format = "raw",
                       .options = {{"dtype", "q8_0"}, {"shape", "2x32"}}},
                      Pattern(68)));
  EXPECT_THAT(got.specs, ElementsAre(TensorSpec("w.0", DType::kQ8_0, {2, 32})));
  EXPECT_THAT(got.contents, ElementsAre(Pattern(68)));
}

TEST(RawTest, ChecksTheLengthsOfStrings) {
  const InputFile file{
      .path = "s",
      .format = "raw",
      .options = {{"dtype", "string"}, {"shape", "2"}, {"name", "words"}}};
  EXPECT_EQ(Must(DecodeFile(file, "\1\2xyz")).specs.at(0).name, "words");
  EXPECT_THAT(DecodeFile(file, "\1\3xyz"),
              Fails(Reason::kInvalidTensor, "blob 'words'"));
}

TEST(BytesTest, TakesAnyFileAsOneBlob) {
  const InputFile file{
      .path = ".vocab", .format = "bytes", .options = {{"type", "string"}}};
  for (const std::string& bytes : {std::string(), SmallNpy()}) {
    EXPECT_THAT(
        Must(DecodeFile(file, bytes)).specs,
        ElementsAre(BlobSpec::ForBytes(".vocab", "string", bytes.size())));
  }
}

// DecodeFile checks that whatever decodes is valid, in bounds and as planned.
TEST(RegistryTest, AMutatedFileDecodesOrIsRefused) {
  constexpr std::string_view kSyntax = "{}[](),:'\"\\ 0123456789-L";
  const std::vector<std::pair<std::string, std::string>> samples = {
      {"m.safetensors", SmallSafetensors()},
      {"m.npy", SmallNpy()},
      {"m", SmallSafetensors()}};
  for (unsigned seed = 0; seed < 9000; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    auto [path, bytes] = samples[seed % samples.size()];
    for (size_t edits = 1 + random() % 3; edits > 0; --edits) {
      const size_t at = random() % bytes.size();
      const char byte = random() % 4 == 0 ? static_cast<char>(random())
                                          : kSyntax[random() % kSyntax.size()];
      bytes[at] = byte;
    }
    const absl::Status status = DecodeFile({.path = path}, bytes).status();
    ASSERT_TRUE(status.ok() ||
                (path != "m" && ReasonOf(status) == Reason::kDamagedFile))
        << status;
  }
}

}  // namespace
}  // namespace tensorkeep
