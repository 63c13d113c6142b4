#include "tensorkeep/serializers/npy/npy.h"

#include <algorithm>
#include <utility>

#include "tensorkeep/serializers/file_names.h"
#include "tensorkeep/serializers/npy/header.h"
#include "tensorkeep/serializers/reorder.h"
#include "tensorkeep/tensor/error.h"
#include "tensorkeep/tensor/names.h"

namespace tensorkeep {
namespace npy {
namespace {

constexpr std::string_view kExtension = ".npy";
constexpr uint64_t kWindowBytes = 64 * kMiB;

std::string BlobNameOf(std::string_view path) {
  std::string_view name = BaseNameOf(path);
  if (HasExtension(name, kExtension)) name.remove_suffix(kExtension.size());
  return std::string(name);
}

// numpy.save may be called again and again on one open file.
absl::Status CheckNothingFollows(const Header& header, Source& bytes) {
  const uint64_t end = header.data_offset + header.data_bytes;
  const uint64_t extra = bytes.size() - end;
  if (extra == 0) return absl::OkStatus();
  TK_ASSIGN_OR_RETURN(
      const std::string next,
      bytes.ReadString(end, std::min<uint64_t>(extra, kMagic.size())));
  if (next == kMagic) {
    return Error(Reason::kUnsupportedContent, "it holds more than one array");
  }
  return Error(Reason::kDamagedFile,
               "{} {} takes {} bytes, but {} follow the header",
               NameOf(header.dtype), FormatShape(header.shape),
               header.data_bytes, header.data_bytes + extra);
}

absl::Status AddConverted(BlobSpec spec, const Header& header, Source& bytes,
                          DecodeSink& sink) {
  RangeSource data(bytes, header.data_offset, header.data_bytes);
  const uint64_t window = std::min(kWindowBytes, header.data_bytes);
  if (header.column_major) TK_RETURN_IF_ERROR(sink.Reserve(window));
  TransposedSource transposed(data, header.shape,
                              InfoOf(header.dtype).block_bytes, window);
  Source& ordered =
      header.column_major ? static_cast<Source&>(transposed) : data;
  SwappedSource swapped(ordered, header.dtype);
  return sink.AddConverted(std::move(spec),
                           header.big_endian ? swapped : ordered);
}

class NpySerializer final : public Serializer {
 public:
  FormatInfo Info() const override {
    return {.name = "npy",
            .description = "One NumPy array",
            .extensions = {std::string(kExtension)}};
  }

  Match Recognize(const InputFile& /*file*/,
                  std::string_view probe) const override {
    return probe.starts_with(kMagic) ? Match::kLikely : Match::kNo;
  }

  absl::StatusOr<FilePlan> Plan(const InputFile& file, std::string_view head,
                                DecodeSink& /*sink*/) const override {
    TK_ASSIGN_OR_RETURN(const uint64_t data, DataOffset(head, file.size));
    if (head.size() < data) return FilePlan{.head_bytes_needed = data};
    MemorySource source(Bytes(nullptr, head));
    TK_ASSIGN_OR_RETURN(const Header header, ReadHeader(source, file.size));
    if (!header.in_place() || data + header.data_bytes != file.size) {
      return FilePlan{.cuts = CutPlan(file.size)};
    }
    FilePlan plan{.cuts = CutPlan(data)};
    plan.cuts.ExtendTo(file.size, ChunkBytes(header.dtype));
    return plan;
  }

  absl::Status Decode(const InputFile& file, Source& bytes,
                      DecodeSink& sink) const override {
    TK_ASSIGN_OR_RETURN(const Header header, ReadHeader(bytes, file.size));
    TK_RETURN_IF_ERROR(CheckNothingFollows(header, bytes));
    TK_ASSIGN_OR_RETURN(
        BlobSpec spec,
        BlobSpec::ForTensor(BlobNameOf(file.path), header.dtype, header.shape));
    if (header.in_place()) {
      return sink.AddInPlace(std::move(spec), header.data_offset);
    }
    return AddConverted(std::move(spec), header, bytes, sink);
  }

  Capacity Holds() const override {
    return {.holds_dtype = HoldsDType,
            .dtype_advice =
                "use --raw for its bare bytes, or a .safetensors "
                "output for bfloat16 and the smaller floats"};
  }

  absl::StatusOr<std::vector<EncodedFile>> Encode(
      BlobReader& blobs, std::span<const size_t> chosen,
      const EncodeOptions& /*options*/) const override {
    std::vector<EncodedFile> files;
    files.reserve(chosen.size());
    for (const size_t i : chosen) {
      const BlobSpec& tensor = blobs.specs()[i];
      files.push_back({FileNameFor(tensor.name, kExtension),
                       Recipe(WriteHeader(tensor.dtype, tensor.shape))});
      files.back().recipe.AppendBlob(i, 0, tensor.bytes);
    }
    return files;
  }
};

}  // namespace
}  // namespace npy

std::unique_ptr<Serializer> MakeNpySerializer() {
  return std::make_unique<npy::NpySerializer>();
}

}  // namespace tensorkeep
