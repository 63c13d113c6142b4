#include "tensorkeep/serializers/shards.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>
#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/text.h"
#include "tensorkeep/serializers/shard_index.h"
#include "tensorkeep/tensor/conventions/weights_name.h"

namespace tensorkeep {
namespace {

using State = Shards::State;

// The first shard number that is missing from a series of `count`. Numbering
// starts at 1 or at 0.
std::optional<uint64_t> FindHole(const std::set<uint64_t>& numbers,
                                 uint64_t count) {
  uint64_t due = std::min<uint64_t>(*numbers.begin(), 1);
  for (const uint64_t number : numbers) {
    if (number != due) return due;
    ++due;
  }
  return numbers.size() < count ? std::optional(due) : std::nullopt;
}

// Treats "model-00001.safetensors" as a shard whose total count is unknown,
// which is recorded as 0.
void TakeBareNumber(WeightsName& name) {
  const size_t dash = name.stem.rfind('-');
  if (dash == std::string::npos || name.is_index) return;
  const std::optional<uint64_t> number = ParseUint(name.stem.substr(dash + 1));
  name.stem.resize(dash);
  if (number && name.is_model()) name.shard = {.number = *number};
}

class Finder {
 public:
  Finder(const FormatInfo& format, std::span<const FolderEntry> entries)
      : format_(format), entries_(entries), indexed_(entries.size()) {}

  absl::Status AddIndexed(const Serializer::Opener& open) {
    // A format with no extension of its own claims an index only if the folder
    // has a file of that format: "data.bin.index.json" could be anything.
    if (format_.extensions.empty() &&
        std::ranges::count(entries_, format_.name, &FolderEntry::format) == 0)
      return absl::OkStatus();
    const ShardIndexReader reader(entries_);
    for (size_t i = 0; i < entries_.size(); ++i) {
      const FolderEntry& entry = entries_[i];
      const std::optional<WeightsName> name = NameOf(entry);
      if (!name || !name->is_index || entry.no_decode || !entry.format.empty())
        continue;
      absl::StatusOr<ShardIndex> index = reader.Read(entry.path, *open(i));
      if (ReasonOf(index.status()) == Reason::kDamagedFile) {
        found_.push_back(
            {.head = i, .state = State::kBroken, .flaw = index.status()});
        continue;
      }
      TK_RETURN_IF_ERROR(About("file", entry.path, index.status()));
      AddIndex(i, *std::move(index));
    }
    return absl::OkStatus();
  }

  // Groups the files that no index names by the shard numbers in their names.
  void AddNumbered() {
    struct Series {
      std::vector<size_t> shards;
      std::set<uint64_t> numbers;
    };
    std::map<std::pair<std::string, uint64_t>, Series> all;
    for (size_t i = 0; i < entries_.size(); ++i) {
      std::optional<WeightsName> name = NameOf(entries_[i]);
      if (name && !name->shard) TakeBareNumber(*name);
      if (indexed_[i] || !name || !name->shard) continue;
      Series& series =
          all[{name->folder + name->PlainName(), name->shard->count}];
      series.shards.push_back(i);
      series.numbers.insert(name->shard->number);
    }
    for (auto& [key, series] : all) {
      if (std::ranges::none_of(series.shards,
                               [&](size_t shard) { return IsDecoded(shard); }))
        continue;
      AddSeries(std::move(series.shards), series.numbers, key.second);
    }
  }

  std::vector<Shards> Finish() && { return std::move(found_); }

 private:
  // nullopt unless it is named like a file of the format, or like its index.
  std::optional<WeightsName> NameOf(const FolderEntry& entry) const {
    std::optional<WeightsName> name = WeightsName::Parse(entry.path);
    if (name &&
        std::ranges::count(format_.shard_extensions, name->extension) == 0)
      name.reset();
    return name;
  }

  bool IsDecoded(size_t entry) const {
    return entries_[entry].format == format_.name;
  }

