// caffe2.blob: BlobProto messages, back to back.

#include <memory>
#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/serializers/caffe2/blob_types.h"
#include "tensorkeep/serializers/caffe2/blobs.h"
#include "tensorkeep/serializers/caffe2/recognize.h"
#include "tensorkeep/serializers/file_names.h"
#include "tensorkeep/serializers/formats.h"
#include "tensorkeep/serializers/proto/bulk_finder.h"
#include "tensorkeep/serializers/proto/wire.h"

namespace tensorkeep {

namespace caffe2 {
namespace {

constexpr std::string_view kChunkedVariant = "chunked";

// Whether `message` is a later chunk of a tensor so large that the default
// chunk size would split it too.
bool ContinuesLargeTensor(const BlobProto& message) {
  const auto& segment = message.tensor().segment();
  return segment.begin() > 0 &&
         std::cmp_greater(segment.end(), kDefaultChunkElements);
}

// Turns chunking off for blobs that came from a file without chunks. Caffe2
// reads a blob file as one message, so chunks would make the export unreadable
// to it.
EncodeOptions WithChunksOfSource(EncodeOptions options) {
  if (!options.source_paths.empty() &&
      !IsVariant(options.metadata, kChunkedVariant))
    options.format_options.try_emplace(kChunkSizeOption, "0");
  return options;
}

// Finds the message at `start`. The file has no framing, but each message
// starts with one name and one type, so a second of either begins the next
// message.
absl::StatusOr<FileRange> NextMessage(Source& file, uint64_t start) {
  Cursor in(file, {start, file.size() - start});
  bool has_name = false;
  bool has_type = false;
  uint64_t end = start;
  for (; in.left() > 0; end = in.offset()) {
    const proto::Tag tag = proto::ReadTag(in);
    // With another wire type, these field numbers are just unknown fields.
    if (tag.type == proto::WireType::kLength &&
        ((tag.field == BlobProto::kNameFieldNumber &&
          std::exchange(has_name, true)) ||
         (tag.field == BlobProto::kTypeFieldNumber &&
          std::exchange(has_type, true))))
      break;
    proto::SkipValue(in, tag.type);
  }
  TK_RETURN_IF_ERROR(in.status());
  return FileRange{start, end - start};
}

class BlobSerializer final : public Serializer {
 public:
  FormatInfo Info() const override {
    return {.name = "caffe2.blob",
            .description = "A BlobProto of Caffe2, whole or in chunks",
            .export_options = {kChunkSizeOption}};
  }

  Match Recognize(const InputFile& /*file*/,
                  std::string_view probe) const override {
    return MatchBlobProto(probe);
  }

  bool Advance(Survey& survey, Excerpts& file,
               DecodeSink& /*sink*/) const override {
    proto::SurveyMessage(survey, file, *BlobProto::descriptor());
    return true;
  }

  absl::Status Decode(const InputFile& /*file*/, Source& bytes,
                      DecodeSink& sink) const override {
    if (bytes.size() == 0) return Error(Reason::kDamagedFile, "it is empty");
    Decoding decoding(bytes, sink);
    BlobGatherer blobs(decoding, /*keep_unknown=*/false);
    BlobProto message;
    bool chunked = false;
    for (FileRange range; range.end() < bytes.size();) {
      TK_ASSIGN_OR_RETURN(range, NextMessage(bytes, range.end()));
      TK_RETURN_IF_ERROR(decoding.reader().Read(range, message));
      TK_RETURN_IF_ERROR(blobs.Add(message.name(), message, range));
      chunked = chunked || ContinuesLargeTensor(message);
    }
    TK_RETURN_IF_ERROR(blobs.Finish());
    return decoding.Finish(chunked ? kChunkedVariant : "");
  }

  Capacity Holds() const override {
    return {.holds_dtype = IsTensorDType,
            .bytes = true,
            .holds_type = IsKnownContent,
            .quantization = true};
  }

  absl::StatusOr<std::vector<EncodedFile>> Encode(
      BlobReader& blobs, std::span<const size_t> chosen,
      const EncodeOptions& options) const override {
    const EncodeOptions as_source = WithChunksOfSource(options);
    BlobEncoder encoder(blobs, as_source);
    std::vector<EncodedFile> files;
    for (const size_t blob : chosen) {
      // Blobs that came in one file go back into one.
      if (files.empty() || options.source_paths.size() != 1) {
        files.push_back(
            {options.PathOr(FileNameFor(blobs.specs()[blob].name, ".pb"))});
      }
      TK_ASSIGN_OR_RETURN(BlobEncoder::Messages messages, encoder.Encode(blob));
      for (Recipe& chunk : messages.chunks)
        files.back().recipe.Append(std::move(chunk));
    }
    return files;
  }
};

}  // namespace
}  // namespace caffe2

std::unique_ptr<Serializer> MakeCaffe2BlobSerializer() {
  return std::make_unique<caffe2::BlobSerializer>();
}

}  // namespace tensorkeep
