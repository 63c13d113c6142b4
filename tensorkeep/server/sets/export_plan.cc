#include "tensorkeep/server/sets/export_plan.h"

#include <algorithm>
#include <optional>
#include <set>

#include "fmt/core.h"
#include "tensorkeep/base/names.h"
#include "tensorkeep/base/text.h"
#include "tensorkeep/base/word_lists.h"
#include "tensorkeep/server/sets/duplicates.h"
#include "tensorkeep/storage/model/manifest_edits.h"
#include "tensorkeep/tensor/conventions/weights_name.h"

namespace tensorkeep {
namespace {

constexpr size_t kMaxLossesNoted = 10;

// A trainer needs the nesting and the plain values of such a file to resume,
// and no conversion keeps those.
bool HasTrainingState(const Manifest& manifest, const SetEntry& set) {
  const std::optional<WeightsName> name = WeightsName::Parse(set.name);
  return (name && name->is_training_state()) ||
         std::ranges::any_of(set.blobs, [&](uint32_t blob) {
           return IsOptimizerTensor(manifest.blobs[blob].spec.name);
         });
}

// Decides whether a set other than the primary one is a part of the model, and
// so is converted, rather than an extra or a model for another runtime.
class ComponentJudge {
 public:
  ComponentJudge(const Manifest& manifest, std::string_view format)
      : manifest_(manifest), format_(format) {
    for (const SetEntry& set : manifest.sets) {
      if (IsLoadable(set)) folders_of_models_.insert(FolderOf(set.name));
    }
  }

  bool IsComponent(const SetEntry& set) const {
    const auto is_tensor = [&](uint32_t blob) {
      return manifest_.blobs[blob].spec.is_tensor();
    };
    if (std::ranges::none_of(set.blobs, is_tensor) ||
        HasTrainingState(manifest_, set))
      return false;
    // A model's own code may open a checkpoint by its exact name.
    if (set.format == "pytorch") {
      return IsLoadable(set) ||
             !folders_of_models_.contains(FolderOf(set.name));
    }
    return set.format == "safetensors" || set.format == format_ ||
           set.format == manifest_.sets.front().format;
  }

 private:
  const Manifest& manifest_;
  std::string_view format_;
  std::set<std::string_view> folders_of_models_;
};

// Its files nest tensors and plain values, as a trainer has them.
bool IsCheckpointFormat(std::string_view format) {
  return IsOneOf(format, {"pytorch", "pytorch.dcp", "flax", "keras"});
}

void NoteWhatIsLost(const Manifest& manifest, const SetEntry& set,
                    ExportPlan& plan) {
  for (const uint32_t file : set.files) {
    const std::string& notice = manifest.files[file].notice;
    if (plan.notices.size() < kMaxLossesNoted &&
        HasOneOf(notice, {"not decoded: "}))
      plan.notices.push_back("the export lacks what is in " + notice);
  }
}

void Notify(std::string_view what, const std::vector<std::string>& names,
            ExportPlan& plan) {
  if (!names.empty())
    plan.notices.push_back(fmt::format("{}: {}", what, QuoteList(names)));
}

}  // namespace

bool IsOptimizerTensor(std::string_view name) {
  const std::string_view first = name.substr(0, name.find_first_of("./"));
  const std::string_view last = name.substr(name.rfind('.') + 1);
  return (first != name && (IsOneOf(first, {"optim", "opt_state"}) ||
                            first.starts_with("optimizer"))) ||
         IsOneOf(last,
                 {"exp_avg", "exp_avg_sq", "square_avg", "momentum_buffer"});
}

ExportPlan ExportPlan::Of(const Manifest& manifest, const SetEntry* only,
                          std::string_view format) {
  ExportPlan plan;
  Originals originals(manifest);
  const ComponentJudge judge(manifest, format);
  std::vector<bool> comes(manifest.files.size());
  std::vector<std::string> unasked;
  std::vector<std::string> duplicates;
  std::vector<std::string> unconverted;
  for (const SetEntry& set : manifest.sets) {
    if (only != nullptr && &set != only) {
      unasked.push_back(set.name);
    } else if (originals.Of(set) != nullptr) {
      duplicates.push_back(set.name);
    } else {
      const bool converts =
          !format.empty() &&
          (plan.converted.empty() ||
           (judge.IsComponent(set) && originals.OfFile(set.name) == nullptr));
      if (converts) {
        plan.converted.push_back(&set);
        originals.Add(set);
      }
      // A checkpoint with a model and its optimizer is exported in both forms.
      if (converts) NoteWhatIsLost(manifest, set, plan);
      if (converts &&
          !(IsCheckpointFormat(set.format) && HasTrainingState(manifest, set)))
        continue;
      for (const uint32_t file : set.files) comes[file] = true;
      if (!format.empty()) unconverted.push_back(set.name);
    }
  }
  const std::vector<bool> in_set = InOtherSets(manifest, nullptr);
  for (size_t i = 0; i < manifest.files.size(); ++i) {
    const FileEntry& file = manifest.files[i];
    if (in_set[i]) {
      if (comes[i]) plan.stored.push_back(&file);
    } else if (originals.OfFile(file.path) != nullptr) {
      duplicates.push_back(file.path);
    } else {
      plan.stored.push_back(&file);
      if (!format.empty() && WeightsName::Parse(file.path))
        unconverted.push_back(file.path);
    }
  }
  Notify("the other weight sets are left out", unasked, plan);
  Notify("other copies of the same weights are left out", duplicates, plan);
  Notify("these come as they are, not converted", unconverted, plan);
  return plan;
}

}  // namespace tensorkeep
