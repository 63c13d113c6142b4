// What every decoder does with its own files, whole, cut short or unreadable.

#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include "tests/serializers/conformance/differences.h"
#include "tests/serializers/conformance/samples.h"
#include "tests/serializers/conformance/suite.h"
#include "tests/serializers/harness.h"

namespace tensorkeep::conformance {
namespace {

using ::testing::AnyOf;
using ::testing::IsEmpty;
using ::testing::IsSubsetOf;
using ::testing::Not;

// The type and bytes of each tensor.
std::vector<std::string> TensorsOf(const std::vector<DecodedSet>& sets) {
  std::vector<std::string> tensors;
  for (const auto& [plan, blobs, metadata] : sets) {
    for (size_t i = 0; i < blobs.held.size(); ++i) {
      if (blobs.held[i].is_tensor())
        tensors.push_back(blobs.held[i].TypeText() + ToHex(blobs.contents[i]));
    }
  }
  return tensors;
}

// Fails one read, as a disk may.
class FailingSource final : public Source {
 public:
  FailingSource(std::string bytes, int good_reads)
      : source_(std::move(bytes)), good_reads_(good_reads) {}

  uint64_t size() const override { return source_.size(); }
  absl::StatusOr<Bytes> ReadAt(uint64_t offset) override {
    if (good_reads_-- == 0) return Error(Reason::kIoError, "the disk failed");
    return source_.ReadAt(offset);
  }

  bool has_failed() const { return good_reads_ < 0; }

