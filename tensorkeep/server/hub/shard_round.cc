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

// Equal for the shards of one model; empty for any other file.
std::string SeriesOf(std::string_view path) {
  const std::optional<WeightsName> name = WeightsName::Parse(path);
  if (!name || !name->shard) return "";
  return fmt::format("{}{}/{}", name->folder, name->PlainName(),
                     name->shard->count);
}

}  // namespace

bool IsShard(std::string_view path) { return !SeriesOf(path).empty(); }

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

ShardRound ShardRound::After(const std::map<std::string, Fate>& fates) const {
  struct Series {
    std::vector<std::string> untouched;
    bool begins = false;
    bool changes = false;
    bool under_way = false;
  };
  std::map<std::string, Series> all;
  for (const auto& [path, fate] : fates) {
    if (!IsShard(path)) continue;
    Series& series = all[SeriesOf(path)];
    if (fate == Fate::kUntouched) series.untouched.push_back(path);
    series.begins |= fate == Fate::kRepeated || fate == Fate::kReplaced;
    series.changes |= fate == Fate::kReplaced;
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
      "some shards are new, but {} are from before; commit those too",
      QuoteList({awaited.begin(), awaited.end()}));
}

}  // namespace tensorkeep::hub
