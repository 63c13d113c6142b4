#include <algorithm>
#include <memory>
#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/names.h"
#include "tensorkeep/serializers/file_names.h"
#include "tensorkeep/serializers/formats.h"
#include "tensorkeep/serializers/gguf/header.h"
#include "tensorkeep/serializers/gguf/split.h"
#include "tensorkeep/serializers/gguf/types.h"
#include "tensorkeep/serializers/gguf/writer.h"
#include "tensorkeep/serializers/reorder.h"

namespace tensorkeep {
namespace gguf {
namespace {

// Plan asks for this multiple of the header's known minimum size. The size of
// the vocabulary comes early in a header, and the whole is usually a few times
// the minimum that this implies.
constexpr uint64_t kHeadGrowth = 4;

class GgufSerializer final : public Serializer {
 public:
  FormatInfo Info() const override {
    return {.name = std::string(kFormatName),
            .description =
                "ggml's tensors and typed metadata, in one file or in parts",
            .extensions = {std::string(kExtension)},
            .can_patch = true};
  }

  Match Recognize(const InputFile& file,
                  std::string_view probe) const override {
    if (!LooksLikeGguf(probe)) return Match::kNo;
    // Large models are published cut into plain pieces, and the first, such as
    // "m.gguf.part1of2", is truncated on purpose.
    const std::string_view name = BaseNameOf(file.path);
    const bool piece = name.find(kExtension) != std::string_view::npos &&
                       !HasExtension(name, kExtension);
    return piece ? Match::kLikely : Match::kCertain;
  }

  absl::StatusOr<FilePlan> Plan(const InputFile& file, std::string_view head,
                                DecodeSink& sink) const override {
    Excerpts source(file.size);
    source.Add(0, {nullptr, head});
    Reader in(source);
    const absl::StatusOr<Header> header = ReadHeader(in, sink);
    if (source.TakeMiss()) {
      return FilePlan{.head_bytes_needed =
                          std::min(file.size, kHeadGrowth * in.horizon())};
    }
    TK_RETURN_IF_ERROR(header.status());
    FilePlan plan;
    for (const auto& [spec, offset, swapped] : header->blobs) {
      if (swapped) continue;
      plan.cuts.ExtendTo(offset);
      plan.cuts.ExtendTo(offset + spec.bytes, ChunkBytes(spec.dtype));
    }
    plan.cuts.ExtendTo(file.size);
    return plan;
  }

  absl::Status Decode(const InputFile& /*file*/, Source& bytes,
                      DecodeSink& sink) const override {
    Reader in(bytes);
    TK_ASSIGN_OR_RETURN(Header header, ReadHeader(in, sink));
    sink.SetMetadata(std::move(header.metadata));
    if (header.stray_bytes > 0) {
      sink.Notify(fmt::format("the last {} bytes belong to no tensor",
                              header.stray_bytes));
    }
    for (auto& [spec, offset, swapped] : header.blobs) {
      if (swapped) {
        RangeSource stored(bytes, offset, spec.bytes);
        SwappedSource elements(stored, spec.dtype);
        TK_RETURN_IF_ERROR(sink.AddConverted(std::move(spec), elements));
      } else {
        TK_RETURN_IF_ERROR(sink.AddInPlace(std::move(spec), offset));
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<ShardGroup>> GroupShards(
      std::span<const FolderEntry> entries, const Opener& open) const override {
    return GroupParts(entries, open);
  }

  Capacity Holds() const override {
    return {.holds_dtype = [](DType type) { return CodeOf(type).has_value(); },
            .bytes = true,
            .holds_type =
                [](std::string_view type) { return type == kMetadataType; }};
  }

  absl::StatusOr<std::vector<EncodedFile>> Encode(
      BlobReader& blobs, std::span<const size_t> chosen,
      const EncodeOptions& options) const override {
    return WriteFiles(blobs, chosen, options);
  }
};

}  // namespace
}  // namespace gguf

std::unique_ptr<Serializer> MakeGgufSerializer() {
  return std::make_unique<gguf::GgufSerializer>();
}

}  // namespace tensorkeep
