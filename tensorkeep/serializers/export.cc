// Registry's encoding: which blobs a format gets, and what it must refuse.

#include <algorithm>
#include <iterator>
#include <unordered_set>

#include "tensorkeep/base/error.h"
#include "tensorkeep/serializers/registry.h"

namespace tensorkeep {
namespace {

absl::Status CheckDropWords(std::span<const std::string> drop) {
  const std::vector<std::string> known = {"graph", "bytes", "lod",
                                          "quantization", "dtype"};
  for (const std::string& word : drop) {
    if (std::ranges::find(known, word) != known.end()) continue;
    return Error(Reason::kInvalidRequest,
                 "cannot drop {}; what can be dropped is {}", Quote(word),
                 Join(known, ", "));
  }
  return absl::OkStatus();
}

// The --drop word that is needed to leave `blob` out altogether; empty if the
// format can hold its values.
std::string_view WordToOmit(const BlobSpec& blob, const Capacity& capacity) {
  if (!blob.is_tensor()) {
    const bool held =
        (blob.kind == BlobKind::kGraph ? capacity.graphs : capacity.bytes) &&
        (capacity.holds_type == nullptr || capacity.holds_type(blob.type_name));
    return held ? "" : NameOf(blob.kind);
  }
  const bool fits =
      capacity.holds_dtype == nullptr || capacity.holds_dtype(blob.dtype);
  return fits ? "" : "dtype";
}

bool NameIsReserved(const BlobSpec& blob, const Capacity& capacity) {
  return !blob.name.empty() && blob.name == capacity.reserved_name;
}

// Whether `blob` goes into the export. kCannotExport if something would be lost
// that the caller did not ask to drop.
absl::StatusOr<bool> Admit(const BlobSpec& blob, std::string_view format,
                           const Capacity& capacity,
                           const EncodeOptions& options) {
  const auto require_drop = [&](std::string_view word, std::string_view what) {
    if (options.Drops(word)) return absl::OkStatus();
    const bool advise = word == "dtype" && !capacity.dtype_advice.empty();
    return Error(Reason::kCannotExport,
                 "{} cannot hold {} {} ({}); leave it out with --drop {}{}{}",
                 format, what, Quote(blob.name), blob.TypeText(), word,
                 advise ? ", or " : "", advise ? capacity.dtype_advice : "");
  };
  if (const std::string_view word = WordToOmit(blob, capacity); !word.empty()) {
    TK_RETURN_IF_ERROR(require_drop(word, "blob"));
    return false;
  }
  if (!blob.lod.empty() && !capacity.lod) {
    TK_RETURN_IF_ERROR(require_drop("lod", "the LoD of blob"));
  }
  if (blob.quantization && !capacity.quantization) {
    TK_RETURN_IF_ERROR(
        require_drop("quantization", "the quantization of blob"));
  }
  if (NameIsReserved(blob, capacity)) {
    return Error(Reason::kCannotExport,
                 "{} cannot hold blob {}, since it reserves that name; choose "
                 "another format",
                 format, Quote(blob.name));
  }
  return true;
}

}  // namespace

absl::StatusOr<std::vector<EncodedFile>> Registry::Encode(
    std::string_view format, BlobReader& reader,
    const EncodeOptions& options) const {
  const std::span<const BlobSpec> blobs = reader.specs();
  TK_ASSIGN_OR_RETURN(const Format* target, Find(format));
  TK_RETURN_IF_ERROR(CheckDropWords(options.drop));
  TK_RETURN_IF_ERROR(AllowOptions(
      {.format = target->info.name, .options = options.format_options},
      target->info.export_options));
  // A read-only format refuses at once, since advice on what to drop would not
  // help.
  if (!target->info.can_encode)
    return target->serializer->Encode(reader, {}, options);
  const Capacity capacity = target->serializer->Holds();
  std::vector<size_t> chosen;
  std::unordered_set<std::string_view> names;
  for (size_t i = 0; i < blobs.size(); ++i) {
    if (!names.insert(blobs[i].name).second) {
      return Error(Reason::kInvalidRequest,
                   "blob {} is selected twice for one export",
                   Quote(blobs[i].name));
    }
    TK_ASSIGN_OR_RETURN(const bool admitted,
                        Admit(blobs[i], format, capacity, options));
    if (admitted) chosen.push_back(i);
  }
  return target->serializer->Encode(reader, chosen, options);
}

absl::StatusOr<std::vector<EncodedFile>> Registry::EncodeLoose(
    BlobReader& reader, const EncodeOptions& options) const {
  const std::span<const BlobSpec> blobs = reader.specs();
  TK_ASSIGN_OR_RETURN(const Format* safetensors, Find("safetensors"));
  TK_ASSIGN_OR_RETURN(const Format* raw, Find("raw"));

  // A tensor with LoD or quantization still goes into safetensors: a file of
  // bare bytes would lose those too, and also its dtype and shape.
  const Capacity capacity = safetensors->serializer->Holds();
  std::vector<size_t> held;
  std::vector<size_t> bare;
  for (size_t i = 0; i < blobs.size(); ++i) {
    const bool fits = WordToOmit(blobs[i], capacity).empty() &&
                      !NameIsReserved(blobs[i], capacity);
    (fits ? held : bare).push_back(i);
  }

  std::vector<EncodedFile> files;
  if (!held.empty()) {
    TK_ASSIGN_OR_RETURN(files,
                        safetensors->serializer->Encode(reader, held, options));
  }
  TK_ASSIGN_OR_RETURN(std::vector<EncodedFile> others,
                      raw->serializer->Encode(reader, bare, options));
  std::ranges::move(others, std::back_inserter(files));
  return files;
}

}  // namespace tensorkeep
