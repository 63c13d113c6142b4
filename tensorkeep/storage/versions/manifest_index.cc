#include "tensorkeep/storage/versions/manifest_index.h"

#include <algorithm>
#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/catalog/tables/version_flags.h"
#include "tensorkeep/tensor/conventions/quantized.h"

namespace tensorkeep {
namespace {

constexpr size_t kEntryOverheadBytes = 512;
constexpr size_t kMaxSetsToName = 8;

std::string SetNames(const std::vector<SetEntry>& sets) {
  std::vector<std::string> names;
  for (const SetEntry& set : sets) {
    if (names.size() < kMaxSetsToName) names.push_back(Quote(set.name));
  }
  if (sets.size() > names.size()) names.emplace_back("...");
  return names.empty() ? "none" : Join(names, ", ");
}

absl::StatusOr<std::shared_ptr<const ManifestIndex>> ReadIndex(
    Store& store, const VersionRow& version) {
  TK_ASSIGN_OR_RETURN(const std::string bytes,
                      store.catalog().Query(ReadManifestBytes, version.id));
  if (bytes.empty()) {
    TK_ASSIGN_OR_RETURN(const bool retained, IsRetained(store, version));
    if (!retained) {
      return Error(Reason::kVersionNotFound, "version {} not found",
                   Quote(version.ref()));
    }
  }
  TK_ASSIGN_OR_RETURN(Manifest manifest,
                      About("version", version.ref(), DecodeManifest(bytes)));
  // The row has no checksum, and a damaged one may lead to another's manifest.
  if (DigestOf(manifest) != version.digest) {
    return Error(Reason::kDamagedData,
                 "the manifest of {} does not match its digest",
                 Quote(version.ref()));
  }
  return std::make_shared<const ManifestIndex>(version, std::move(manifest),
                                               bytes.size());
}

// If the flag cannot be saved, the reader still gets its error, and the next
// read tries again.
void MarkManifest(Store& store, const VersionRow& version, bool damaged) {
  constexpr std::string_view kMark = VersionFlag::kDamagedManifest;
  const auto marked = store.catalog().Query(HasVersionFlag, version.model,
                                            version.number, kMark);
  if (marked.value_or(damaged) == damaged) return;
  store.catalog()
      .Apply(Lock::Of(NamespaceOf(version.model)),
             [&](Transaction& txn) {
               SetVersionFlag(txn, version.model, version.number, kMark,
                              damaged);
             })
      .IgnoreError();
}

}  // namespace

absl::StatusOr<std::shared_ptr<const ManifestIndex>> ManifestIndex::Load(
    Store& store, const VersionRow& version) {
  auto indexed = ReadIndex(store, version);
  if (ReasonOf(indexed.status()) == Reason::kDamagedData) {
    MarkManifest(store, version, true);
  }
  return indexed;
}

absl::StatusOr<std::shared_ptr<const ManifestIndex>> ManifestIndex::Verify(
    Store& store, const VersionRow& version) {
  TK_ASSIGN_OR_RETURN(auto indexed, Load(store, version));
  MarkManifest(store, version, false);
  return indexed;
}

std::shared_ptr<const ManifestIndex> ManifestIndex::Excerpt(
    std::shared_ptr<const ManifestIndex> outline, std::string set,
    std::vector<ExcerptBlob> blobs) {
  Manifest manifest{.sets = {{.name = std::move(set)}}};
  for (ExcerptBlob& blob : blobs) {
    manifest.sets.front().blobs.push_back(manifest.blobs.size());
    manifest.blobs.push_back(std::move(blob.entry));
  }
  auto excerpt = std::make_shared<ManifestIndex>(outline->version_,
                                                 std::move(manifest), 0);
  excerpt->outline_ = std::move(outline);
  // It takes the whole set to tell which are quantized.
  absl::call_once(excerpt->quantized_once_, [&] {
    for (size_t i = 0; i < blobs.size(); ++i) {
      if (blobs[i].quantized)
        excerpt->quantized_.insert(&excerpt->manifest_.blobs[i].spec);
    }
  });
  return excerpt;
}

ManifestIndex::ManifestIndex(VersionRow version, Manifest manifest,
                             size_t encoded_bytes)
    : version_(std::move(version)),
      manifest_(std::move(manifest)),
      encoded_bytes_(encoded_bytes),
      memory_bytes_(2 * encoded_bytes +
                    kEntryOverheadBytes *
                        (2 + manifest_.blobs.size() + manifest_.files.size() +
                         manifest_.sets.size())) {
  blobs_.reserve(manifest_.blobs.size());
  for (const SetEntry& set : manifest_.sets) {
    for (const uint32_t blob : set.blobs) {
      blobs_[{&set, manifest_.blobs[blob].spec.name}] = blob;
    }
  }
}

absl::StatusOr<const SetEntry*> ManifestIndex::FindSet(
    std::string_view name) const {
  const std::vector<SetEntry>& sets = manifest_.sets;
  if (name.empty()) return sets.empty() ? &no_set_ : &sets.front();
  auto set = std::ranges::find(sets, name, &SetEntry::name);
  if (set == sets.end()) {
    const std::string folder =
        std::string(name) + (name.ends_with('/') ? "" : "/");
    set = std::ranges::find_if(sets, [&](const SetEntry& entry) {
      return entry.name.starts_with(folder);
    });
  }
  if (set != sets.end()) return &*set;
  return Error(Reason::kSetNotFound, "{} has no weight set {}; it has {}",
               Quote(version_.ref()), Quote(name), SetNames(sets));
}

absl::StatusOr<const BlobEntry*> ManifestIndex::FindBlob(
    const SetEntry& set, std::string_view name) const {
  const auto blob = blobs_.find(std::pair(&set, name));
  if (blob != blobs_.end()) return &manifest_.blobs[blob->second];
  return Error(
      Reason::kBlobNotFound, "{} has no blob {}{}", Quote(version_.ref()),
      Quote(name),
      outline().sets.size() > 1 ? " in weight set " + Quote(set.name) : "");
}

const BlobEntry* ManifestIndex::FindLike(const SetEntry& set,
                                         const BlobSpec& spec) const {
  const auto named =
      std::ranges::find(manifest_.sets, set.name, &SetEntry::name);
  const SetEntry* own =
      named != manifest_.sets.end() ? &*named : manifest_.sets.data();
  const auto found = blobs_.find(std::pair(own, std::string_view{spec.name}));
  if (found == blobs_.end()) return nullptr;
  const BlobEntry& blob = manifest_.blobs[found->second];
  const bool like =
      blob.spec.kind == spec.kind && blob.spec.dtype == spec.dtype;
  return like ? &blob : nullptr;
}

bool ManifestIndex::IsQuantized(const BlobEntry& blob) const {
  absl::call_once(quantized_once_, [this] {
    for (const SetEntry& set : manifest_.sets) {
      std::vector<const BlobSpec*> specs;
      specs.reserve(set.blobs.size());
      for (const uint32_t one : set.blobs)
        specs.push_back(&manifest_.blobs[one].spec);
      for (const BlobSpec* spec : FindQuantized(specs)) quantized_.insert(spec);
    }
  });
  return quantized_.contains(&blob.spec);
}

std::span<const ChunkRef* const> ManifestIndex::chunks() const {
  absl::call_once(chunks_once_, [this] {
    manifest_.ForEachChunk(
        [this](const ChunkRef& chunk) { chunks_.push_back(&chunk); });
  });
  return chunks_;
}

absl::StatusOr<bool> IsRetained(Store& store, const VersionRow& version) {
  return store.catalog().Query([&](Transaction& txn) {
    return FindUnended(txn, version.model, version.number).has_value();
  });
}

}  // namespace tensorkeep
