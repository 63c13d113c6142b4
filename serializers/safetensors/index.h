// The JSON index of a sharded model, whose `weight_map` names each tensor's
// file.

#ifndef TENSORKEEP_SERIALIZERS_SAFETENSORS_INDEX_H_
#define TENSORKEEP_SERIALIZERS_SAFETENSORS_INDEX_H_

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorkeep/serializers/serializer.h"

namespace tensorkeep::safetensors {

// A group for each index in the folder, unless it or a shard of it is only
// kept. kMissingShard if a shard is not in the folder; kDamagedFile if an index
// is malformed, or names a tensor that its shard lacks. Indexes are streamed.
absl::StatusOr<std::vector<ShardGroup>> ReadIndexes(
    std::span<const FolderEntry> entries, const Serializer::Opener& open);

}  // namespace tensorkeep::safetensors

#endif  // TENSORKEEP_SERIALIZERS_SAFETENSORS_INDEX_H_
