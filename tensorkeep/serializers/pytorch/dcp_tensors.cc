#include "tensorkeep/serializers/pytorch/dcp_tensors.h"

#include <algorithm>
#include <deque>
#include <map>
#include <memory>
#include <ranges>
#include <utility>
#include <vector>
#include "tensorkeep/base/error.h"
#include "tensorkeep/serializers/pytorch/storages.h"
#include "tensorkeep/serializers/zip/member.h"

namespace tensorkeep::pytorch {
namespace {

constexpr uint64_t kMemoryPerShard = 1536;

// It outlives the checkpoint that it was found in.
struct Shard {
  std::string path;
  zip::Entry storage;  // Within the rank's file.
  TensorView tensor;   // Its storage is the one above.
  Box box;
};

struct Whole {
  BlobSpec spec;
  std::vector<const Shard*> shards;
  absl::Status flaw;  // Why it cannot be had.
};

// Shards that follow one another in the first dimension.
using ShardRun = std::span<const Shard* const>;

class ShardSource final : public Source {
 public:
  ShardSource(std::unique_ptr<Source> file, const Shard& shard)
      : file_(std::move(file)),
        storage_(*file_, shard.storage),
        bytes_(storage_, shard.tensor) {}

  uint64_t size() const override { return bytes_.size(); }
  absl::StatusOr<Bytes> ReadAt(uint64_t offset) override {
    return bytes_.ReadAt(offset);
  }

 private:
  const std::unique_ptr<Source> file_;
  zip::Member storage_;
  TensorSource bytes_;
};

bool Continues(const Box& before, const Box& after) {
  return !before.start.empty() &&
         after.start[0] == before.start[0] + before.shape[0] &&
         std::ranges::equal(std::span(before.start).subspan(1),
                            std::span(after.start).subspan(1)) &&
         std::ranges::equal(std::span(before.shape).subspan(1),
                            std::span(after.shape).subspan(1));
}

// A tile for each shard, unless there are more than a blob can have. It sorts
// them.
std::vector<ShardRun> GroupIntoTiles(std::vector<const Shard*>& shards) {
  std::ranges::sort(shards, [](const Shard* a, const Shard* b) {
    return std::ranges::lexicographical_compare(
        std::views::reverse(a->box.start), std::views::reverse(b->box.start));
  });
  const size_t most = shards.size() <= kMaxTilesPerBlob
                          ? 1
                          : 2 * shards.size() / kMaxTilesPerBlob;
  std::vector<ShardRun> runs;
  for (ShardRun rest = shards; !rest.empty();
       rest = rest.subspan(runs.back().size())) {
    size_t count = 1;
    while (count < std::min(most, rest.size()) &&
           Continues(rest[count - 1]->box, rest[count]->box))
      ++count;
    runs.push_back(rest.first(count));
  }
  return runs;
}

Box BoxOf(ShardRun run) {
  Box box = run.front()->box;
  for (const Shard* shard : run.subspan(1)) box.shape[0] += shard->box.shape[0];
  return box;
}

absl::Status CheckCover(const BlobSpec& spec, std::span<const ShardRun> runs) {
  if (runs.size() > kMaxTilesPerBlob)
    return Error(Reason::kUnsupportedContent, "it has more than {} tiles",
                 kMaxTilesPerBlob);
  std::vector<Box> boxes;
  uint64_t covered = 0;
  for (const ShardRun run : runs) {
    const Box box = BoxOf(run);
    if (std::ranges::any_of(
            boxes, [&](const Box& other) { return Overlap(box, other); })) {
      return Error(Reason::kUnsupportedContent, "its shards overlap");
    }
    boxes.push_back(box);
    for (const Shard* shard : run) covered += shard->tensor.spec.bytes;
  }
  if (covered == spec.bytes) return absl::OkStatus();
  return Error(Reason::kUnsupportedContent,
               "its shards have only {} of its {} bytes", covered, spec.bytes);
}

class Gatherer {
 public:
  Gatherer(std::string_view index_path, Heap& heap, DecodeSink& sink)
      : files_(index_path, sink), heap_(heap), item_heap_(sink), sink_(sink) {}

