#include "tensorkeep/serializers/shard_index.h"

#include <filesystem>
#include <map>
#include <unordered_set>

#include "absl/functional/function_ref.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/base/names.h"
#include "tensorkeep/serializers/json.h"

namespace tensorkeep {
namespace {

absl::Status ReadWeightMap(
    Source& bytes,
    absl::FunctionRef<void(std::string_view tensor, std::string_view shard)>
        visit) {
  bool in_map = false;
  bool has_map = false;
  const auto on_event = [&](const JsonEvent& event) {
    if (event.depth == 1) {
      in_map =
          event.kind == JsonEvent::Kind::kObject && event.key == "weight_map";
      has_map = has_map || in_map;
    }
    // Keras gives each layer a list of shards.
    const bool is_list =
        event.depth == 2 && (event.kind == JsonEvent::Kind::kArray ||
                             event.kind == JsonEvent::Kind::kEnd);
    if (event.depth < 2 || !in_map || is_list) return absl::OkStatus();
    if (event.kind != JsonEvent::Kind::kString || event.text.empty()) {
      return Error(Reason::kDamagedFile,
                   "the shard of tensor {} is not a file name",
                   Quote(event.key));
    }
    visit(event.key, event.text);
    return absl::OkStatus();
  };
  TK_RETURN_IF_ERROR(ReadJson(
      bytes, {.size = bytes.size(), .max_token_bytes = kMiB}, on_event));
  if (has_map) return absl::OkStatus();
  return Error(Reason::kDamagedFile, "the index has no weight_map object");
}

}  // namespace

ShardIndexReader::ShardIndexReader(std::span<const FolderEntry> entries)
    : entries_(entries) {
  for (const FolderEntry& entry : entries) by_path_.emplace(entry.path, &entry);
}

absl::StatusOr<ShardIndex> ShardIndexReader::Read(std::string_view path,
                                                  Source& bytes) const {
  ShardIndex index;
  std::map<std::string_view, std::unordered_set<std::string_view>> tensors_in;
  const auto check = [&](std::string_view tensor, std::string_view relative) {
    const FolderEntry* shard = Find(FolderOf(path), relative);
    if (shard == nullptr) {
      if (index.missing_shard.empty()) index.missing_shard = relative;
      return;
    }
    const auto& tensors =
        tensors_in
            .try_emplace(shard->path, shard->blob_names.begin(),
                         shard->blob_names.end())
            .first->second;
    if (index.misplaced.empty() && !tensors.contains(tensor)) {
      index.misplaced = fmt::format("it puts tensor {} in {}, which lacks it",
                                    Quote(tensor), Quote(shard->path));
    }
  };
  TK_RETURN_IF_ERROR(ReadWeightMap(bytes, check));
  for (const auto& [shard, tensors] : tensors_in)
    index.shards.push_back(by_path_.at(shard) - entries_.data());
  return index;
}

const FolderEntry* ShardIndexReader::Find(std::string_view folder,
                                          std::string_view relative) const {
  if (relative.size() > kMaxPathBytes) return nullptr;
  const std::string path = std::string(folder).append(relative);
  auto found = by_path_.find(path);
  if (found == by_path_.end()) {
    found =
        by_path_.find(std::filesystem::path(path).lexically_normal().native());
  }
  return found == by_path_.end() ? nullptr : found->second;
}

}  // namespace tensorkeep
