#include "tensorkeep/server/formats/derivation.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/names.h"
#include "tensorkeep/serializers/file_names.h"
#include "tensorkeep/server/formats/edits.h"
#include "tensorkeep/server/formats/stored_blobs.h"
#include "tensorkeep/server/sets/duplicates.h"
#include "tensorkeep/server/sets/naming.h"
#include "tensorkeep/server/sets/ties.h"
#include "tensorkeep/storage/model/manifest_edits.h"
#include "tensorkeep/storage/versions/lineage.h"
#include "tensorkeep/storage/versions/versions.h"

namespace tensorkeep {
namespace {

constexpr std::string_view kFallbackFormat = "safetensors";

// Removes the duplicates of the set at `place`, since a loader could pick their
// old values. The set takes the place of the first of them, which is returned.
absl::StatusOr<size_t> RemoveDuplicates(Manifest& manifest, size_t place,
                                        std::vector<std::string>& notices) {
  std::vector<SetEntry>& sets = manifest.sets;
  Originals originals(manifest);
  originals.Add(sets[place]);
  std::set<std::string> stale_sets;
  size_t first = place;
  for (size_t i = 0; i < sets.size(); ++i) {
    if (i == place || originals.Of(sets[i]) == nullptr) continue;
    stale_sets.insert(sets[i].name);
    first = std::min(first, i);
  }
  std::set<std::string> stale_files;
  for (const FileEntry& file : LooseFilesOf(manifest)) {
    if (originals.OfFile(file.path) != nullptr) stale_files.insert(file.path);
  }
  std::vector<std::string> names(stale_sets.begin(), stale_sets.end());
  names.insert(names.end(), stale_files.begin(), stale_files.end());
  if (names.empty()) return place;
  notices.push_back(fmt::format("copies of the old weights are left out: {}",
                                QuoteList(names)));
  std::swap(sets[first], sets[place]);
  TK_RETURN_IF_ERROR(RemoveWeights(manifest, stale_sets, stale_files));
  return first;
}

// Two edits of one moving ref could start from the same version, and the later
// would then lack the earlier. So the commit fails if the model has changed.
absl::Status ExpectNoOtherWrite(Store& store, const UploadRow& upload,
                                VersionBuilder& builder) {
  const v1::Derivation& from = upload.options.derive_from();
  TK_ASSIGN_OR_RETURN(const Ref source, Ref::Parse(from.ref()));
  TK_ASSIGN_OR_RETURN(const Ref target, Ref::Parse(upload.ref));
  if (from.edits().empty() || source.names_a_version() ||
      source.model != target.model) {
    return absl::OkStatus();
  }
  TK_ASSIGN_OR_RETURN(const VersionRow newest,
                      ResolveVersion(store, target.model));
  builder.ExpectNewest(newest.number);
  return absl::OkStatus();
}

// Changes a copy of the base's manifest.
class Derivation {
 public:
  Derivation(const Registry& registry, VersionBuilder& builder,
             VersionReader& reader, Manifest manifest, size_t set)
      : registry_(registry),
        builder_(builder),
        reader_(reader),
        manifest_(std::move(manifest)),
        set_(manifest_.sets[set]) {}

  absl::Status ReplaceBlobs(std::vector<BlobEntry> given,
                            std::vector<std::string>& notices) {
    if (given.empty()) return absl::OkStatus();
    // Ties are found by the old values, so find them before replacing any.
    const std::vector<std::vector<uint32_t>> ties = FindTies(manifest_, set_);
    if (set_.format == "pytorch")
      set_.metadata = MetadataWithTies(manifest_, set_);

    // A blob from NAME.npy may have the name that an export gave its file.
    std::map<std::string, uint32_t> blobs;
    for (const uint32_t blob : set_.blobs)
      blobs.emplace(manifest_.blobs[blob].spec.name, blob);
    for (const uint32_t blob : set_.blobs)
      blobs.emplace(FileNameFor(manifest_.blobs[blob].spec.name, ""), blob);

    for (BlobEntry& blob : given) {
      const auto found = blobs.find(blob.spec.name);
      if (found == blobs.end()) {
        return Error(Reason::kBlobNotFound,
                     "blob {} replaces none: set {} of {} has no such blob",
                     Quote(blob.spec.name), Quote(set_.name), Quote(BaseRef()));
      }
      if (!replaced_.insert(found->second).second)
        return Error(Reason::kInvalidRequest,
                     "blob {} is replaced twice; leave out one of its files",
                     Quote(blob.spec.name));

      TK_RETURN_IF_ERROR(Replace(found->second, std::move(blob)));
    }
    return ReplaceTied(ties, notices);
  }