  void AddIndex(size_t head, ShardIndex index) {
    if (index.shards.empty() && index.missing_shard.empty()) return;
    Shards& added = found_.emplace_back(Shards{head, std::move(index.shards)});
    for (const size_t shard : added.shards) indexed_[shard] = true;
    const bool unchecked = std::ranges::any_of(
        added.shards, [&](size_t shard) { return entries_[shard].no_decode; });
    if (!index.missing_shard.empty() && !unchecked) {
      added.state = State::kBroken;
      added.flaw = Error(Reason::kMissingShard, "shard {} is missing",
                         Quote(index.missing_shard));
    } else if (!MarkIfPartlyKept(added)) {
      // transformers reads whole shards, in order of path, whatever the index
      // says of each tensor.
      const std::string repeat = FindRepeatedName(added.shards, entries_);
      if (!format_.index_names_blobs) index.misplaced.clear();
      added.remark = repeat.empty() ? std::move(index.misplaced)
                                    : repeat + "; the later one counts";
    }
  }

  void AddSeries(std::vector<size_t> shards, const std::set<uint64_t>& numbers,
                 uint64_t count) {
    const std::optional<uint64_t> hole = FindHole(numbers, count);
    if (!hole && shards.size() == 1) return;
    // With no count, the numbers may be the steps of a training run.
    if (count == 0 &&
        (shards.size() == 1 || !FindRepeatedName(shards, entries_).empty()))
      return;
    const size_t head = shards.front();
    Shards& added = found_.emplace_back(Shards{head, std::move(shards)});
    if (hole) {
      added.state = State::kBroken;
      added.flaw = Error(Reason::kMissingShard,
                         "no index names it, and shard {} of {} is missing",
                         *hole, std::max(count, *numbers.rbegin()));
      return;
    }
    if (MarkIfPartlyKept(added)) return;
    // The ranks of a tensor-parallel model each have a part of every tensor.
    if (const std::string repeat = FindRepeatedName(added.shards, entries_);
        !repeat.empty()) {
      added.state = State::kApart;
      added.remark = repeat + ", so each shard is a weight set of its own";
      return;
    }
    added.remark = fmt::format(
        "no index names it; by their names, {} shards are one weight set",
        added.shards.size());
  }

  bool MarkIfPartlyKept(Shards& group) const {
    const auto is_decoded = [&](size_t shard) { return IsDecoded(shard); };
    const auto kept = std::ranges::find_if_not(group.shards, is_decoded);
    if (kept == group.shards.end()) return false;
    group.state = State::kPartlyKept;
    if (std::ranges::any_of(group.shards, is_decoded)) {
      group.remark = fmt::format(
          "its model gives no tensors, since shard {} is not decoded",
          Quote(entries_[*kept].path));
    }
    return true;
  }

  const FormatInfo& format_;
  std::span<const FolderEntry> entries_;
  std::vector<bool> indexed_;
  std::vector<Shards> found_;
};

}  // namespace

std::string FindRepeatedName(std::span<const size_t> files,
                             std::span<const FolderEntry> entries) {
  std::unordered_map<std::string_view, size_t> homes;
  for (const size_t file : files) {
    for (const std::string_view name : entries[file].blob_names) {
      const auto [home, added] = homes.emplace(name, file);
      if (added) continue;
      return fmt::format("tensor {} is in both {} and {}", Quote(name),
                         Quote(entries[home->second].path),
                         Quote(entries[file].path));
    }
  }
  return "";
}

absl::StatusOr<std::vector<Shards>> FindShards(
    const FormatInfo& format, std::span<const FolderEntry> entries,
    const Serializer::Opener& open) {
  if (format.shard_extensions.empty()) return std::vector<Shards>();
  Finder finder(format, entries);
  TK_RETURN_IF_ERROR(finder.AddIndexed(open));
  finder.AddNumbered();
  return std::move(finder).Finish();
}

}  // namespace tensorkeep
