// Works out the files that a version is pulled as.

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "google/protobuf/util/json_util.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/rpc/convert.h"
#include "tensorkeep/serializers/model_config.h"
#include "tensorkeep/server/formats/version_files.h"
#include "tensorkeep/server/sets/export_plan.h"
#include "tensorkeep/server/sets/naming.h"
#include "tensorkeep/server/sets/ties.h"
#include "tensorkeep/tensor/conventions/weights_name.h"
#include "tensorkeep/tensor/numbers.h"

namespace tensorkeep {
namespace {

constexpr std::string_view kSafetensors = "safetensors";
constexpr std::string_view kSpecsName = "model.specs.json";

// The Python package writes both.
constexpr std::string_view kStructureName = "tensorkeep.structure";
constexpr const char* kWeightsFileKey = "tensorkeep.weights_file";
// It leaves room in a file's name for the numbers of a shard.
constexpr size_t kMaxWeightsFileBytes = 200;

// A graph records the types of its weights, so it is invalid after a cast.
absl::Status DropGraphsIfCast(std::vector<Selected>& blobs,
                              const v1::Export& view) {
  const auto is_cast = [](const Selected& one) { return one.cast.has_value(); };
  const auto is_graph = [](const Selected& one) {
    return one.blob->spec.kind == BlobKind::kGraph;
  };
  if (std::ranges::none_of(blobs, is_cast) ||
      std::erase_if(blobs, is_graph) == 0 ||
      std::count(view.drop().begin(), view.drop().end(), "graph") > 0) {
    return absl::OkStatus();
  }
  return Error(Reason::kCannotExport,
               "the graph would not fit its weights as {}; --drop graph writes "
               "them without it",
               view.dtype());
}

// As save_pretrained does, since loaders tie the weights again. A nested state
// stays whole, since its structure names every blob.
void KeepOneOfEachTie(const Manifest& manifest, const SetEntry& set,
                      std::vector<Selected>& blobs,
                      std::vector<std::string>& notices) {
  const auto is_structure = [](const Selected& one) {
    return one.blob->spec.name == kStructureName;
  };
  if (std::ranges::any_of(blobs, is_structure)) return;
  absl::flat_hash_set<const BlobEntry*> repeats;
  std::vector<std::string> names;
  for (const std::vector<uint32_t>& tie : FindDeclaredTies(manifest, set)) {
    for (const uint32_t blob : std::span(tie).subspan(1)) {
      repeats.insert(&manifest.blobs[blob]);
      names.push_back(manifest.blobs[blob].spec.name);
    }
  }
  if (names.empty()) return;
  notices.push_back(fmt::format(
      "tied names are left for the loader to tie again: {}; --format "
      "safetensors writes them too",
      QuoteList(names)));
  std::erase_if(
      blobs, [&](const Selected& one) { return repeats.contains(one.blob); });
}

// The metadata may name the file. A name that is no safetensors file's is
// ignored, so that the version can always be pulled.
EncodeOptions NamingOfDirectSet(const Manifest& manifest) {
  constexpr std::string_view kExtension = ".safetensors";
  EncodeOptions options;
  const auto found = manifest.metadata.find(kWeightsFileKey);
  if (found == manifest.metadata.end()) return options;
  const std::string& name = found->second;
  if (name.ends_with(kExtension) && name.size() > kExtension.size() &&
      name.size() <= kMaxWeightsFileBytes && FolderOf(name).empty() &&
      ValidateFilePath(name).ok()) {
    options.stem = name.substr(0, name.size() - kExtension.size());
  }
  return options;
}

// Returns, as JSON, the specs that safetensors cannot express; empty if none.
absl::StatusOr<std::string> SpecsJson(std::span<const BlobSpec> specs) {
  std::vector<std::string> lines;
  for (const BlobSpec& spec : specs) {
    if (spec.lod.empty() && !spec.quantization) continue;
    v1::BlobSpec message;
    ToProto(spec, &message);
    if (!google::protobuf::util::MessageToJsonString(message,
                                                     &lines.emplace_back())
             .ok())
      return absl::InternalError("a blob's spec cannot be written as JSON");
  }
  return lines.empty() ? "" : fmt::format("[\n{}\n]\n", Join(lines, ",\n"));
}

class Exporter {
 public:
  Exporter(VersionReader& reader, const Registry& registry,
           const v1::Export& view, const ReserveMemory& reserve)
      : reader_(reader),
        indexed_(reader.indexed()),
        registry_(registry),
        view_(view),
        reserve_(reserve),
        format_(view.format().empty() && !view.dtype().empty()
                    ? kSafetensors
                    : view.format()) {}

