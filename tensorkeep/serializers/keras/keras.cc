#include <algorithm>
#include <memory>
#include <optional>
#include <set>
#include <utility>
#include <vector>
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/serializers/file_names.h"
#include "tensorkeep/serializers/formats.h"
#include "tensorkeep/serializers/hdf5/datasets.h"
#include "tensorkeep/serializers/reorder.h"
#include "tensorkeep/serializers/shard_index.h"
#include "tensorkeep/serializers/zip/directory.h"

namespace tensorkeep {

namespace keras {
namespace {

// The member of a .keras archive that has the weights.
constexpr std::string_view kWeightsMember = "model.weights.h5";

// HDF5 puts its structures between the datasets, in blocks of this size.
constexpr uint64_t kSurveyPageBytes = 2 * kKiB;

absl::StatusOr<FileRange> FindWeights(Source& file, Heap& heap) {
  TK_ASSIGN_OR_RETURN(const std::string start,
                      ReadHead(file, hdf5::kSignature.size()));
  if (!zip::PeekFirstEntry(start)) return FileRange{0, file.size()};
  TK_ASSIGN_OR_RETURN(const std::vector<zip::Entry> found,
                      zip::FindMembers(file, heap, [](std::string_view name) {
                        return name.starts_with("model.weights.");
                      }));
  if (found.empty()) return NoTensors();
  if (found.size() > 1 || found.front().name != kWeightsMember ||
      found.front().deflated) {
    return Error(
        Reason::kUnsupportedContent,
        "its weights are not one uncompressed {}, as Keras writes them",
        kWeightsMember);
  }
  return found.front().data;
}

// Their offsets count from the start of `file`.
absl::StatusOr<std::vector<hdf5::Dataset>> FindTensors(
    Source& file, hdf5::File::Purpose purpose, Findings& findings, Heap& heap) {
  TK_ASSIGN_OR_RETURN(const FileRange range, FindWeights(file, heap));
  RangeSource weights(file, range.offset, range.size);
  hdf5::File opened(weights, heap, purpose);
  TK_ASSIGN_OR_RETURN(std::vector<hdf5::Dataset> datasets,
                      hdf5::FindDatasets(opened, findings));
  uint64_t total = 0;
  for (hdf5::Dataset& dataset : datasets) {
    dataset.offset += range.offset;
    total += dataset.spec.bytes;
    if (total > zip::MaxExpandedBytes(file.size())) {
      return Error(Reason::kUnsupportedContent,
                   "its datasets repeat their bytes for more than {}",
                   FormatBytes(zip::MaxExpandedBytes(file.size())));
    }
  }
  return datasets;
}

// Notes the pages that a reader looked for in vain.
class MissNoter final : public Source {
 public:
  explicit MissNoter(Excerpts& file) : file_(file) {}

  uint64_t size() const override { return file_.size(); }
  absl::StatusOr<Bytes> ReadAt(uint64_t offset) override {
    absl::StatusOr<Bytes> bytes = file_.ReadAt(offset);
    if (!bytes.ok()) pages.insert(offset / kSurveyPageBytes);
    return bytes;
  }

  std::set<uint64_t> pages;

 private:
  Excerpts& file_;
};

class KerasSerializer final : public Serializer {
 public:
  // It claims no extension: not every .h5 file starts with its superblock.
  FormatInfo Info() const override {
    return {.name = "keras",
            .description =
                "Weights in HDF5 (.h5, .hdf5, .keras), or shards with an index",
            .can_encode = false,
            .shard_extensions = {".h5"},
            .index_names_blobs = false};
  }

  // HDF5 under another name, such as netCDF, is seldom a model.
  Match Recognize(const InputFile& file,
                  std::string_view probe) const override {
    const bool archive = HasExtension(file.path, ".keras");
    if (archive && zip::PeekFirstEntry(probe)) return Match::kCertain;
    const bool named = archive || HasExtension(file.path, ".h5") ||
                       HasExtension(file.path, ".hdf5");
    return named && probe.starts_with(hdf5::kSignature) ? Match::kCertain
                                                        : Match::kNo;
  }

  // Each round walks the file afresh, and gets one step further along every
  // path. The bookmark has the pages that it takes.
  bool Advance(Survey& survey, Excerpts& file,
               DecodeSink& sink) const override {
    MissNoter noter(file);
    Heap heap(sink);
    Findings findings;
    const auto datasets =
        FindTensors(noter, hdf5::File::Purpose::kSurvey, findings, heap);
    if (datasets.ok()) {
      survey.cuts.clear();
      for (const hdf5::Dataset& dataset : *datasets)
        survey.CutAround({dataset.offset, dataset.spec.bytes});
    }
    std::set<uint64_t> pages(survey.bookmark.begin(), survey.bookmark.end());
    const size_t known = pages.size();
    pages.merge(noter.pages);
    survey.bookmark.assign(pages.begin(), pages.end());
    const auto want = [&](uint64_t page) {
      return survey.Want({page * kSurveyPageBytes, kSurveyPageBytes},
                         file.size());
    };
    if (pages.size() > known && !std::ranges::all_of(pages, want))
      survey.wanted.clear();
    return true;
  }

  absl::Status Decode(const InputFile& /*file*/, Source& bytes,
                      DecodeSink& sink) const override {
    Heap heap(sink);
    Findings findings;
    TK_ASSIGN_OR_RETURN(
        std::vector<hdf5::Dataset> datasets,
        FindTensors(bytes, hdf5::File::Purpose::kDecode, findings, heap));
    TK_RETURN_IF_ERROR(findings.Report(datasets.size(), sink));
    for (auto& [spec, offset, big_endian] : datasets) {
      RangeSource elements(bytes, offset, spec.bytes);
      SwappedSource swapped(elements, spec.dtype);
      TK_RETURN_IF_ERROR(big_endian
                             ? sink.AddConverted(std::move(spec), swapped)
                             : sink.AddInPlace(std::move(spec), offset));
    }
    return absl::OkStatus();
  }

  // Keras's own index of "m_00000.weights.h5" and so on is "m.weights.json".
  absl::StatusOr<std::vector<ShardGroup>> GroupShards(
      std::span<const FolderEntry> entries, const Opener& open) const override {
    std::vector<ShardGroup> groups;
    if (std::ranges::count(entries, Info().name, &FolderEntry::format) == 0)
      return groups;
    const ShardIndexReader reader(entries);
    for (size_t i = 0; i < entries.size(); ++i) {
      const FolderEntry& entry = entries[i];
      if (!entry.path.ends_with(".weights.json") || entry.no_decode ||
          !entry.format.empty())
        continue;
      absl::StatusOr<ShardIndex> index = reader.Read(entry.path, *open(i));
      // Such a name may be that of any other weights, as of classes.
      if (ReasonOf(index.status()) == Reason::kDamagedFile) continue;
      TK_RETURN_IF_ERROR(About("file", entry.path, index.status()));
      if (!index->missing_shard.empty()) {
        return Error(Reason::kMissingShard, "file {}: shard {} is missing",
                     Quote(entry.path), Quote(index->missing_shard));
      }
      if (index->shards.empty()) continue;
      index->shards.push_back(i);
      groups.push_back({entry.path, fmt::format("{}.h5", StemOf(entry.path)),
                        std::move(index->shards)});
    }
    return groups;
  }
};

}  // namespace
}  // namespace keras

std::unique_ptr<Serializer> MakeKerasSerializer() {
  return std::make_unique<keras::KerasSerializer>();
}

}  // namespace tensorkeep
