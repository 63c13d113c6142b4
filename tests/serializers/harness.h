// Runs the default registry over files held in strings.

#ifndef TENSORKEEP_TESTS_SERIALIZERS_HARNESS_H_
#define TENSORKEEP_TESTS_SERIALIZERS_HARNESS_H_

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "tensorkeep/serializers/registry.h"
#include "tensorkeep/tensor/record.h"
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

// What a decoder gave. The three vectors have an item for each blob.
struct Collected final : DecodeSink {
  absl::Status AddInPlace(BlobSpec spec, uint64_t offset) override {
    EXPECT_LE(offset + spec.bytes, file.size());
    return Add(spec, std::string(file.substr(offset, spec.bytes)), offset);
  }
  absl::Status AddConverted(BlobSpec spec, Source& bytes) override {
    EXPECT_EQ(bytes.size(), spec.bytes);
    return Add(spec, Must(bytes.ReadString(0, spec.bytes)), std::nullopt);
  }
  void SetMetadata(Metadata given) override { metadata = std::move(given); }
  absl::Status Reserve(uint64_t bytes) override {
    reserved += bytes;
    if (reserved <= budget) return absl::OkStatus();
    return Error(Reason::kOverloaded, "over budget");
  }

  absl::Status Add(const BlobSpec& spec, std::string bytes,
                   std::optional<uint64_t> offset) {
    specs.push_back(spec);
    contents.push_back(std::move(bytes));
    offsets.push_back(offset);
    const absl::Status status = spec.Validate();
    EXPECT_TRUE(status.ok()) << status;
    return status;
  }

  std::string_view file;  // Only while it is decoded.
  uint64_t budget = UINT64_MAX;
  uint64_t reserved = 0;
  DecodedFile result;
  Metadata metadata;
  std::vector<BlobSpec> specs;
  std::vector<std::string> contents;
  std::vector<std::optional<uint64_t>> offsets;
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

// Decodes a file, and checks on the way that its plan agrees with the result.
inline absl::StatusOr<Collected> DecodeFile(InputFile file,
                                            const std::string& bytes) {
  file.size = bytes.size();
  const absl::StatusOr<CutPlan> plan = PlanOf(file, bytes);
  Collected sink;
  sink.file = bytes;
  PiecewiseSource source(bytes);
  const absl::StatusOr<DecodedFile> result =
      Registry::Default().Decode(file, source, sink);
  EXPECT_TRUE(plan.ok() || plan.status() == result.status()) << plan.status();
  if (!result.ok()) return result.status();
  if (plan.ok()) ExpectPlanFits(*plan, sink);
  EXPECT_TRUE(!result->format.empty() || sink.specs.empty());
  sink.result = *result;
  sink.file = {};
  return sink;
}

// The bytes of an encoded file, given those of each blob.
inline std::string Assemble(const EncodedFile& file,
                            const std::vector<std::string>& contents) {
  std::string bytes;
  for (const EncodedFile::Part& part : file.parts) {
    bytes += part.literal;
    if (part.blob) bytes += contents.at(*part.blob);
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
