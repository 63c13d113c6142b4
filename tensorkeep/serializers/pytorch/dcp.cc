#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/names.h"
#include "tensorkeep/serializers/file_names.h"
#include "tensorkeep/serializers/formats.h"
#include "tensorkeep/serializers/pytorch/checkpoint.h"
#include "tensorkeep/serializers/pytorch/dcp_tensors.h"

namespace tensorkeep {

namespace pytorch {
namespace {

constexpr std::string_view kDcpFormatName = "pytorch.dcp";

// An item's pickle and headers, or its directory, fit in this much.
constexpr uint64_t kItemEdgeBytes = 4 * kKiB;

// Puts the storages of the item before the cuts that there are.
absl::Status CutItem(Source& file, FileRange item, Heap& heap, Survey& survey) {
  RangeSource archive(file, item.offset, item.size);
  TK_ASSIGN_OR_RETURN(
      const std::vector<zip::Entry> storages,
      zip::FindMembers(archive, heap, [](std::string_view name) {
        return name.ends_with("/data/0");
      }));
  if (storages.size() != 1 || survey.cuts.size() + 2 > Survey::kMaxCuts)
    return absl::OkStatus();
  const FileRange data = storages.front().data;
  survey.cuts.insert(survey.cuts.begin(),
                     {item.offset + data.offset, item.offset + data.end()});
  return absl::OkStatus();
}

class DcpSerializer final : public Serializer {
 public:
  FormatInfo Info() const override {
    return {.name = std::string(kDcpFormatName),
            .description =
                "A folder of torch.distributed.checkpoint: .metadata, and "
                ".distcp files",
            .can_encode = false};
  }

  Match Recognize(const InputFile& file,
                  std::string_view probe) const override {
    if (HasExtension(file.path, kRankExtension)) return Match::kLikely;
    return BaseNameOf(file.path) == kIndexName && IsDcpIndex(probe)
               ? Match::kCertain
               : Match::kNo;
  }

  // Only the end of an item tells where it starts, so this goes backwards. The
  // bookmark has the end of the next item, and how often that was tried.
  bool Advance(Survey& survey, Excerpts& file,
               DecodeSink& sink) const override {
    if (!zip::PeekFirstEntry(ReadHead(file, kProbeBytes).value_or("")))
      return false;
    survey.bookmark.resize(2);
    uint64_t& end = survey.bookmark[0];
    uint64_t& tries = survey.bookmark[1];
    if (end == 0 || end > file.size()) end = file.size();
    Heap heap(sink);
    absl::StatusOr<uint64_t> start;
    for (; end > 0; end = *start, tries = 0) {
      RangeSource earlier(file, 0, end);
      start = zip::FindStartOfLast(earlier);
      heap.Clear();
      if (!start.ok() ||
          !CutItem(file, {*start, end - *start}, heap, survey).ok())
        break;
    }
    if (end == 0 || !file.TakeMiss() || ++tries > 2) return true;
    const auto want_around = [&](uint64_t edge) {
      survey.Want({edge - std::min(edge, kItemEdgeBytes), 2 * kItemEdgeBytes},
                  file.size());
    };
    want_around(end);
    if (start.ok()) want_around(*start);
    return true;
  }

  // The index gives the blobs, and the ranks' files only hold their bytes.
  absl::Status Decode(const InputFile& file, Source& bytes,
                      DecodeSink& sink) const override {
    if (HasExtension(file.path, kRankExtension)) {
      if (std::ranges::binary_search(
              sink.Paths(),
              std::string(FolderOf(file.path)).append(kIndexName)))
        return absl::OkStatus();
      if (file.size == 0) return NoTensors();
      return Error(Reason::kUnsupportedContent,
                   "the file {} that describes it was not pushed", kIndexName);
    }
    Heap heap(sink);
    Cursor in(bytes);
    Pickle pickle;
    TK_RETURN_IF_ERROR(ReadPickle(in, heap, pickle));
    TK_ASSIGN_OR_RETURN(const std::vector<DcpEntry> entries,
                        ReadDcpIndex(pickle, heap));
    return AddDcpTensors(file.path, entries, heap, sink);
  }

  absl::StatusOr<std::vector<ShardGroup>> GroupShards(
      std::span<const FolderEntry> entries,
      const Opener& /*open*/) const override {
    std::map<std::string_view, std::vector<size_t>> folders;
    for (size_t i = 0; i < entries.size(); ++i) {
      const std::string& path = entries[i].path;
      if (entries[i].format == kDcpFormatName &&
          (HasExtension(path, kRankExtension) ||
           BaseNameOf(path) == kIndexName))
        folders[FolderOf(path)].push_back(i);
    }
    std::vector<ShardGroup> groups;
    for (auto& [folder, files] : folders) {
      // A trainer saves its optimizer in such a folder too, beside its model's.
      const bool of_optimizer =
          !folder.empty() &&
          BaseNameOf(folder.substr(0, folder.size() - 1)).starts_with("optim");
      groups.push_back({std::string(folder).append(kIndexName),
                        of_optimizer ? "optimizer.distcp" : "model.distcp",
                        std::move(files)});
    }
    return groups;
  }
};

}  // namespace
}  // namespace pytorch

std::unique_ptr<Serializer> MakePytorchDcpSerializer() {
  return std::make_unique<pytorch::DcpSerializer>();
}

}  // namespace tensorkeep