  // Rewrites the set's files, unless the new values fit where the old ones lay.
  absl::Status Rewrite(const ReserveMemory& reserve,
                       std::vector<std::string>& notices) {
    if (replaced_.empty() || set_.name == kDirectSet) return absl::OkStatus();
    TK_RETURN_IF_ERROR(LeaveSharedFiles());
    const FormatInfo info =
        registry_.InfoOf(set_.format).value_or(FormatInfo{.can_encode = false});
    if (info.can_patch && same_layout_ && LiesInFiles(manifest_, set_))
      return absl::OkStatus();
    if (info.can_patch && !info.can_encode) {
      return Error(
          Reason::kCannotExport,
          "weight set {} ({}) can only take new values where the old ones "
          "lie, but {}",
          Quote(set_.name), set_.format,
          same_layout_
              ? "some of its tensors share their bytes or are strings"
              : "a replacement is not numbers of the same dtype and shape");
    }

    const std::string format =
        info.can_encode ? set_.format : std::string(kFallbackFormat);
    std::vector<Selected> selected;
    std::vector<BlobSpec> specs;
    for (const uint32_t blob : set_.blobs) {
      selected.push_back(Selected::Whole(manifest_.blobs[blob]));
      specs.push_back(manifest_.blobs[blob].spec);
    }
    StoredBlobs blobs(reader_, selected, specs, reserve);
    TK_ASSIGN_OR_RETURN(const std::vector<EncodedFile> encoded,
                        Encode(format, blobs));
    const std::string folder(FolderOf(set_.name));
    const bool keeps_name =
        format == set_.format && encoded.size() == 1 && set_.files.size() == 1;
    std::vector<FileEntry> files;
    for (const EncodedFile& file : encoded) {
      TK_ASSIGN_OR_RETURN(std::vector<Extent> extents,
                          ExtentsOf(file.recipe, blobs));
      files.push_back({.path = keeps_name
                                   ? manifest_.files[set_.files.front()].path
                                   : folder + file.path,
                       .size = file.recipe.size(),
                       .format = format,
                       .extents = std::move(extents)});
    }
    if (files.empty())
      return Error(Reason::kCannotExport, "{} gives no file for these blobs",
                   format);
    if (std::ranges::count(files, set_.name, &FileEntry::path) == 0) {
      // A set of shards is named after its index.
      const std::string& name =
          (files.back().path.ends_with(".json") ? files.back() : files.front())
              .path;
      notices.push_back(fmt::format(
          "weight set {} is now {}{}", Quote(set_.name), Quote(name),
          info.can_encode
              ? ""
              : fmt::format(", since {} cannot be written", set_.format)));
      set_.name = name;
    }
    set_.format = format;
    return ReplaceFilesOfSet(manifest_, set_, std::move(files));
  }

  void NameOtherSets(std::vector<std::string>& notices) const {
    std::vector<std::string> others;
    for (const SetEntry& set : manifest_.sets) {
      if (&set != &set_) others.push_back(set.name);
    }
    if (others.empty()) return;
    notices.push_back(fmt::format("the other weight sets are as in {}: {}",
                                  BaseRef(), QuoteList(others)));
  }

  Manifest& manifest() { return manifest_; }

 private:
  std::string BaseRef() const { return reader_.indexed().version().ref(); }

