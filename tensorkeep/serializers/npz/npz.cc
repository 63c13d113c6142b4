#include <algorithm>
#include <memory>
#include <set>
#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/serializers/findings.h"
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

// Memory for an array, besides its name and shape.
constexpr uint64_t kMemoryPerArray = 2 * sizeof(npy::Array) + 128;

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

struct Found {
  const zip::Entry* entry;
  npy::Array array;
};

absl::StatusOr<std::vector<Found>> ReadArrays(
    Source& archive, std::span<const zip::Entry> entries, Findings& findings,
    Heap& heap) {
  std::vector<Found> all;
  std::set<std::string> names;
  for (const zip::Entry& entry : entries) {
    TK_RETURN_IF_ERROR(heap.Take(kMemoryPerArray + 2 * entry.name.size()));
    absl::StatusOr<npy::Array> array = ReadMember(archive, entry);
    if (!array.ok()) {
      TK_RETURN_IF_ERROR(
          About("member", entry.name,
                findings.SkipIfUnsupported(entry.name, array.status())));
      continue;
    }
    if (!names.insert(array->spec.name).second) {
      return Error(Reason::kUnsupportedContent, "it holds two arrays named {}",
                   Quote(array->spec.name));
    }
    TK_RETURN_IF_ERROR(
        heap.Take(4 * array->spec.shape.size() * sizeof(uint64_t)));
    all.push_back({&entry, *std::move(array)});
  }
  return all;
}

// Text, and arrays in Fortran order, are inflated several times over.
absl::Status CheckWork(std::span<const Found> all, uint64_t file_size) {
  uint64_t work = 0;
  for (const Found& found : all) work += found.array.Work();
  if (work <= zip::MaxExpandedBytes(file_size)) return absl::OkStatus();
  return Error(Reason::kUnsupportedContent,
               "to convert its arrays is like reading {}; the limit for an "
               "archive of {} is {}",
               FormatBytes(work), FormatBytes(file_size),
               FormatBytes(zip::MaxExpandedBytes(file_size)));
}

// Completes the specs, skips the text that turns out to be none, and reserves
// the one window that the arrays share.
absl::Status Prepare(Source& archive, std::vector<Found>& all,
                     Findings& findings, DecodeSink& sink) {
  uint64_t window = 0;
  for (auto& [entry, array] : all) {
    zip::Member member(archive, *entry);
    const absl::Status status = npy::CompleteSpec(array, member);
    if (ReasonOf(status) == Reason::kUnsupportedContent) {
      findings.Skip(std::exchange(entry, nullptr)->name, MessageOf(status));
      continue;
    }
    TK_RETURN_IF_ERROR(About("member", entry->name, status));
    window = std::max(window, array.View().WindowBytes());
  }
  std::erase_if(all, [](const Found& found) { return found.entry == nullptr; });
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
    Heap heap(sink);
    zip::SurveyMembers(
        survey, file, heap,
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
    Heap heap(sink);
    TK_ASSIGN_OR_RETURN(const std::vector<zip::Entry> entries,
                        zip::ReadDirectory(bytes, heap));
    if (entries.empty()) return absl::OkStatus();
    Findings findings;
    TK_ASSIGN_OR_RETURN(std::vector<Found> all,
                        ReadArrays(bytes, entries, findings, heap));
    TK_RETURN_IF_ERROR(CheckWork(all, file.size));
    TK_RETURN_IF_ERROR(Prepare(bytes, all, findings, sink));
    TK_RETURN_IF_ERROR(findings.Report(all.size(), sink));
    for (const auto& [entry, array] : all) {
      absl::Status status = AddMember(bytes, *entry, array, sink);
      if (ReasonOf(status) == Reason::kDamagedFile)
        return About("member", entry->name, status);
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