  absl::StatusOr<std::shared_ptr<const VersionFiles>> Make() && {
    TK_ASSIGN_OR_RETURN(const SetEntry* set, indexed_.FindSet(view_.set()));
    if (format_.empty() &&
        !(view_.drop().empty() && view_.format_options().empty())) {
      return Error(Reason::kInvalidRequest,
                   "--drop and --option need a format to convert to");
    }
    if (!format_.empty() && set->name.empty()) {
      return Error(Reason::kCannotExport,
                   "{} has no weight set to export, only files",
                   Quote(indexed_.version().ref()));
    }
    if (!format_.empty() && set->format.empty() && set->name != kDirectSet) {
      return Error(
          Reason::kCannotExport,
          "{} is not decoded, so it cannot be converted; pull it as it "
          "is, or name another weight set with --from",
          Quote(set->name));
    }
    TK_RETURN_IF_ERROR(view_.blobs().empty()
                           ? AddModel(*set)
                           : AddEncoded(*set, "", EncodeOptions()));
    if (std::string notice = NoticeOfCast(indexed_, encoded_, view_.dtype());
        !notice.empty())
      notices_.push_back(std::move(notice));
    if (!optimizer_tensors_.empty()) {
      notices_.push_back("an optimizer's tensors are not cast: " +
                         QuoteList(optimizer_tensors_));
    }

    std::vector<VersionFiles::File> files;
    files.reserve(files_.size());
    for (auto& [path, file] : files_) files.push_back(std::move(file));
    return std::make_shared<const VersionFiles>(
        reader_.shared_indexed(), std::move(files), std::move(notices_));
  }

 private:
  // `chosen` is the set that the view names, or else the primary one.
  absl::Status AddModel(const SetEntry& chosen) {
    const Manifest& manifest = indexed_.manifest();
    ExportPlan plan = ExportPlan::Of(
        manifest, view_.set().empty() ? nullptr : &chosen, format_);
    notices_ = std::move(plan.notices);
    for (const FileEntry* file : plan.stored)
      files_[file->path] = {InfoOf(*file), file};

    std::set<std::string_view> folders_of_models;
    for (const SetEntry* set : plan.converted) {
      const std::string_view folder = FolderOf(set->name);
      const auto name = WeightsName::Parse(set->name);
      if (!name || !name->is_adapter()) folders_of_models.insert(folder);
      if (set->name == kDirectSet) continue;
      TK_ASSIGN_OR_RETURN(const std::string* config, ConfigOf(folder));
      const bool named = WeightsFileOf(*config) == BaseNameOf(set->name);
      EncodeOptions naming = NamingOf(manifest, *set, format_, named);
      naming.keeps_paths = naming.keeps_paths && view_.shard_size() == 0;
      const absl::Status status = AddEncoded(*set, folder, std::move(naming));
      TK_RETURN_IF_ERROR(
          set == &chosen ? status : About("weight set", set->name, status));
    }
    // Blobs from no file go last, so that the other sets keep their paths.
    if (chosen.name == kDirectSet)
      TK_RETURN_IF_ERROR(AddEncoded(chosen, "", NamingOfDirectSet(manifest)));
    for (const std::string_view folder : folders_of_models)
      TK_RETURN_IF_ERROR(RewriteConfig(folder));
    return absl::OkStatus();
  }

  absl::StatusOr<std::shared_ptr<const VersionFiles::Input>> InputOf(
      const SetEntry& set) {
    auto input = std::make_shared<VersionFiles::Input>();
    TK_ASSIGN_OR_RETURN(input->blobs,
                        Select(indexed_, set, view_.blobs(), view_.dtype()));
    for (Selected& one : input->blobs) {
      const std::string& name = one.blob->spec.name;
      if (!one.cast || !view_.blobs().empty() || !IsOptimizerTensor(name))
        continue;
      one.cast.reset();
      optimizer_tensors_.push_back(name);
    }
    TK_RETURN_IF_ERROR(DropGraphsIfCast(input->blobs, view_));
    if (format_.empty() && view_.blobs().empty())
      KeepOneOfEachTie(indexed_.manifest(), set, input->blobs, notices_);
    absl::flat_hash_set<const BlobEntry*> seen;
    for (const Selected& blob : input->blobs) {
      // Check before copying the spec, which may be large.
      if (!seen.insert(blob.blob).second) {
        return Error(Reason::kInvalidRequest, "an export names blob {} twice",
                     Quote(blob.blob->spec.name));
      }
      input->specs.push_back(blob.Spec());
    }
    return input;
  }

