// Runs the default registry over files held in strings.

#ifndef TENSORKEEP_TESTS_SERIALIZERS_HARNESS_H_
#define TENSORKEEP_TESTS_SERIALIZERS_HARNESS_H_

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "tensorkeep/serializers/registry.h"
#include "tensorkeep/tensor/record.h"
#include "tests/serializers/memory_io.h"
#include "tests/tensor/matchers.h"

namespace tensorkeep {

// Hands out short pieces of an odd size, as chunks and extents do.
class PiecewiseSource final : public Source {
 public:
  explicit PiecewiseSource(std::string bytes) : bytes_(std::move(bytes)) {}

  uint64_t size() const override { return bytes_.size(); }
  absl::StatusOr<Bytes> ReadAt(uint64_t offset) override {
    EXPECT_LT(offset, size());
    if (offset < last_offset_) ++rewinds_;
    last_offset_ = offset;
    return bytes_.Sub(offset, 61 - offset % 61);
  }

  int rewinds() const { return rewinds_; }

 private:
  Bytes bytes_;
  uint64_t last_offset_ = 0;
  int rewinds_ = 0;
};

// Sends no more of the head than the registry asks for.
inline absl::StatusOr<CutPlan> PlanOf(const InputFile& file,
                                      std::string_view bytes) {
  for (size_t sent = 0;;) {
    Collected sink;
    TK_ASSIGN_OR_RETURN(
        const FilePlan plan,
        Registry::Default().Plan(file, bytes.substr(0, sent), sink));
    if (plan.head_bytes_needed == 0) return plan.cuts;
    if (plan.head_bytes_needed <= sent ||
        plan.head_bytes_needed > bytes.size()) {
      return absl::InternalError("the head asked for is impossible");
    }
    sent = plan.head_bytes_needed;
  }
}

inline void ExpectPlanFits(const CutPlan& plan, const Collected& decoded) {
  CutPlan expected;
  for (size_t i = 0; i < decoded.specs.size(); ++i) {
    const std::optional<uint64_t> offset = decoded.offsets[i];
    if (!offset) continue;
    expected.ExtendTo(*offset);
    expected.ExtendTo(*offset + decoded.specs[i].bytes,
                      ChunkBytes(decoded.specs[i].dtype));
  }
  expected.ExtendTo(decoded.file.size());
  EXPECT_TRUE(std::ranges::equal(
      plan.segments(), expected.segments(), [](auto a, auto b) {
        return a.end == b.end && a.chunk_bytes == b.chunk_bytes;
      }));
}

// With $TENSORKEEP_SEED_DIR set, every small file that the tests decode is left
// there under the name of its format, for the fuzzers to start from.
inline void KeepAsSeed(const std::string& format, const std::string& bytes) {
  const char* root =
      std::getenv("TENSORKEEP_SEED_DIR");  // NOLINT(concurrency-mt-unsafe)
  if (root == nullptr || format.empty() || bytes.size() > 16 * kKiB) return;
  const std::filesystem::path folder = std::filesystem::path(root) / format;
  std::filesystem::create_directories(folder);
  std::ofstream(folder / std::to_string(Checksum(bytes)), std::ios::binary)
      << bytes;
}

// Decodes a file, and checks on the way that its plan agrees with the result.
// `others` are the files that were pushed with it.
inline absl::StatusOr<Collected> DecodeFile(InputFile file,
                                            const std::string& bytes,
                                            Folder others = {},
                                            uint64_t budget = UINT64_MAX) {
  file.size = bytes.size();
  others[file.path] = bytes;
  const absl::StatusOr<CutPlan> plan = PlanOf(file, bytes);
  Collected sink;
  sink.file = bytes;
  sink.folder = &others;
  sink.budget = budget;
  for (const auto& [path, content] : others) sink.paths.push_back(path);
  PiecewiseSource source(bytes);
  const absl::StatusOr<DecodedFile> result =
      Registry::Default().Decode(file, source, sink);
  EXPECT_FALSE(absl::IsInternal(result.status())) << result.status();
  EXPECT_TRUE(plan.ok() || plan.status() == result.status()) << plan.status();
  if (!result.ok()) return result.status();
  // One segment is the plan of a format that makes none.
  if (plan.ok() && plan->segments().size() > 1) ExpectPlanFits(*plan, sink);
  EXPECT_TRUE(!result->format.empty() || sink.specs.empty());
  KeepAsSeed(result->format, bytes);
  sink.result = *result;
  sink.file = {};
  sink.folder = nullptr;
  return sink;
}

struct DecodedSet {
  SetPlan plan;
  HeldBlobs blobs;
  Metadata metadata;
};

// Decodes every file as a push does, and gives the weight sets in their order.
inline absl::StatusOr<std::vector<DecodedSet>> DecodeFolder(
    const Folder& folder) {
  std::vector<Collected> files;
  std::vector<FolderEntry> entries;
  files.reserve(folder.size());
  for (const auto& [path, bytes] : folder) {
    TK_ASSIGN_OR_RETURN(files.emplace_back(),
                        DecodeFile({.path = path}, bytes, folder));
    FolderEntry& entry = entries.emplace_back(
        FolderEntry{path, bytes.size(), files.back().result.format});
    for (const BlobSpec& spec : files.back().specs)
      entry.blob_names.emplace_back(spec.name);
    for (const std::string& data : files.back().data_files)
      entry.data_files.push_back(
          std::distance(folder.begin(), folder.find(data)));
  }
  TK_ASSIGN_OR_RETURN(const std::vector<SetPlan> plans,
                      Registry::Default().GroupSets(entries, [&](size_t entry) {
                        return std::make_unique<PiecewiseSource>(
                            folder.at(entries[entry].path));
                      }));
  std::vector<DecodedSet> sets;
  for (const SetPlan& plan : plans) {
    DecodedSet& set = sets.emplace_back(DecodedSet{plan});
    for (const size_t file : plan.files) {
      for (size_t i = 0; i < files[file].specs.size(); ++i)
        set.blobs.Add(files[file].specs[i], files[file].contents[i]);
      set.metadata.insert(files[file].metadata.begin(),
                          files[file].metadata.end());
    }
  }
  return sets;
}

// Encodes blobs whose bytes the format does not need to see.
inline absl::StatusOr<std::vector<EncodedFile>> EncodeSpecs(
    std::string_view format, std::span<const BlobSpec> specs,
    const EncodeOptions& options) {
  HeldBlobs blobs({specs.begin(), specs.end()});
  return Registry::Default().Encode(format, blobs, options);
}

// The bytes of such a file, given those of each blob.
inline std::string Assemble(const EncodedFile& file,
                            const std::vector<std::string>& contents) {
  std::string bytes;
  for (const Recipe::Part& part : file.recipe.parts()) {
    bytes += part.blob ? contents.at(*part.blob) : part.literal;
  }
  return bytes;
}

inline std::vector<std::string> PathsOf(const std::vector<EncodedFile>& files) {
  std::vector<std::string> paths;
  paths.reserve(files.size());
  for (const EncodedFile& file : files) paths.push_back(file.path);
  return paths;
}

inline BlobSpec TensorSpec(std::string name, DType dtype, Shape shape) {
  return Must(BlobSpec::ForTensor(std::move(name), dtype, std::move(shape)));
}

// Bytes in which a misplaced one shows.
inline std::string Pattern(size_t size, size_t first = 0) {
  std::string bytes(size, '\0');
  for (size_t i = 0; i < size; ++i) {
    bytes[i] = static_cast<char>((first + i) % 251);
  }
  return bytes;
}

inline std::string SafetensorsFile(std::string_view json,
                                   std::string_view data = "") {
  RecordWriter out;
  out.Fixed(json.size());
  out.Raw(json);
  out.Raw(data);
  return std::move(out).Take();
}

inline std::string NpyFile(std::string_view dict, std::string_view data = "",
                           char version = 1) {
  RecordWriter length;
  length.Fixed(dict.size());
  return std::string("\x93NUMPY") + version + '\0' +
         length.bytes().substr(0, version == 1 ? 2 : 4) + std::string(dict) +
         std::string(data);
}

}  // namespace tensorkeep

#endif  // TENSORKEEP_TESTS_SERIALIZERS_HARNESS_H_