  // Replaces the blobs tied to a replaced one, unless they got new values too.
  absl::Status ReplaceTied(const std::vector<std::vector<uint32_t>>& ties,
                           std::vector<std::string>& notices) {
    std::vector<std::string> followers;
    for (const std::vector<uint32_t>& tie : ties) {
      const auto leader = std::ranges::find_if(
          tie, [&](uint32_t blob) { return replaced_.contains(blob); });
      if (leader == tie.end()) continue;
      for (const uint32_t blob : tie) {
        if (!replaced_.insert(blob).second) continue;
        followers.push_back(manifest_.blobs[blob].spec.name);
        TK_RETURN_IF_ERROR(Replace(blob, manifest_.blobs[*leader]));
      }
    }
    if (!followers.empty()) {
      notices.push_back(fmt::format("tied names get the new values too: {}",
                                    QuoteList(followers)));
    }
    return absl::OkStatus();
  }

  // Files that another set shares keep their old bytes, and leave this set.
  absl::Status LeaveSharedFiles() {
    const std::vector<bool> shared = InOtherSets(manifest_, &set_);
    if (shared[set_.files.front()]) {
      return Error(
          Reason::kInvalidRequest,
          "{} cannot change, since another weight set keeps its data there",
          Quote(set_.name));
    }
    // Detach all of the set's blobs, since a later derivation may change any.
    const absl::flat_hash_set<uint32_t> ours(set_.blobs.begin(),
                                             set_.blobs.end());
    for (const uint32_t file : set_.files) {
      if (!shared[file]) continue;
      same_layout_ = false;
      // Read the base's file, which still cites the old values.
      const FileEntry& old =
          *reader_.indexed().manifest().FindFile(manifest_.files[file].path);
      const std::unique_ptr<Source> bytes = reader_.OpenFile(old);
      std::vector<Extent> extents;
      uint64_t offset = 0;
      for (const Extent& extent : old.extents) {
        if (extent.blob && ours.contains(*extent.blob)) {
          TK_RETURN_IF_ERROR(
              builder_.AddLiterals(*bytes, {offset, extent.size}, extents));
        } else {
          extents.push_back(extent);
        }
        offset += extent.size;
      }
      manifest_.files[file].extents = std::move(extents);
    }
    std::erase_if(set_.files,
                  [&](uint32_t file) -> bool { return shared[file]; });
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<EncodedFile>> Encode(const std::string& format,
                                                  BlobReader& blobs) const {
    EncodeOptions options =
        NamingOf(manifest_, set_, format, /*keep_paths=*/true);
    options.metadata = set_.metadata;
    auto encoded = registry_.Encode(format, blobs, options);
    if (ReasonOf(encoded.status()) != Reason::kCannotExport) return encoded;
    // Cut the advice to leave a blob out, which a derivation cannot follow.
    const std::string cause = MessageOf(encoded.status());
    return Error(Reason::kCannotExport,
                 "weight set {} ({}) cannot be written with these blobs: {}",
                 Quote(set_.name), set_.format,
                 cause.substr(0, cause.rfind("; leave it out")));
  }

  absl::Status Replace(uint32_t index, BlobEntry blob) {
    BlobEntry& old = manifest_.blobs[index];
    BlobSpec& spec = blob.spec;
    if (spec.kind != old.spec.kind || spec.type_name != old.spec.type_name) {
      return Error(
          Reason::kTypeMismatch, "blob {} is {} {}, which {} {} cannot replace",
          Quote(old.spec.name), old.spec.TypeText(), Quote(old.spec.type_name),
          spec.TypeText(), Quote(spec.type_name));
    }
    // Keep the attributes that most formats of a replacement cannot express.
    spec.name = old.spec.name;
    spec.origin = old.spec.origin;
    if (spec.shape == old.spec.shape && spec.lod.empty())
      spec.lod = old.spec.lod;
    if (spec.shape == old.spec.shape && spec.dtype == old.spec.dtype &&
        !spec.quantization)
      spec.quantization = old.spec.quantization;
    same_layout_ = same_layout_ && spec.is_dense() && spec == old.spec;

    old = std::move(blob);
    return absl::OkStatus();
  }

  // Cites the recipe's ranges of blobs, and stores the bytes between them.
  absl::StatusOr<std::vector<Extent>> ExtentsOf(const Recipe& recipe,
                                                BlobReader& blobs) {
    const std::unique_ptr<Source> bytes = recipe.Open(blobs);
    std::vector<Extent> extents;
    uint64_t done = 0;
    uint64_t offset = 0;
    for (const Recipe::Part& part : recipe.parts()) {
      offset += part.size;
      if (!part.blob) continue;
      TK_RETURN_IF_ERROR(builder_.AddLiterals(
          *bytes, {done, offset - part.size - done}, extents));
      extents.push_back({.blob = set_.blobs[*part.blob],
                         .blob_offset = part.blob_offset,
                         .size = part.size});
      done = offset;
    }
    TK_RETURN_IF_ERROR(
        builder_.AddLiterals(*bytes, {done, offset - done}, extents));
    return extents;
  }

  const Registry& registry_;
  VersionBuilder& builder_;
  VersionReader& reader_;
  Manifest manifest_;
  SetEntry& set_;
  std::set<uint32_t> replaced_;
  bool same_layout_ = true;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const ManifestIndex>> LoadBase(
    Store& store, const std::string& ref, const v1::Derivation& from) {
  TK_ASSIGN_OR_RETURN(const Ref target, Ref::Parse(ref));
  TK_ASSIGN_OR_RETURN(const Ref source, Ref::Parse(from.ref()));
  if (NamespaceOf(source.model) != NamespaceOf(target.model)) {
    return Error(Reason::kInvalidRequest,
                 "{} cannot be derived from {}, which is in another namespace",
                 Quote(ref), Quote(from.ref()));
  }
  TK_ASSIGN_OR_RETURN(const VersionRow version,
                      ResolveVersion(store, from.ref()));
  TK_ASSIGN_OR_RETURN(auto base, ManifestIndex::Load(store, version));
  TK_ASSIGN_OR_RETURN(const SetEntry* set, base->FindSet(from.set()));
  if (set->name.empty())
    return Error(Reason::kSetNotFound,
                 "{} has no weight set to derive from, only files",
                 Quote(version.ref()));
  return base;
}

absl::StatusOr<v1::CommitUploadResponse> CommitDerived(
    Store& store, const Registry& registry, const UploadRow& upload,
    VersionBuilder& builder, const ReserveMemory& reserve,
    std::vector<std::string> notices) {
  const v1::Derivation& from = upload.options.derive_from();
  TK_RETURN_IF_ERROR(ExpectNoOtherWrite(store, upload, builder));
  TK_ASSIGN_OR_RETURN(const auto base, LoadBase(store, upload.ref, from));
  TK_RETURN_IF_ERROR(reserve(3 * base->memory_bytes()));
  TK_ASSIGN_OR_RETURN(const SetEntry* set, base->FindSet(from.set()));
  TK_ASSIGN_OR_RETURN(Manifest given, builder.TakeManifest());

  ChunkReader chunks(store);
  VersionReader reader(store, chunks, base);
  TK_RETURN_IF_ERROR(ApplyEdits(from, reader, *set, builder, given.blobs));
  Manifest manifest = base->manifest();
  size_t place = set - base->manifest().sets.data();
  if (!given.blobs.empty()) {
    TK_ASSIGN_OR_RETURN(place, RemoveDuplicates(manifest, place, notices));
  }
  Derivation derivation(registry, builder, reader, std::move(manifest), place);
  TK_RETURN_IF_ERROR(derivation.ReplaceBlobs(std::move(given.blobs), notices));
  TK_RETURN_IF_ERROR(derivation.Rewrite(reserve, notices));
  TK_RETURN_IF_ERROR(PutLooseFiles(derivation.manifest(), LooseFilesOf(given)));
  RemoveUnusedBlobs(derivation.manifest());
  derivation.NameOtherSets(notices);
  builder.annotations().AddParent(RecordOfParent(base->version()));
  return builder.CommitInstead(std::move(derivation.manifest()), notices);
}

}  // namespace tensorkeep
