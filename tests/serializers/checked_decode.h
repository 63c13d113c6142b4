// Decodes files as a push does, and holds the decoder to its contract: a breach
// is an internal error. It needs no test framework.

#ifndef TENSORKEEP_TESTS_SERIALIZERS_CHECKED_DECODE_H_
#define TENSORKEEP_TESTS_SERIALIZERS_CHECKED_DECODE_H_

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "tensorkeep/serializers/registry.h"
#include "tensorkeep/tensor/graph/graph.h"
#include "tests/serializers/memory_io.h"

namespace tensorkeep {

// Whether it is Collected or HeldBlobs that ran out of memory or room.
inline bool RanOut(const absl::Status& status) {
  return ReasonOf(status) == Reason::kOverloaded ||
         ReasonOf(status) == Reason::kDiskFull;
}

// `status`, unless it is an error that no user should be shown.
inline absl::Status CheckedError(const absl::Status& status) {
  const std::string message = MessageOf(status);
  if (status.ok() || absl::IsInternal(status)) return status;
  if (ReasonOf(status) == Reason::kUnknown)
    return absl::InternalError("an error has no reason: " + message);
  if (Printable(message) != message)
    return absl::InternalError("an error is not printable: " + message);
  return status;
}

// Sends no more of the head than the registry asks for.
inline absl::StatusOr<CutPlan> PlanOf(const InputFile& file,
                                      std::string_view bytes,
                                      const Collected& like) {
  for (size_t sent = 0;;) {
    Collected sink;
    sink.budget = like.budget;
    sink.paths = like.paths;
    TK_ASSIGN_OR_RETURN(
        const FilePlan plan,
        Registry::Default().Plan(file, bytes.substr(0, sent), sink));
    if (plan.head_bytes_needed == 0) return plan.cuts;
    if (plan.head_bytes_needed <= sent ||
        plan.head_bytes_needed > bytes.size()) {
      return absl::InternalError("the head asked for is impossible");
    }
    sent = plan.head_bytes_needed;
  }
}

// Shows no more than the registry asks for. The fuzzers come through here too.
inline absl::Status CheckSurvey(const InputFile& file, std::string_view bytes,
                                uint64_t budget) {
  Survey survey;
  for (size_t round = 0; round < 4 + bytes.size() / kKiB; ++round) {
    Excerpts excerpts(bytes.size());
    excerpts.Add(0, {nullptr, bytes.substr(0, kProbeBytes)});
    for (const FileRange& range : survey.wanted) {
      if (range.end() > bytes.size())
        return absl::InternalError("a survey wants more than the file has");
      excerpts.Add(range.offset,
                   {nullptr, bytes.substr(range.offset, range.size)});
    }
    survey = {survey.cuts, survey.bookmark};
    Collected sink;
    sink.budget = budget;
    if (!Registry::Default().Advance(file, survey, excerpts, sink) ||
        survey.wanted.empty())
      return absl::OkStatus();
  }
  return absl::InternalError("a survey has no end");
}

// Whether `plan` gives each blob that lies in place a segment of its own.
inline bool PlanFits(const CutPlan& plan, const Collected& decoded) {
  std::multimap<uint64_t, const BlobSpec*> in_place;
  for (size_t i = 0; i < decoded.specs.size(); ++i) {
    if (decoded.offsets[i] && decoded.specs[i].bytes > 0)
      in_place.emplace(*decoded.offsets[i], &decoded.specs[i]);
  }
  // One segment is the plan of a format that makes none.
  const std::vector<CutPlan::Segment>& segments = plan.segments();
  // PyTorch plans by storages, of which a tensor may be any part.
  if (segments.size() <= 1 || decoded.result.format == "pytorch") return true;
  uint64_t covered = 0;
  for (const auto& [offset, spec] : in_place) {
    // Of blobs that overlap, only one can have its way.
    if (offset < covered) continue;
    covered = offset + spec->bytes;
    const auto own =
        std::ranges::upper_bound(segments, offset, {}, &CutPlan::Segment::end);
    if (own == segments.end() || own->end != covered ||
        own->chunk_bytes != ChunkBytes(spec->dtype) ||
        (own == segments.begin() ? 0 : std::prev(own)->end) != offset)
      return false;
  }
  return true;
}

inline absl::Status CheckResult(const Collected& sink) {
  if (sink.result.format.empty() && !sink.specs.empty())
    return absl::InternalError("a file that is only kept gave blobs");
  if (Printable(sink.result.notice) != sink.result.notice)
    return absl::InternalError("not printable: " + sink.result.notice);
  for (const auto& [key, value] : sink.metadata) {
    if (!IsUtf8(key) || !IsUtf8(value))
      return absl::InternalError("metadata is not UTF-8: " + Quote(key));
  }
  for (size_t i = 0; i < sink.specs.size(); ++i) {
    if (sink.specs[i].kind != BlobKind::kGraph) continue;
    const absl::Status parsed = GraphModel::Parse(sink.contents[i]).status();
    if (!parsed.ok())
      return absl::InternalError("a graph is unsound: " + MessageOf(parsed));
  }
  return absl::OkStatus();
}

// Plans and decodes `folder[file.path]`, which must agree. It works out
// `file.size`. `sink` is new, but for its limits.
inline absl::Status DecodeChecked(InputFile file, const Folder& folder,
                                  Collected& sink) {
  const std::string& bytes = folder.at(file.path);
  file.size = bytes.size();
  for (const auto& [path, content] : folder) sink.paths.push_back(path);
  const absl::StatusOr<CutPlan> plan = PlanOf(file, bytes, sink);
  TK_RETURN_IF_ERROR(CheckSurvey(file, bytes, sink.budget));
  sink.file = bytes;
  sink.folder = &folder;

  PiecewiseSource source(bytes);
  const absl::StatusOr<DecodedFile> result =
      Registry::Default().Decode(file, source, sink);
  sink.file = {};
  sink.folder = nullptr;

  if (!plan.ok() && plan.status() != result.status() &&
      !RanOut(plan.status()) && !RanOut(result.status())) {
    return absl::InternalError(fmt::format(
        "Plan gave {}, but Decode gave {}", MessageOf(plan.status()),
        result.ok() ? "no error" : MessageOf(result.status())));
  }
  if (!result.ok()) return CheckedError(result.status());
  sink.result = *result;
  if (plan.ok() && (plan->size() != file.size || !PlanFits(*plan, sink)))
    return absl::InternalError("the plan does not fit the blobs");
  return CheckResult(sink);
}

struct DecodedSet {
  SetPlan plan;
  HeldBlobs blobs;
  Metadata metadata;
};

// The weight sets of a folder, in their order. `decode` is given each path.
inline absl::StatusOr<std::vector<DecodedSet>> DecodeSets(
    const Folder& folder,
    const std::function<absl::StatusOr<Collected>(const std::string&)>&
        decode) {
  std::vector<Collected> files;
  std::vector<FolderEntry> entries;
  files.reserve(folder.size());
  for (const auto& [path, bytes] : folder) {
    TK_ASSIGN_OR_RETURN(files.emplace_back(), decode(path));
    FolderEntry& entry = entries.emplace_back(
        FolderEntry{path, bytes.size(), files.back().result.format});
    for (const BlobSpec& spec : files.back().specs)
      entry.blob_names.emplace_back(spec.name);
    entry.has_tensors =
        std::ranges::any_of(files.back().specs, &BlobSpec::is_tensor);
    for (const std::string& data : files.back().data_files)
      entry.data_files.push_back(
          std::distance(folder.begin(), folder.find(data)));
  }
  const absl::StatusOr<FolderPlan> plans =
      Registry::Default().GroupSets(entries, [&](size_t entry) {
        return std::make_unique<PiecewiseSource>(
            folder.at(entries[entry].path));
      });
  TK_RETURN_IF_ERROR(CheckedError(plans.status()));
  std::vector<DecodedSet> sets;
  for (const SetPlan& plan : plans->sets) {
    DecodedSet& set = sets.emplace_back(DecodedSet{plan});
    for (const size_t file : plan.files) {
      for (size_t i = 0; i < files[file].specs.size(); ++i)
        set.blobs.Add(files[file].specs[i], files[file].contents[i]);
      set.metadata.insert(files[file].metadata.begin(),
                          files[file].metadata.end());
    }
  }
  return sets;
}

}  // namespace tensorkeep

#endif  // TENSORKEEP_TESTS_SERIALIZERS_CHECKED_DECODE_H_