  absl::Status Run(std::span<const DcpEntry> entries) {
    for (const DcpEntry& entry : entries) {
      if (!entry.shape) continue;
      by_entry_[&entry] = wholes_.size();
      wholes_.push_back(
          {{.name = std::string(entry.name.substr(0, kMaxBlobNameBytes + 1)),
            .shape = *entry.shape}});
      TK_RETURN_IF_ERROR(
          heap_.Take(kMemoryPerShard + 3 * wholes_.back().spec.name.size()));
    }
    TK_ASSIGN_OR_RETURN(const auto items, InFileOrder(entries));
    for (const auto& [entry, item] : items)
      TK_RETURN_IF_ERROR(ReadItem(*entry, *item));

    std::vector<Whole> sound;
    for (Whole& whole : wholes_) {
      if (whole.flaw.ok()) whole.flaw = Complete(whole);
      TK_RETURN_IF_ERROR(
          About("tensor", whole.spec.name,
                findings_.SkipIfUnsupported(whole.spec.name, whole.flaw)));
      if (whole.flaw.ok()) sound.push_back(std::move(whole));
    }
    MakeNamesDistinct(sound);
    TK_RETURN_IF_ERROR(ReserveForConversions());
    TK_RETURN_IF_ERROR(findings_.Report(sound.size(), sink_));
    for (Whole& whole : sound) TK_RETURN_IF_ERROR(Add(whole));
    return absl::OkStatus();
  }

 private:
  absl::Status ReadItem(const DcpEntry& entry, const DcpItem& item) {
    TK_ASSIGN_OR_RETURN(RangeSource bytes, files_.Open(item));
    const absl::Status status = ReadShards(entry, item, bytes);
    if (ReasonOf(status) != Reason::kUnsupportedContent) {
      return About("shard", files_.PathOf(item),
                   About("item", entry.name, status));
    }
    if (!entry.shape) return findings_.SkipIfUnsupported(entry.name, status);
    wholes_[by_entry_[&entry]].flaw.Update(status);
    return absl::OkStatus();
  }

  absl::Status ReadShards(const DcpEntry& entry, const DcpItem& item,
                          Source& bytes) {
    if (item.transformed)
      return Error(Reason::kUnsupportedContent,
                   "an extension has transformed its bytes");
    item_heap_.Clear();
    Checkpoint saved;
    TK_RETURN_IF_ERROR(ReadCheckpoint(bytes, item_heap_, saved));
    TK_ASSIGN_OR_RETURN(
        std::vector<TensorView> tensors,
        FindTensors(saved, {entry.name, true}, bytes, findings_, item_heap_));
    if (entry.shape &&
        (tensors.size() != 1 || tensors.front().spec.quantization)) {
      return Error(Reason::kUnsupportedContent,
                   "one of its shards is no plain tensor");
    }
    for (TensorView& tensor : tensors) {
      TK_RETURN_IF_ERROR(heap_.Take(
          2 * kMemoryPerShard + item.file.size() + 4 * tensor.spec.name.size() +
          2 * tensor.storage->name.size() +
          8 * tensor.spec.shape.size() * sizeof(uint64_t) +
          (tensor.spec.origin ? 2 * tensor.spec.origin->type.size() : 0) +
          (tensor.spec.quantization
               ? 32 * tensor.spec.quantization->scales.size()
               : 0)));
      const Box box = entry.shape ? Box{item.start, tensor.spec.shape}
                                  : Box::Whole(tensor.spec.shape);
      // A tensor within another value is a whole one.
      Whole& whole = entry.shape ? wholes_[by_entry_[&entry]]
                                 : wholes_.emplace_back(Whole{tensor.spec});
      Shard& shard = shards_.emplace_back(
          Shard{files_.PathOf(item), *tensor.storage, std::move(tensor), box});
      shard.storage.data.offset += item.range.offset;
      shard.tensor.storage = &shard.storage;
      whole.shards.push_back(&shard);
    }
    return absl::OkStatus();
  }

