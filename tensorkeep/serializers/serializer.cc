#include "tensorkeep/serializers/serializer.h"

#include <algorithm>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"

namespace tensorkeep {

bool EncodeOptions::Drops(std::string_view word) const {
  return std::ranges::find(drop, word) != drop.end();
}

absl::StatusOr<bool> EncodeOptions::Flag(std::string_view key,
                                         bool fallback) const {
  const auto found = format_options.find(std::string(key));
  if (found == format_options.end()) return fallback;
  if (found->second == "true" || found->second == "false")
    return found->second == "true";
  return Error(Reason::kInvalidRequest, "option {} is true or false, not {}",
               key, Quote(found->second));
}

Match Serializer::Recognize(const InputFile& /*file*/,
                            std::string_view /*probe*/) const {
  return Match::kNo;
}

absl::Status Serializer::CheckOptions(const InputFile& file) const {
  return AllowOptions(file, {});
}

absl::StatusOr<FilePlan> Serializer::Plan(const InputFile& file,
                                          std::string_view /*head*/,
                                          DecodeSink& /*sink*/) const {
  return FilePlan{.cuts = CutPlan(file.size)};
}

absl::StatusOr<std::vector<ShardGroup>> Serializer::GroupShards(
    std::span<const FolderEntry> /*entries*/, const Opener& /*open*/) const {
  return std::vector<ShardGroup>();
}

Capacity Serializer::Holds() const { return {}; }

absl::StatusOr<std::vector<EncodedFile>> Serializer::Encode(
    BlobReader& /*blobs*/, std::span<const size_t> /*chosen*/,
    const EncodeOptions& /*options*/) const {
  return Error(Reason::kCannotExport, "format {} can be read, but not written",
               Info().name);
}

absl::Status AllowOptions(const InputFile& file,
                          const std::vector<std::string>& known) {
  for (const auto& [key, value] : file.options) {
    if (std::ranges::find(known, key) != known.end()) continue;
    return Error(Reason::kInvalidRequest,
                 "format {} has no option {}; it takes {}", file.format,
                 Quote(key), known.empty() ? "none" : Join(known, ", "));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReadHead(Source& file, uint64_t count) {
  return file.ReadString(0, std::min(file.size(), count));
}

bool BlamesFile(const absl::Status& status) {
  const Reason reason = ReasonOf(status);
  return reason == Reason::kDamagedFile ||
         reason == Reason::kUnsupportedContent;
}

absl::Status NoTensors() {
  return Error(Reason::kUnsupportedContent, "it holds no tensors");
}

absl::StatusOr<uint64_t> OrDamaged(absl::StatusOr<uint64_t> number) {
  if (number.ok()) return number;
  return MakeError(Reason::kDamagedFile, MessageOf(number.status()));
}

absl::StatusOr<Shape> ShapeFromDims(absl::Span<const int64_t> dims) {
  for (const int64_t size : dims) {
    if (size < 0)
      return Error(Reason::kDamagedFile, "it has a dimension of {}", size);
  }
  Shape shape(dims.begin(), dims.end());
  TK_RETURN_IF_ERROR(OrDamaged(ElementCount(shape)).status());
  return shape;
}

absl::Status CheckDecoded(const BlobSpec& spec) {
  absl::Status status = spec.Validate();
  if (status.ok()) return status;
  return MakeError(ReasonOf(status) == Reason::kInvalidTensor
                       ? Reason::kDamagedFile
                       : Reason::kUnsupportedContent,
                   MessageOf(status));
}

void ShrinkToLimit(Metadata& metadata) {
  for (size_t longest = kMaxMetadataBytes; !ValidateMetadata(metadata).ok();
       longest /= 2) {
    std::erase_if(metadata, [&](const auto& entry) {
      return entry.first.size() + entry.second.size() >= longest;
    });
  }
}

}  // namespace tensorkeep
