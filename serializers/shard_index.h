// The JSON index of a sharded Hugging Face model, whose `weight_map` names each
// tensor's file.

#ifndef TENSORKEEP_SERIALIZERS_SHARD_INDEX_H_
#define TENSORKEEP_SERIALIZERS_SHARD_INDEX_H_

#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorkeep/serializers/serializer.h"

namespace tensorkeep {

// A group for each index of shards in `format`: with the extension ".bin", each
// "*.bin.index.json" and its variants. There is none for an index that is only
// kept, that has a shard which is, or whose weights all came in another format.
//
// kMissingShard if a shard is not in the folder; kDamagedFile if an index is
// malformed, or names a tensor that its shard lacks. Indexes are streamed.
absl::StatusOr<std::vector<ShardGroup>> ReadShardIndexes(
    std::string_view format, std::span<const std::string_view> extensions,
    std::span<const FolderEntry> entries, const Serializer::Opener& open);

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERIALIZERS_SHARD_INDEX_H_
