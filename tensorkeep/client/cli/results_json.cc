#include <algorithm>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <utility>

#include "tensorkeep/client/cli/json.h"
#include "tensorkeep/client/cli/results.h"

namespace tensorkeep::cli {
namespace {

Json TypeJson(const BlobSpec& spec) {
  return {{"kind", NameOf(spec.kind)},
          {"dtype", spec.is_tensor() ? Json(NameOf(spec.dtype)) : Json()},
          {"shape", spec.is_tensor() ? Json(spec.shape) : Json()}};
}

Json SideJson(const std::optional<BlobSpec>& spec) {
  return spec ? Merged(TypeJson(*spec), {{"bytes", spec->bytes}}) : Json();
}

// Sets to null the values that a token which cannot read every namespace is not
// told, since the server sends them as 0.
void HideAllBut(std::initializer_list<std::string_view> told, Json& object) {
  for (const auto& [key, value] : object.items()) {
    if (std::ranges::count(told, key) == 0) value = nullptr;
  }
}

}  // namespace

Json JsonOf(const client::BlobInfo& blob) {
  const auto& [spec, digest] = blob;
  Json json = Merged({{"name", spec.name}}, TypeJson(spec));
  json["lod"] = spec.lod;
  json["bytes"] = spec.bytes;
  json["digest"] = digest;
  if (!spec.is_tensor()) json["type"] = spec.type_name;
  return json;
}

Json JsonOf(const client::BlobDiff& diff) {
  const auto counted = [&](uint64_t n) {
    return diff.count == 0 ? Json() : Json(n);
  };
  return {{"name", diff.name},
          {"change", JsonOf(diff.change)},
          {"before", SideJson(diff.before)},
          {"after", SideJson(diff.after)},
          {"elements", counted(diff.count)},
          {"changed", counted(diff.changed_count)},
          {"nonfinite", counted(diff.nonfinite_count)},
          {"max_difference", JsonOf(diff.max_difference)}};
}

std::string ToJson(const Shown& shown) {
  const client::Version& version = shown.manifest.version;
  Json json = Merged({{"version", version.number}, {"digest", version.digest}},
                     JsonOf(shown.manifest));
  const Json details = JsonOf(shown.details);
  for (const char* key : {"author", "message", "tags", "parents", "notes"})
    json[key] = details[key];
  json["pickles"] = Json::array();
  for (const client::PickledFile& file : shown.pickles)
    json["pickles"].push_back(JsonOf(file));
  if (!shown.stats) return Dump(json);
  for (Json& blob : json["blobs"]) {
    const auto found = shown.stats->find(blob["name"].get<std::string>());
    blob["stats"] =
        found == shown.stats->end() ? Json() : JsonOf(found->second);
  }
  return Dump(json);
}

std::string ToJson(const History& history) {
  return Dump({{"versions", JsonOf(history.entries)}});
}

std::string ToJson(const client::Stats& stats) {
  Json json = JsonOf(stats);
  if (stats.store_id.empty()) {
    HideAllBut({"server_version", "versions", "logical_bytes", "stored_bytes",
                "caches", "pins", "residents"},
               json);
    for (Json& cache : json["caches"])
      HideAllBut({"device", "budget_bytes"}, cache);
  }
  return Dump(json);
}

}  // namespace tensorkeep::cli
