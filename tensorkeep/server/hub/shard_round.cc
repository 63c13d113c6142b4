#include "tensorkeep/server/hub/shard_round.h"

#include <algorithm>
#include <optional>

#include "tensorkeep/base/error.h"
#include "tensorkeep/server/hub/wire/json_fields.h"
#include "tensorkeep/tensor/conventions/weights_name.h"

namespace tensorkeep::hub {
namespace {

constexpr char kAwaitedKey[] = "hub.awaited_shards";  // A list in JSON.
constexpr char kMixedKey[] = "hub.mixed_shards";

}  // namespace

Shards::Shards(const Revision& parent) {
  if (parent.empty()) return;
  // During a round, a version may have no weight sets to tell by.
  const ManifestIndex& indexed = parent.view().indexed();
  for (const std::string& path : ShardRound::From(indexed.metadata()).awaited)
    series_by_path_[path] = kAwaitedKey;
  for (const SetEntry& set : indexed.manifest().sets) {
    // The file that names the set is an index or a graph. One more is no
    // series.
    if (set.files.size() <= 2) continue;
    for (const uint32_t file : set.files) {
      const std::string& path = indexed.manifest().files[file].path;
      if (path != set.name) series_by_path_[path] = set.name;
    }
  }
}

std::string Shards::SeriesOf(const std::string& path) const {
  const std::optional<WeightsName> name = WeightsName::Parse(path);
  if (name && name->shard) {
    return fmt::format("{}{}/{}", name->folder, name->PlainName(),
                       name->shard->count);
  }
  const auto found = series_by_path_.find(path);
  return found == series_by_path_.end() ? "" : found->second;
}

ShardRound ShardRound::From(const Metadata& metadata) {
  ShardRound round{.mixed = metadata.contains(kMixedKey)};
  const auto found = metadata.find(kAwaitedKey);
  if (found == metadata.end()) return round;
  for (const Json& path : Json::parse(found->second, nullptr, false)) {
    if (path.is_string()) round.awaited.insert(path.get<std::string>());
  }
  return round;
}

void ShardRound::AddTo(Metadata& metadata) const {
  if (!awaited.empty()) metadata[kAwaitedKey] = Json(awaited).dump();
  if (mixed) metadata[kMixedKey] = "true";
}

ShardRound ShardRound::After(const Shards& shards,
                             const std::map<std::string, Fate>& fates) const {
  struct Series {
    std::vector<std::string> untouched;
    bool begins = false;
    bool changes = false;
    bool under_way = false;
  };
  std::map<std::string, Series> all;
  for (const auto& [path, fate] : fates) {
    const std::string name = shards.SeriesOf(path);
    if (name.empty()) continue;
    Series& series = all[name];
    if (fate == Fate::kUntouched) series.untouched.push_back(path);
    // Whatever later takes the place of a deleted shard may be new.
    const bool changes = fate == Fate::kReplaced || fate == Fate::kDeleted;
    series.begins |= changes || fate == Fate::kRepeated;
    series.changes |= changes;
    series.under_way |= awaited.contains(path);
  }
  ShardRound next;
  for (auto& entry : all) {
    Series& series = entry.second;
    std::erase_if(series.untouched, [&](const std::string& path) {
      return series.under_way ? !awaited.contains(path) : !series.begins;
    });
    if (series.untouched.empty()) continue;
    next.awaited.insert(series.untouched.begin(), series.untouched.end());
    next.mixed |= series.changes || (mixed && series.under_way);
  }
  return next;
}

std::string ShardRound::Flaw() const {
  if (!mixed) return "";
  return fmt::format(
      "some shards are new, but {} are from before; commit or delete those too",
      QuoteList({awaited.begin(), awaited.end()}));
}

}  // namespace tensorkeep::hub