  // Fills in the spec, and leaves out the empty shards.
  static absl::Status Complete(Whole& whole) {
    BlobSpec& spec = whole.spec;
    TK_RETURN_IF_ERROR(CheckFoundName(spec.name));
    if (whole.shards.empty())
      return Error(Reason::kUnsupportedContent, "it has no shard");
    spec.dtype = whole.shards.front()->tensor.spec.dtype;
    if (InfoOf(spec.dtype).block_elements > 1)
      return Error(Reason::kUnsupportedContent, "its elements are packed");
    TK_ASSIGN_OR_RETURN(spec.bytes,
                        OrDamaged(ByteSize(spec.dtype, spec.shape)));
    TK_RETURN_IF_ERROR(CheckDecoded(spec));
    std::erase_if(whole.shards, [](const Shard* shard) {
      return shard->tensor.spec.bytes == 0;
    });
    for (const Shard* shard : whole.shards) {
      if (shard->tensor.spec.dtype != spec.dtype ||
          !shard->box.FitsIn(spec.shape)) {
        return Error(Reason::kDamagedFile,
                     "a shard of {} at {} does not fit {}",
                     shard->tensor.spec.TypeText(),
                     FormatShape(shard->box.start), spec.TypeText());
      }
      if (!LiesInPlace(shard->tensor) && !shard->tensor.view.ReadsForwards()) {
        return Error(Reason::kUnsupportedContent,
                     "one of its shards overlaps itself");
      }
    }
    return CheckCover(spec, GroupIntoTiles(whole.shards));
  }

  absl::Status ReserveForConversions() {
    const uint64_t limit = zip::MaxExpandedBytes(files_.total_bytes());
    uint64_t work = 0;
    uint64_t window = 0;
    for (const Shard& shard : shards_) {
      const TensorView& tensor = shard.tensor;
      const bool converted = !LiesInPlace(tensor);
      work +=
          std::max(tensor.spec.bytes,
                   converted ? tensor.view.Passes() * tensor.span.end() : 0);
      if (converted) window = std::max(window, tensor.view.WindowBytes());
      if (work > limit)
        return Error(Reason::kUnsupportedContent,
                     "its shards repeat their storages for more than {}",
                     FormatBytes(limit));
    }
    // One shard is opened before the last is closed.
    return sink_.Reserve(2 * window);
  }

  absl::Status Add(Whole& whole) {
    if (whole.shards.empty()) return sink_.AddInPlace(std::move(whole.spec), 0);
    std::vector<TileSource> tiles;
    for (const ShardRun run : GroupIntoTiles(whole.shards)) {
      const Shard& first = *run.front();
      TileSource& tile = tiles.emplace_back(
          TileSource{BoxOf(run), first.path,
                     first.storage.data.offset + first.tensor.span.offset});
      if (run.size() > 1 || !LiesInPlace(first.tensor))
        tile.convert = [this, run] { return OpenRun(run); };
    }
    return sink_.AddTiles(std::move(whole.spec), tiles);
  }

  std::unique_ptr<Source> OpenRun(ShardRun run) {
    std::vector<uint64_t> ends;
    for (const Shard* shard : run)
      ends.push_back((ends.empty() ? 0 : ends.back()) +
                     shard->tensor.spec.bytes);
    return std::make_unique<ChainSource>(
        std::move(ends), [this, run](size_t index) {
          return ChainSource::Link{std::make_unique<ShardSource>(
              sink_.OpenOther(run[index]->path), *run[index])};
        });
  }

  RankFiles files_;
  Heap& heap_;
  Heap item_heap_;  // For the one item that is being read.
  DecodeSink& sink_;
  Findings findings_;
  std::deque<Shard> shards_;
  std::deque<Whole> wholes_;
  std::map<const DcpEntry*, size_t> by_entry_;
};

}  // namespace

absl::Status AddDcpTensors(std::string_view index_path,
                           std::span<const DcpEntry> entries, Heap& heap,
                           DecodeSink& sink) {
  return Gatherer(index_path, heap, sink).Run(entries);
}

}  // namespace tensorkeep::pytorch