  // `options` arrives with the files' names; the rest is filled in here.
  absl::Status AddEncoded(const SetEntry& set, std::string_view folder,
                          EncodeOptions options) {
    TK_ASSIGN_OR_RETURN(const auto input, InputOf(set));
    encoded_.insert(encoded_.end(), input->blobs.begin(), input->blobs.end());
    const bool is_safetensors = format_.empty() || format_ == kSafetensors;
    options.metadata = is_safetensors && view_.blobs().empty()
                           ? MetadataWithTies(indexed_.manifest(), set)
                           : set.metadata;
    options.drop.assign(view_.drop().begin(), view_.drop().end());
    options.shard_bytes = view_.shard_size();
    options.format_options.insert(view_.format_options().begin(),
                                  view_.format_options().end());
    StoredBlobs blobs(reader_, input->blobs, input->specs, reserve_);
    TK_ASSIGN_OR_RETURN(std::vector<EncodedFile> files,
                        format_.empty()
                            ? EncodeLoose(blobs, options)
                            : registry_.Encode(format_, blobs, options));

    const std::string place = FindPlace(
        folder, set.name == kDirectSet ? "blobs" : options.stem, files);
    if (place != folder) {
      notices_.push_back(
          fmt::format("weight set {} is in {}, since another file has its name",
                      Quote(set.name), Quote(place)));
    }
    for (EncodedFile& file : files) {
      file.path.insert(0, place);
      TK_RETURN_IF_ERROR(ValidateFilePath(file.path));
      Put(std::move(file), format_, input);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<EncodedFile>> EncodeLoose(
      StoredBlobs& blobs, const EncodeOptions& options) {
    TK_ASSIGN_OR_RETURN(std::vector<EncodedFile> files,
                        registry_.EncodeLoose(blobs, options));
    if (!view_.blobs().empty()) return files;
    TK_ASSIGN_OR_RETURN(const std::string specs, SpecsJson(blobs.specs()));
    if (specs.empty()) return files;
    files.push_back({std::string(kSpecsName), Recipe(specs)});
    notices_.push_back(fmt::format(
        "safetensors cannot hold LoD or quantization, so those are in {}",
        Quote(kSpecsName)));
    return files;
  }

  // The text of the folder's config; empty if it has none. Never null.
  absl::StatusOr<const std::string*> ConfigOf(std::string_view folder) {
    const auto [config, added] = configs_.try_emplace(folder);
    const auto found =
        files_.find(std::string(folder).append(kModelConfigName));
    const FileEntry* file =
        found == files_.end() ? nullptr : found->second.stored;
    if (added && file != nullptr && file->size <= kMaxModelConfigBytes) {
      TK_RETURN_IF_ERROR(reserve_(3 * file->size));
      TK_ASSIGN_OR_RETURN(config->second,
                          reader_.OpenFile(*file)->ReadString(0, file->size));
    }
    return &config->second;
  }

  // Loaders cast the weights to the dtype that the config names.
  absl::Status RewriteConfig(std::string_view folder) {
    if (view_.dtype().empty()) return absl::OkStatus();
    TK_ASSIGN_OR_RETURN(const DType dtype, ParseCastTarget(view_.dtype()));
    TK_ASSIGN_OR_RETURN(const std::string* text, ConfigOf(folder));
    if (const std::string cast = WithModelDType(*text, dtype); cast != *text) {
      Put({std::string(folder).append(kModelConfigName), Recipe(cast)}, "",
          std::make_shared<VersionFiles::Input>());
    }
    return absl::OkStatus();
  }

  // Returns `folder`, or a new subfolder if `files` clash with others there.
  std::string FindPlace(std::string_view folder, std::string_view stem,
                        std::span<const EncodedFile> files) const {
    std::string place(folder);
    const auto clashes = [&](const EncodedFile& file) {
      return Clashes(place + file.path);
    };
    for (int attempt = 1; std::ranges::any_of(files, clashes); ++attempt)
      place = fmt::format("{}{}-{}/", folder, stem, attempt);
    return place;
  }

  // Whether `path` clashes with a file so far, as a file or as a folder.
  bool Clashes(const std::string& path) const {
    const auto below = files_.lower_bound(path + '/');
    if (below != files_.end() && below->first.starts_with(path + '/'))
      return true;
    for (size_t end = path.find('/');; end = path.find('/', end + 1)) {
      if (files_.contains(path.substr(0, end))) return true;
      if (end == std::string::npos) return false;
    }
  }

  void Put(EncodedFile encoded, const std::string& format,
           std::shared_ptr<const VersionFiles::Input> input) {
    VersionFiles::File& file = files_[encoded.path] = {
        .recipe = std::move(encoded.recipe), .input = std::move(input)};
    file.info.set_path(encoded.path);
    file.info.set_size(file.recipe.size());
    file.info.set_format(format);
  }

  VersionReader& reader_;
  const ManifestIndex& indexed_;
  const Registry& registry_;
  const v1::Export& view_;
  const ReserveMemory& reserve_;
  const std::string format_;  // Empty if nothing is converted.
  std::map<std::string, VersionFiles::File> files_;
  std::map<std::string_view, std::string> configs_;  // By folder.
  std::vector<std::string> optimizer_tensors_;       // Those left uncast.
  std::vector<Selected> encoded_;  // The blobs of all converted sets.
  std::vector<std::string> notices_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const VersionFiles>> BuildVersionFiles(
    VersionReader& reader, const Registry& registry, const v1::Export& view,
    const ReserveMemory& reserve) {
  return Exporter(reader, registry, view, reserve).Make();
}

}  // namespace tensorkeep
