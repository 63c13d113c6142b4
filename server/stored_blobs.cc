#include "tensorkeep/server/stored_blobs.h"

#include "tensorkeep/tensor/names.h"

namespace tensorkeep {

std::string FolderOfSet(const Manifest& manifest, const SetEntry& set) {
  return set.files.empty()
             ? ""
             : std::string(FolderOf(manifest.files[set.files.front()].path));
}

std::vector<std::string> SourcePathsOf(const Manifest& manifest,
                                       const SetEntry& set,
                                       std::string_view format) {
  std::vector<std::string> paths;
  if (format != set.format) return paths;
  const std::string folder = FolderOfSet(manifest, set);
  for (const uint32_t file : set.files) {
    const std::string& path = manifest.files[file].path;
    if (path.starts_with(folder)) paths.push_back(path.substr(folder.size()));
  }
  return paths;
}

}  // namespace tensorkeep
