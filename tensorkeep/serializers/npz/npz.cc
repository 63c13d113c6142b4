#include <algorithm>
#include <memory>
#include <set>
#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/serializers/formats.h"
#include "tensorkeep/serializers/npy/array.h"
#include "tensorkeep/serializers/serializer.h"
#include "tensorkeep/serializers/zip/directory.h"
#include "tensorkeep/serializers/zip/member.h"
#include "tensorkeep/serializers/zip/writer.h"

namespace tensorkeep {
namespace npz {
namespace {

constexpr const char* kCompressOption = "compress";

// Memory for an array of any rank, besides its name.
constexpr uint64_t kMemoryPerArray =
    2 * sizeof(npy::Array) + 2 * kMaxRank * sizeof(uint64_t);

absl::StatusOr<npy::Array> ReadMember(Source& archive,
                                      const zip::Entry& entry) {
  zip::Member member(archive, entry);
  TK_ASSIGN_OR_RETURN(const std::string start,
                      ReadHead(member, npy::kMagic.size()));
  // As in numpy.load, a member is an array if it starts with the magic, even
  // without the extension.
  std::string_view name = entry.name;
  if (name.ends_with(npy::kExtension)) {
    name.remove_suffix(npy::kExtension.size());
  } else if (start != npy::kMagic) {
    return Error(Reason::kUnsupportedContent, "it is not an array");
  }
  return npy::ReadArray(member, std::string(name));
}

// An array for each entry.
absl::StatusOr<std::vector<npy::Array>> ReadArrays(
    Source& archive, std::span<const zip::Entry> entries, DecodeSink& sink) {
  uint64_t memory = 0;
  for (const zip::Entry& entry : entries)
    memory += kMemoryPerArray + entry.name.size();
  TK_RETURN_IF_ERROR(sink.Reserve(memory));
  std::vector<npy::Array> arrays;
  arrays.reserve(entries.size());
  std::set<std::string_view> names;
  for (const zip::Entry& entry : entries) {
    TK_ASSIGN_OR_RETURN(
        arrays.emplace_back(),
        About("member", entry.name, ReadMember(archive, entry)));
    if (const std::string& name = arrays.back().spec.name;
        !names.insert(name).second) {
      return Error(Reason::kUnsupportedContent, "it holds two arrays named {}",
                   Quote(name));
    }
  }
  return arrays;
}

// Text, and arrays in Fortran order, are inflated several times over.
absl::Status CheckWork(std::span<const npy::Array> arrays, uint64_t file_size) {
  uint64_t work = 0;
  for (const npy::Array& array : arrays) work += array.Work();
  if (work <= zip::MaxExpandedBytes(file_size)) return absl::OkStatus();
  return Error(Reason::kUnsupportedContent,
               "to convert its arrays is like reading {}; the limit for an "
               "archive of {} is {}",
               FormatBytes(work), FormatBytes(file_size),
               FormatBytes(zip::MaxExpandedBytes(file_size)));
}

// Completes the specs, and reserves the one window that the arrays share.
absl::Status Prepare(Source& archive, std::span<const zip::Entry> entries,
                     std::span<npy::Array> arrays, DecodeSink& sink) {
  uint64_t window = 0;
  for (size_t i = 0; i < arrays.size(); ++i) {
    zip::Member member(archive, entries[i]);
    TK_RETURN_IF_ERROR(
        About("member", entries[i].name, npy::CompleteSpec(arrays[i], member)));
    window = std::max(window, arrays[i].View().WindowBytes());
  }
  return sink.Reserve(window);
}

absl::Status AddMember(Source& archive, const zip::Entry& entry,
                       const npy::Array& array, DecodeSink& sink) {
  zip::Member member(archive, entry);
  if (entry.deflated || !array.header.in_place()) {
    TK_RETURN_IF_ERROR(npy::AddConverted(array, member, sink));
  } else {
    TK_RETURN_IF_ERROR(sink.AddInPlace(
        array.spec, entry.data.offset + array.header.data_offset));
  }
  return member.Verify();
}

class NpzSerializer final : public Serializer {
 public:
  FormatInfo Info() const override {
    return {.name = "npz",
            .description = "Named NumPy arrays in a zip archive",
            .extensions = {".npz"},
            .export_options = {kCompressOption}};
  }

  Match Recognize(const InputFile& /*file*/,
                  std::string_view probe) const override {
    const std::optional<zip::FirstEntry> first = zip::PeekFirstEntry(probe);
    return first && first->name.ends_with(npy::kExtension) ? Match::kLikely
                                                           : Match::kNo;
  }

  bool Advance(Survey& survey, Excerpts& file,
               DecodeSink& sink) const override {
    zip::SurveyMembers(
        survey, file, sink,
        [&](const zip::Entry& entry) -> std::optional<FileRange> {
          zip::Member member(file, entry);
          const absl::StatusOr<npy::Header> header =
              npy::ReadHeader(member, entry.size);
          if (!header.ok() || !header->in_place()) return std::nullopt;
          return FileRange{entry.data.offset + header->data_offset,
                           header->data_bytes};
        });
    return true;
  }

  absl::Status Decode(const InputFile& file, Source& bytes,
                      DecodeSink& sink) const override {
    TK_ASSIGN_OR_RETURN(const std::vector<zip::Entry> entries,
                        zip::ReadDirectory(bytes, sink));
    TK_ASSIGN_OR_RETURN(std::vector<npy::Array> arrays,
                        ReadArrays(bytes, entries, sink));
    TK_RETURN_IF_ERROR(CheckWork(arrays, file.size));
    TK_RETURN_IF_ERROR(Prepare(bytes, entries, arrays, sink));
    for (size_t i = 0; i < entries.size(); ++i) {
      absl::Status status = AddMember(bytes, entries[i], arrays[i], sink);
      if (ReasonOf(status) == Reason::kDamagedFile)
        return About("member", entries[i].name, status);
      if (!status.ok()) return status;
    }
    return absl::OkStatus();
  }

  Capacity Holds() const override { return npy::kCapacity; }

  absl::StatusOr<std::vector<EncodedFile>> Encode(
      BlobReader& blobs, std::span<const size_t> chosen,
      const EncodeOptions& options) const override {
    TK_ASSIGN_OR_RETURN(const bool compress,
                        options.Flag(kCompressOption, false));
    zip::Writer writer(blobs, compress);
    for (const size_t i : chosen) {
      const BlobSpec& tensor = blobs.specs()[i];
      TK_RETURN_IF_ERROR(
          writer.Add(tensor.name + std::string(npy::kExtension),
                     npy::WriteHeader(tensor.dtype, tensor.shape), i));
    }
    std::vector<EncodedFile> files;
    files.push_back({options.source_paths.empty()
                         ? options.stem + ".npz"
                         : options.source_paths.front(),
                     std::move(writer).Finish()});
    return files;
  }
};

}  // namespace
}  // namespace npz

std::unique_ptr<Serializer> MakeNpzSerializer() {
  return std::make_unique<npz::NpzSerializer>();
}

}  // namespace tensorkeep
