// New weights may replace the shards of old ones over several commits. In
// between every shard is there, but together they are no model. So a commit
// that replaces some shards begins a *round*, which lasts until the others are
// committed too.

#ifndef TENSORKEEP_SERVER_HUB_SHARD_ROUND_H_
#define TENSORKEEP_SERVER_HUB_SHARD_ROUND_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "tensorkeep/server/hub/revision.h"
#include "tensorkeep/tensor/blob_spec.h"

namespace tensorkeep::hub {

class Shards;

// A plain value, which lasts from commit to commit in a version's metadata.
struct ShardRound {
  // What a commit does to a path.
  enum class Fate : uint8_t {
    kUntouched,
    kAdded,
    kRepeated,
    kReplaced,
    kDeleted
  };

  static ShardRound From(const Metadata& metadata);
  void AddTo(Metadata& metadata) const;

  // `shards` are the parent's. `fates` has every path of both versions.
  ShardRound After(const Shards& shards,
                   const std::map<std::string, Fate>& fates) const;

  // Why the shards are not one model; empty if they are.
  std::string Flaw() const;

  bool operator==(const ShardRound&) const = default;

  std::set<std::string> awaited;  // Shards that it has not yet committed.
  bool mixed = false;             // Whether it has changed any.
};

// Tells which files are shards, in a commit on `parent`: those named like
// "model-00001-of-00003.safetensors", and those that the parent's weights are
// spread over, whatever their names.
class Shards {
 public:
  explicit Shards(const Revision& parent);

  // Equal for the shards of one model; empty for any other file.
  std::string SeriesOf(const std::string& path) const;

 private:
  std::map<std::string, std::string> series_by_path_;
};

}  // namespace tensorkeep::hub

#endif  // TENSORKEEP_SERVER_HUB_SHARD_ROUND_H_
