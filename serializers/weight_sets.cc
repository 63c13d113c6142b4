// Registry's view of a folder: its weight sets, and their order.

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "tensorkeep/serializers/file_names.h"
#include "tensorkeep/serializers/registry.h"
#include "tensorkeep/tensor/error.h"
#include "tensorkeep/tensor/names.h"

namespace tensorkeep {
namespace {

// The usual names of a model come first, and last those of what only goes with
// one: a trainer's state, or llama.cpp's vision projector.
int RankOfName(std::string_view name) {
  if (name.starts_with("model.") || name.starts_with("pytorch_model."))
    return 0;
  const bool companion =
      name.starts_with("mmproj") || name.starts_with("optimizer") ||
      name.starts_with("rng_state") || name.starts_with("random_states");
  return companion ? 2 : 1;
}

// Lower comes first: by depth, then the name's rank, then the fewest variant
// marks (`.fp16`), then the shortest name.
auto Plainness(const ShardGroup& group) {
  return std::tuple(std::ranges::count(group.name, '/'),
                    RankOfName(group.plain_name),
                    std::ranges::count(group.plain_name, '.'),
                    group.plain_name.size(), std::string_view(group.name));
}

void SortPlainestFirst(std::vector<ShardGroup>& groups) {
  std::ranges::sort(groups, {}, Plainness);
}

absl::Status CheckNamesDistinct(const ShardGroup& group,
                                std::span<const FolderEntry> entries) {
  std::unordered_map<std::string_view, size_t> homes;
  for (const size_t file : group.files) {
    for (const std::string_view name : entries[file].blob_names) {
      const auto [home, added] = homes.emplace(name, file);
      if (added) continue;
      return Error(Reason::kDamagedFile,
                   "file {}: tensor {} is in both {} and {}", Quote(group.name),
                   Quote(name), Quote(entries[home->second].path),
                   Quote(entries[file].path));
    }
  }
  return absl::OkStatus();
}

// Completes `sharded` with a set for each other file of `format`. A file is in
// one set only: of two indexes that share a shard, the plainer has it.
absl::StatusOr<std::vector<ShardGroup>> SetsOfFormat(
    std::string_view format, std::vector<ShardGroup> sharded,
    std::span<const FolderEntry> entries) {
  std::vector<ShardGroup> sets;
  std::vector<bool> taken(entries.size());
  SortPlainestFirst(sharded);
  for (ShardGroup& group : sharded) {
    if (std::ranges::any_of(group.files,
                            [&](size_t file) -> bool { return taken[file]; })) {
      continue;
    }
    TK_RETURN_IF_ERROR(CheckNamesDistinct(group, entries));
    for (const size_t file : group.files) taken[file] = true;
    sets.push_back(std::move(group));
  }
  for (size_t file = 0; file < entries.size(); ++file) {
    const FolderEntry& entry = entries[file];
    if (taken[file] || entry.format != format) continue;
    sets.push_back({entry.path, std::string(BaseNameOf(entry.path)), {file}});
  }
  SortPlainestFirst(sets);
  return sets;
}

std::vector<size_t> DataFilesOf(const ShardGroup& set,
                                std::span<const FolderEntry> entries) {
  std::set<size_t> data_files;
  for (const size_t file : set.files)
    data_files.insert(entries[file].data_files.begin(),
                      entries[file].data_files.end());
  for (const size_t file : set.files) data_files.erase(file);
  return {data_files.begin(), data_files.end()};
}

// "model.bin" for "model-00001-of-00002.bin".
std::string WithoutShardNumber(std::string path) {
  constexpr const char* kDigits = "0123456789";
  const size_t of = path.rfind("-of-");
  if (of == std::string::npos || of == 0) return path;
  const size_t start = path.find_last_not_of(kDigits, of - 1);
  const size_t end = path.find_first_not_of(kDigits, of + 4);
  if (start == std::string::npos || end == std::string::npos ||
      path[start] != '-' || path[end] != '.')
    return path;
  return path.erase(start, end - start);
}

}  // namespace

uint64_t Registry::GuessPrimaryBytes(std::span<const InputFile> files) const {
  for (const Format& format : formats_) {
    std::map<std::string, uint64_t> sizes;
    for (const InputFile& file : files) {
      const auto suits = [&](const std::string& extension) {
        return HasExtension(file.path, extension);
      };
      if (!file.no_decode &&
          (file.format.empty()
               ? std::ranges::any_of(format.info.extensions, suits)
               : file.format == format.info.name)) {
        sizes[WithoutShardNumber(file.path)] += file.size;
      }
    }
    std::vector<ShardGroup> groups;
    groups.reserve(sizes.size());
    for (const auto& [path, size] : sizes)
      groups.push_back({path, std::string(BaseNameOf(path))});
    if (!groups.empty())
      return sizes[std::ranges::min(groups, {}, Plainness).name];
  }
  return 0;
}

absl::StatusOr<std::vector<SetPlan>> Registry::GroupSets(
    std::span<const FolderEntry> entries, const Opener& open) const {
  std::vector<SetPlan> plans;
  std::vector<SetPlan> without_tensors;
  for (const Format& format : formats_) {
    TK_ASSIGN_OR_RETURN(std::vector<ShardGroup> sharded,
                        format.serializer->GroupShards(entries, open));
    TK_ASSIGN_OR_RETURN(
        const std::vector<ShardGroup> sets,
        SetsOfFormat(format.info.name, std::move(sharded), entries));
    for (const ShardGroup& set : sets) {
      const bool has_tensors = std::ranges::any_of(
          set.files, [&](size_t file) { return entries[file].has_tensors; });
      (has_tensors ? plans : without_tensors)
          .push_back({set.name, format.info.name, set.files,
                      DataFilesOf(set, entries)});
    }
  }
  std::ranges::move(without_tensors, std::back_inserter(plans));
  return plans;
}

}  // namespace tensorkeep
