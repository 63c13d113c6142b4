#include "tensorkeep/server/sets/ties.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "tensorkeep/base/word_lists.h"

namespace tensorkeep {
namespace {

// The metadata entry "<prefix>A": "B" says that tensor A is tied to tensor B.
// The Python package writes such entries too.
constexpr std::string_view kTiedKeyPrefix = "tensorkeep.tied.";

bool IsWeightOf(std::string_view name, WordList modules) {
  const std::string dotted = "." + std::string(name);
  return std::ranges::any_of(modules, [&](std::string_view module) {
    return dotted.ends_with("." + std::string(module) + ".weight");
  });
}

const Metadata& OwnMetadata(const Manifest& manifest, const SetEntry& set) {
  return set.name == kDirectSet ? manifest.metadata : set.metadata;
}

bool DeclaresTies(const Manifest& manifest, const SetEntry& set) {
  return std::ranges::any_of(OwnMetadata(manifest, set), [](const auto& entry) {
    return entry.first.starts_with(kTiedKeyPrefix);
  });
}

// A union-find over positions in the set's list of blobs.
class TieFinder {
 public:
  TieFinder(const Manifest& manifest, const SetEntry& set)
      : manifest_(manifest), set_(set), parents_(set.blobs.size()) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  // torch.save writes a tied tensor once. Its names are decoded one after the
  // other, and the file cites only the first.
  void JoinThoseOfOneStorage() {
    if (set_.format != "pytorch") return;
    absl::flat_hash_set<uint32_t> cited;
    for (const uint32_t file : set_.files) {
      for (const Extent& extent : manifest_.files[file].extents) {
        if (extent.blob) cited.insert(*extent.blob);
      }
    }
    for (size_t i = 1; i < set_.blobs.size(); ++i) {
      if (!cited.contains(set_.blobs[i]) &&
          cited.contains(set_.blobs[RootOf(i - 1)]))
        JoinIfEqual(i - 1, i);
    }
  }

  void JoinDeclared() {
    if (!DeclaresTies(manifest_, set_)) return;
    absl::flat_hash_map<std::string_view, size_t> places;
    for (size_t i = 0; i < set_.blobs.size(); ++i)
      places[BlobAt(i).spec.name] = i;
    for (const auto& [key, value] : OwnMetadata(manifest_, set_)) {
      if (!key.starts_with(kTiedKeyPrefix)) continue;
      const auto first = places.find(std::string_view{value});
      const auto second =
          places.find(std::string_view{key}.substr(kTiedKeyPrefix.size()));
      if (first != places.end() && second != places.end())
        JoinIfEqual(first->second, second->second);
    }
  }

  // Many converters write out a tied head, or each use of T5's shared
  // embedding, without recording the tie.
  void JoinHeadAndEmbedding() {
    std::vector<size_t> heads;
    std::vector<size_t> shared;
    std::vector<size_t> embeddings;
    for (size_t i = 0; i < set_.blobs.size(); ++i) {
      const std::string& name = BlobAt(i).spec.name;
      if (IsWeightOf(name, {"lm_head", "embed_out", "predictions.decoder",
                            "lm_head.decoder", "proj_out"}) ||
          name == "output.weight") {
        heads.push_back(i);
      } else if (IsWeightOf(name, {"embed_tokens", "wte", "shared", "embed_in",
                                   "word_embeddings", "tok_embeddings",
                                   "token_embd"})) {
        embeddings.push_back(i);
        if (IsWeightOf(name, {"shared"})) shared.push_back(i);
      }
    }
    for (const std::vector<size_t>* hubs : {&heads, &shared}) {
      if (hubs->size() != 1) continue;  // Two would mean two models.
      for (const size_t embedding : embeddings)
        JoinIfEqual(embedding, hubs->front());
    }
  }

  std::vector<std::vector<uint32_t>> Groups() {
    std::map<size_t, std::vector<uint32_t>> by_root;
    for (size_t i = 0; i < set_.blobs.size(); ++i) {
      const size_t root = RootOf(i);
      if (root == i) continue;
      by_root.try_emplace(root, 1, set_.blobs[root])
          .first->second.push_back(set_.blobs[i]);
    }
    std::vector<std::vector<uint32_t>> groups;
    groups.reserve(by_root.size());
    for (auto& [root, group] : by_root) groups.push_back(std::move(group));
    return groups;
  }

 private:
  const BlobEntry& BlobAt(size_t place) const {
    return manifest_.blobs[set_.blobs[place]];
  }

  // Returns the first position in the group of `place`.
  size_t RootOf(size_t place) {
    while (parents_[place] != place) {
      parents_[place] = parents_[parents_[place]];
      place = parents_[place];
    }
    return place;
  }

  void JoinIfEqual(size_t a, size_t b) {
    if (BlobAt(a).spec.bytes == 0 || DigestOf(BlobAt(a)) != DigestOf(BlobAt(b)))
      return;
    const auto [first, second] = std::minmax({RootOf(a), RootOf(b)});
    parents_[second] = first;
  }

  const Manifest& manifest_;
  const SetEntry& set_;
  std::vector<size_t> parents_;
};

// Finds the ties that the file records, without guessing from names.
TieFinder FindRecorded(const Manifest& manifest, const SetEntry& set) {
  TieFinder finder(manifest, set);
  finder.JoinThoseOfOneStorage();
  finder.JoinDeclared();
  return finder;
}

}  // namespace

std::vector<std::vector<uint32_t>> FindTies(const Manifest& manifest,
                                            const SetEntry& set) {
  TieFinder finder = FindRecorded(manifest, set);
  finder.JoinHeadAndEmbedding();
  return finder.Groups();
}

std::vector<std::vector<uint32_t>> FindDeclaredTies(const Manifest& manifest,
                                                    const SetEntry& set) {
  if (!DeclaresTies(manifest, set)) return {};
  TieFinder finder(manifest, set);
  finder.JoinDeclared();
  return finder.Groups();
}

Metadata MetadataWithTies(const Manifest& manifest, const SetEntry& set) {
  Metadata metadata = set.metadata;
  for (const auto& group : FindRecorded(manifest, set).Groups()) {
    for (size_t i = 1; i < group.size(); ++i) {
      metadata[std::string(kTiedKeyPrefix) +
               manifest.blobs[group[i]].spec.name] =
          manifest.blobs[group.front()].spec.name;
    }
  }
  return metadata;
}

}  // namespace tensorkeep