 private:
  PiecewiseSource source_;
  int good_reads_;
};

TEST_P(Decoding, HasSamplesThatGiveBlobs) {
  const std::vector<Push> samples = SamplesOf(GetParam());
  ASSERT_THAT(samples, Not(IsEmpty())) << "add one to HandMadeSamplesOf";
  for (const Push& sample : samples) {
    const auto sets = sample.Decode();
    ASSERT_THAT(sets, IsOk());
    ASSERT_THAT(*sets, Not(IsEmpty()));
    for (const DecodedSet& set : *sets) {
      EXPECT_EQ(set.plan.format, format());
      EXPECT_THAT(set.blobs.held, Not(IsEmpty()));
    }
    KeepAsSeeds(sample);
  }
}

TEST_P(Decoding, ATruncatedFileIsRefusedOrGivesOnlyWholeTensors) {
  for (const Push& sample : SamplesOf(GetParam())) {
    const std::vector<std::string> whole = TensorsOf(Must(sample.Decode()));
    for (const auto& [path, bytes] : sample.folder) {
      // If it is recognised, it may also be kept. If it is named, it may not.
      Push recognised = sample;
      Push named = sample;
      named.named[path].format = format();
      for (size_t size = 0; size < bytes.size(); ++size) {
        for (Push* push : {&recognised, &named}) {
          push->folder[path] = bytes.substr(0, size);
          const auto sets = push->Decode();
          if (sets.ok()) {
            ASSERT_THAT(TensorsOf(*sets), IsSubsetOf(whole))
                << path << " cut to " << size;
          } else {
            ASSERT_THAT(sets, AnyOf(Fails(Reason::kDamagedFile, ""),
                                    Fails(Reason::kInvalidTensor, ""),
                                    Fails(Reason::kMissingShard, ""),
                                    Fails(Reason::kUnsupportedContent, "")))
                << path << " cut to " << size;
          }
        }
      }
    }
  }
}

// Each budget is what the one before fell short of, so every reservation fails
// once.
TEST_P(Decoding, TooLittleMemoryGivesTheSinksError) {
  for (const Push& sample : SamplesOf(GetParam())) {
    for (const auto& [path, bytes] : sample.folder) {
      for (uint64_t budget = 0;;) {
        Collected sink;
        sink.budget = budget;
        const absl::Status status =
            DecodeChecked(sample.Declare(path), sample.folder, sink);
        if (sink.reserved <= budget) {
          ASSERT_THAT(status, IsOk());
          break;
        }
        ASSERT_THAT(status, Fails(Reason::kOverloaded, path)) << budget;
        ASSERT_LT(sink.reserved, 128 * kMiB) << "for " << bytes.size() << " B";
        budget = sink.reserved;
      }
    }
  }
}

TEST_P(Decoding, AFullDiskGivesTheSinksError) {
  for (const Push& sample : SamplesOf(GetParam())) {
    for (const auto& [path, bytes] : sample.folder) {
      Collected whole;
      ASSERT_THAT(DecodeChecked(sample.Declare(path), sample.folder, whole),
                  IsOk());
      uint64_t needed = 0;
      for (const BlobSpec& spec : whole.specs) {
        if (spec.bytes == 0) continue;
        needed += spec.bytes;
        Collected sink;
        sink.room = needed - 1;
        EXPECT_THAT(DecodeChecked(sample.Declare(path), sample.folder, sink),
                    Fails(Reason::kDiskFull, path));
      }
    }
  }
}

// Otherwise a sound file would be called damaged, or be kept undecoded for
// good.
TEST_P(Decoding, AFailedReadIsNotBlamedOnTheFile) {
  for (const Push& sample : SamplesOf(GetParam())) {
    for (const auto& [path, bytes] : sample.folder) {
      const Collected whole =
          Must(DecodeFile(sample.Declare(path), bytes, sample.folder));
      for (int good_reads = 0;; ++good_reads) {
        Collected sink;
        sink.file = bytes;
        sink.folder = &sample.folder;
        sink.paths = whole.paths;
        FailingSource source(bytes, good_reads);
        const auto result =
            Registry::Default().Decode(sample.Declare(path), source, sink);
        if (!source.has_failed()) break;
        // A decoder that only looked ahead may have read it again.
        if (result.ok() && result->notice == whole.result.notice &&
            sink.specs == whole.specs && sink.contents == whole.contents)
          continue;
        ASSERT_THAT(result, Fails(Reason::kIoError, "the disk failed"))
            << path << ", read " << good_reads;
      }
    }
  }
}

TEST_P(Decoding, AnUnknownOptionIsRefused) {
  EXPECT_THAT(
      Registry::Default().CheckDeclaration(
          {.path = "file", .format = format(), .options = {{"colour", "red"}}}),
      Fails(Reason::kInvalidRequest, "'colour'"));
}

TEST_P(Decoding, ItsExtensionsAreItsOwn) {
  std::set<std::string> taken = {".bin", ".db", ".json", ".pb", ".txt"};
  for (const FormatInfo& other : Registry::Default().Formats()) {
    if (other.name != format())
      taken.insert(other.extensions.begin(), other.extensions.end());
  }
  for (const std::string& extension : GetParam().extensions) {
    EXPECT_TRUE(extension.starts_with('.')) << extension;
    EXPECT_FALSE(taken.contains(extension)) << extension;
  }
}

INSTANTIATE_TEST_SUITE_P(
    Formats, Decoding, testing::ValuesIn(FormatsThat(&FormatInfo::can_decode)),
    TestNameOf);

TEST(Recognition, TheOtherFilesOfAModelAreKeptInSilence) {
  using std::string_literals::operator""s;
  const Folder folder = {
      {"README.md", "---\nlicense: mit\n---\n# name: \"A model\"\n"},
      {"config.json", R"({"name": "bert", "version": 2, "graph": {}})"},
      {"config.yaml", "name: \"bert\"\nversion: 2\n"},
      {"config.pbtxt", "name: \"bert\"\nplatform: \"onnxruntime_onnx\"\n"},
      {"vocab.txt", "[PAD]\n[UNK]\nname\nop\n"},
      {"merges.txt", "#version: 0.2\nt h\ni n\n"},
      {"notes.txt", "\n\nTrained for a day.\n"},
      {"empty", ""},
      {"zeros.bin", std::string(4096, '\0')},
      {"table.bin", Pattern(4096, 8)},
      {"tokenizer.model",
       "\n\x0e\n\x05<unk>\x15\0\0\0\0\x18\x02\n\x0c\n\x03<s>\x15\0\0\0\0\x18\x03"s},
      {"climate.nc", "\x89HDF\r\n\x1a\n" + Pattern(100)},
      {"flax_model.msgpack", "\x81\xa6params\x80"},
      {"cache.db", "SQLite format 3\0"s + Pattern(100)},
      {"plot.png", "\x89PNG\r\n\x1a\n" + Pattern(100)},
  };
  for (const auto& [path, bytes] : folder) {
    const absl::StatusOr<Collected> file =
        DecodeFile({.path = path}, bytes, folder);
    ASSERT_THAT(file, IsOk());
    EXPECT_EQ(file->result.format, "") << path;
    EXPECT_EQ(file->result.notice, "");
  }
}

}  // namespace
}  // namespace tensorkeep::conformance
