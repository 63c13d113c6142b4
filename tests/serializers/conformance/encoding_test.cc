// What every encoder does with chosen blobs.

#include <random>
#include <string>

#include "tests/serializers/conformance/samples.h"
#include "tests/serializers/conformance/suite.h"
#include "tests/serializers/harness.h"

namespace tensorkeep::conformance {
namespace {

// Gives blobs in short pieces, as the store does. It can fail to open one.
class PiecewiseBlobs final : public BlobReader {
 public:
  explicit PiecewiseBlobs(const HeldBlobs& blobs, size_t broken = SIZE_MAX)
      : blobs_(blobs), broken_(broken) {}

  std::span<const BlobSpec> specs() const override { return blobs_.held; }
  absl::StatusOr<std::unique_ptr<Source>> Open(size_t blob) override {
    if (blob == broken_) return Error(Reason::kDamagedData, "a chunk is bad");
    return std::make_unique<PiecewiseSource>(blobs_.contents.at(blob));
  }
  absl::Status Reserve(uint64_t /*bytes*/) override { return absl::OkStatus(); }

 private:
  const HeldBlobs& blobs_;
  size_t broken_;
};

// A client may read an export in ranges, each from another call or server.
void ExpectRangesMatch(std::string_view format, const HeldBlobs& blobs,
                       const EncodeOptions& options, int ranges) {
  const absl::StatusOr<Push> whole = RoundTrip(format, blobs, options);
  ASSERT_THAT(whole, IsOk());
  const std::vector<EncodedFile> files = [&] {
    PiecewiseBlobs short_lived(blobs);
    return Must(Registry::Default().Encode(format, short_lived, options));
  }();
  ASSERT_EQ(files.size(), whole->folder.size());
  std::mt19937 random(1);
  for (const auto& [path, recipe] : files) {
    const std::string& bytes = whole->folder.at(path);
    ASSERT_EQ(recipe.size(), bytes.size());
    PiecewiseBlobs reader(blobs);
    std::unique_ptr<Source> source = recipe.Open(reader);
    ASSERT_TRUE(Must(source->ReadString(0, bytes.size())) == bytes) << path;
    for (int i = 0; i < ranges; ++i) {
      if (i % 2 == 0) source = recipe.Open(reader);
      const size_t offset = random() % (bytes.size() + 1);
      const std::string wanted = bytes.substr(offset, random() % 300);
      ASSERT_EQ(Must(source->ReadString(offset, wanted.size())), wanted)
          << path << " from " << offset;
    }
  }
}

TEST_P(Encoding, EachDTypeComesBackOrIsRefused) {
  for (const EncodeOptions& options : VariantsOf(format())) {
    for (const DTypeInfo& info : AllDTypes()) {
      const uint64_t row = info.block_elements;
      for (const Shape& shape :
           {Shape{}, Shape{0, row}, Shape{row}, Shape{3, 1, 2 * row}}) {
        if (shape.empty() && row > 1) continue;
        HeldBlobs blobs;
        AddTensor("w", info.dtype, shape, blobs);
        const absl::Status status =
            RoundTrip(format(), blobs, options).status();
        if (info.dtype == DType::kFloat32 && shape.size() == 3) {
          EXPECT_THAT(status, IsOk());
        } else {
          EXPECT_THAT(status, testing::AnyOf(
                                  IsOk(), Fails(Reason::kCannotExport, "'w'")))
              << blobs.held[0].TypeText();
        }
      }
    }
  }
}

TEST_P(Encoding, NoBlobsGiveNoneOrAreRefused) {
  EXPECT_THAT(RoundTrip(format(), {}),
              testing::AnyOf(IsOk(), Fails(Reason::kCannotExport, "")));
}

TEST_P(Encoding, AnyRangeEqualsThatRangeOfTheWhole) {
  for (const EncodeOptions& options : VariantsOf(format()))
    ExpectRangesMatch(format(), SampleBlobs(format(), options), options, 100);
}

// Files of more than a chunk, and more elements than Caffe2 puts in a message.
TEST_P(Encoding, LargeTensorsComeBackWholeAndInRanges) {
  HeldBlobs blobs;
  AddTensor("floats", DType::kFloat32, {3, 100'001}, blobs);
  AddTensor("bytes", DType::kInt8, {1'100'003}, blobs);
  AddTensor("words", DType::kString, {20'000}, blobs);
  const absl::StatusOr<HeldBlobs> carried = CarryWhatFits(format(), blobs, {});
  ASSERT_THAT(carried, IsOk());
  ASSERT_FALSE(carried->held.empty());
  ExpectRangesMatch(format(), *carried, {}, 6);
}

TEST_P(Encoding, WhatItDecodedEncodesToFilesOfTheSameNames) {
  for (const Push& sample : SamplesOf(GetParam())) {
    for (const DecodedSet& set : Must(sample.Decode())) {
      const absl::StatusOr<Push> again = RoundTripAgain(set, sample);
      ASSERT_THAT(again, IsOk());
      // How many shards there are is for each export to choose.
      if (set.plan.files.size() == 1) {
        EXPECT_TRUE(again->folder.contains(set.plan.name)) << set.plan.name;
      }
    }
  }
}

TEST_P(Encoding, AReplacedTensorComesBackOrIsRefused) {
  for (const Push& sample : SamplesOf(GetParam())) {
    for (const DecodedSet& set : Must(sample.Decode())) {
      for (size_t i = 0; i < set.blobs.held.size(); ++i) {
        const BlobSpec& old = set.blobs.held[i];
        if (!old.is_dense()) continue;
        DecodedSet derived = set;
        std::string& bytes = derived.blobs.contents[i];
        bytes = std::string(bytes.size(), '\1');
        EXPECT_THAT(RoundTripAgain(derived, sample), IsOk()) << old.name;

        derived.blobs.held[i] = TensorSpec(old.name, DType::kFloat32, {5, 2});
        bytes = Pattern(40);
        EXPECT_THAT(RoundTripAgain(derived, sample),
                    testing::AnyOf(IsOk(), Fails(Reason::kCannotExport, "")))
            << old.name;
      }
    }
  }
}

TEST_P(Encoding, DroppingLeavesOutAllThatItCannotHold) {
  HeldBlobs blobs;
  AddTensor("w", DType::kFloat32, {2}, blobs);
  blobs.held.back().lod = {{0, 2}};
  blobs.held.back().quantization = {{0.5}, {0}};
  AddTensor("blocks", DType::kTq1_0, {256}, blobs);
  blobs.Add(BlobSpec::ForBytes("note", "a type of its own", 0), "text");
  AddGraph("net", "a framework of its own", 1, blobs);
  EXPECT_THAT(EncodeFolder(
                  format(), blobs,
                  {.drop = {"graph", "bytes", "lod", "quantization", "dtype"}}),
              IsOk());
}

TEST_P(Encoding, TooLittleMemoryGivesTheReadersError) {
  for (const EncodeOptions& options : VariantsOf(format())) {
    HeldBlobs blobs = SampleBlobs(format(), options);
    const Folder whole = Must(EncodeFolder(format(), blobs, options));
    for (blobs.budget = 0;; blobs.budget = blobs.budget * 3 / 2 + 1) {
      ASSERT_LT(blobs.budget, 128 * kMiB);
      const auto files = EncodeFolder(format(), blobs, options);
      if (files.ok()) {
        EXPECT_EQ(*files, whole);
        break;
      }
      ASSERT_THAT(files, Fails(Reason::kOverloaded, "over budget"));
    }
  }
}

TEST_P(Encoding, ABlobThatCannotBeReadFailsTheExport) {
  for (const EncodeOptions& options : VariantsOf(format())) {
    const HeldBlobs blobs = SampleBlobs(format(), options);
    for (size_t broken = 0; broken < blobs.held.size(); ++broken) {
      const auto read_all = [&]() -> absl::Status {
        PiecewiseBlobs reader(blobs, broken);
        TK_ASSIGN_OR_RETURN(
            const std::vector<EncodedFile> files,
            Registry::Default().Encode(format(), reader, options));
        for (const auto& [path, recipe] : files) {
          TK_RETURN_IF_ERROR(
              recipe.Open(reader)->ReadString(0, recipe.size()).status());
        }
        return absl::OkStatus();
      };
      EXPECT_THAT(read_all(), Fails(Reason::kDamagedData, "a chunk is bad"))
          << blobs.held[broken].name;
    }
  }
}

TEST_P(Encoding, AnUnknownOptionOrValueIsRefused) {
  const HeldBlobs blobs = SampleBlobs(format(), {});
  EXPECT_THAT(
      EncodeFolder(format(), blobs, {.format_options = {{"colour", "red"}}}),
      Fails(Reason::kInvalidRequest, "'colour'"));
  for (const std::string& option : GetParam().export_options) {
    EXPECT_THAT(
        EncodeFolder(format(), blobs, {.format_options = {{option, "\n?"}}}),
        Fails(Reason::kInvalidRequest, option));
  }
}

INSTANTIATE_TEST_SUITE_P(
    Formats, Encoding, testing::ValuesIn(FormatsThat(&FormatInfo::can_encode)),
    TestNameOf);

}  // namespace
}  // namespace tensorkeep::conformance
