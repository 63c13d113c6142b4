#include "tensorkeep/server/sets/naming.h"

#include <optional>
#include <string>
#include <utility>

#include "tensorkeep/base/names.h"
#include "tensorkeep/serializers/file_names.h"
#include "tensorkeep/tensor/conventions/weights_name.h"

namespace tensorkeep {
namespace {

// Leaves room in a file name for a shard's numbers and an extension.
constexpr size_t kMaxStemBytes = 200;

// What a PyTorch checkpoint, shard or index is called in safetensors.
std::string SafetensorsPathFor(std::string_view path) {
  constexpr std::string_view kPrefix = "pytorch_";
  std::string name(BaseNameOf(path));
  if (name.starts_with("pytorch_model")) name.erase(0, kPrefix.size());
  std::string result(FolderOf(path));
  if (name.ends_with(".json")) {
    for (const std::string_view extension : {".bin.", ".pt.", ".pth."}) {
      if (const size_t at = name.find(extension); at != std::string::npos)
        return result + name.replace(at, extension.size(), ".safetensors.");
    }
  }
  return result.append(StemOf(name)).append(".safetensors");
}

std::string StemOfSet(const SetEntry& set) {
  const std::optional<WeightsName> name = WeightsName::Parse(set.name);
  if (set.format == "pytorch.dcp") return EncodeOptions().stem;
  // Paddle's oldest models have a file for each variable, and no name.
  if (set.format == "paddle" && !name && !HasExtension(set.name, ".pdmodel") &&
      !HasExtension(set.name, ".json"))
    return EncodeOptions().stem;
  // A shard that is a set of its own keeps its number.
  if (!name || (name->shard && set.files.size() == 1))
    return std::string(StemOf(set.name));
  return set.format == "pytorch" ? name->ExportStem()
                                 : std::string(StemOf(name->PlainName()));
}

// Whether a loader would find the weights in one file and in shards alike.
bool TakesAnyShards(const std::string& stem) {
  const auto name = WeightsName::Parse(stem + ".safetensors");
  return name && name->load_order();
}

}  // namespace

EncodeOptions NamingOf(const Manifest& manifest, const SetEntry& set,
                       std::string_view format, bool keep_paths) {
  EncodeOptions options;
  if (set.name == kDirectSet) return options;
  if (std::string stem = StemOfSet(set); stem.size() <= kMaxStemBytes)
    options.stem = std::move(stem);
  options.keeps_paths = keep_paths || !TakesAnyShards(options.stem);

  const bool renames = set.format == "pytorch" && format == "safetensors";
  if (format != set.format && !renames) return options;
  const std::string_view folder = FolderOf(set.name);
  for (const uint32_t file : set.files) {
    const std::string& path = manifest.files[file].path;
    if (!path.starts_with(folder)) continue;
    const std::string relative = path.substr(folder.size());
    options.source_paths.push_back(renames ? SafetensorsPathFor(relative)
                                           : relative);
  }
  return options;
}

}  // namespace tensorkeep
