// Recognising, planning and decoding one file. The rest of Registry is in
// weight_sets.cc and export.cc.

#include "tensorkeep/serializers/registry.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/word_lists.h"
#include "tensorkeep/serializers/file_names.h"
#include "tensorkeep/tensor/conventions/weights_name.h"

namespace tensorkeep {
namespace {

// A Git LFS pointer is a few lines of text, so a probe always holds all of it.
bool IsLfsPointer(std::string_view probe, uint64_t size) {
  return size <= kProbeBytes &&
         (probe.starts_with("version https://git-lfs.github.com/spec/") ||
          probe.starts_with("version https://hawser.github.com/spec/")) &&
         probe.find("\noid ") != std::string_view::npos;
}

// Whether an empty file is named like weights, which suggests an interrupted
// download or save. .distcp and .pdiparams files are exempt: a rank or a Paddle
// program that has no tensors writes an empty one.
bool IsEmptyWeights(const InputFile& file) {
  if (file.size > 0 || file.no_decode || !file.format.empty()) return false;
  const std::optional<WeightsName> name = WeightsName::Parse(file.path);
  return name && !name->is_index && name->extension != ".distcp" &&
         name->extension != ".pdiparams";
}

bool IsTrainingState(const InputFile& file) {
  const std::optional<WeightsName> name = WeightsName::Parse(file.path);
  return name && name->is_training_state();
}

// Whether a loader would take a safetensors file among `paths` instead of
// `file`. If so, damage to `file` does not spoil the model.
bool IsPassedOver(const InputFile& file, std::span<const std::string> paths) {
  return std::ranges::any_of(Registry::PreferredTo(file),
                             [&](const std::string& path) {
                               return std::ranges::binary_search(paths, path);
                             });
}

DecodedFile KeptBeside(const InputFile& file, std::string_view cause) {
  return {.notice = fmt::format("file {} is kept, but not decoded: {}; loaders "
                                "take the safetensors beside it",
                                Quote(file.path), cause)};
}

absl::Status Refusal(const InputFile& file, const absl::Status& status) {
  const Reason reason = ReasonOf(status);
  if (!BlamesFile(status) && reason != Reason::kLimitExceeded)
    return About("file", file.path, status);
  return Error(reason, "file {}: {} (--no-decode keeps it as it is)",
               Quote(file.path), MessageOf(status));
}

// Records whether a decoder has added a blob, after which its file can no
// longer be stored undecoded. In a trial, it stops the decoder at that first
// blob.
class WatchedSink final : public DecodeSink {
 public:
  WatchedSink(DecodeSink& sink, bool trial) : sink_(sink), trial_(trial) {}

  absl::Status AddInPlace(BlobSpec spec, uint64_t offset) override {
    TK_RETURN_IF_ERROR(Use());
    return sink_.AddInPlace(std::move(spec), offset);
  }
  absl::Status AddScattered(BlobSpec spec,
                            std::span<const FileRange> ranges) override {
    TK_RETURN_IF_ERROR(Use());
    return sink_.AddScattered(std::move(spec), ranges);
  }
  absl::Status AddFromOther(BlobSpec spec, std::string_view path,
                            uint64_t offset) override {
    TK_RETURN_IF_ERROR(Use());
    return sink_.AddFromOther(std::move(spec), path, offset);
  }
  absl::Status AddTiles(BlobSpec spec,
                        std::span<const TileSource> tiles) override {
    TK_RETURN_IF_ERROR(Use());
    return sink_.AddTiles(std::move(spec), tiles);
  }
  absl::Status AddConverted(BlobSpec spec, Source& bytes) override {
    TK_RETURN_IF_ERROR(Use());
    return sink_.AddConverted(std::move(spec), bytes);
  }
  void SetMetadata(Metadata given) override { metadata = std::move(given); }
  void Notify(std::string notice) override {
    if (notices.size() < kMaxNoticesPerFile) {
      notices.push_back(std::move(notice));
    } else if (HasOneOf(notice, {"not decoded"})) {
      notices.back() = std::move(notice);  // Clients must not miss these words.
    }
  }
  std::span<const std::string> Paths() const override { return sink_.Paths(); }
  std::unique_ptr<Source> OpenOther(std::string_view path) override {
    return sink_.OpenOther(path);
  }
  absl::Status Reserve(uint64_t bytes) override { return sink_.Reserve(bytes); }

  bool used() const { return used_; }

  // Held back, since they apply only if the file decodes.
  Metadata metadata;
  std::vector<std::string> notices;

 private:
  static constexpr size_t kMaxNoticesPerFile = 4;

  absl::Status Use() {
    used_ = true;
    return trial_ ? absl::CancelledError() : absl::OkStatus();
  }

  DecodeSink& sink_;
  bool trial_;
  bool used_ = false;
};

}  // namespace

struct Registry::Claim {
  // The formats that match the file best; none if it is stored undecoded.
  std::vector<const Format*> formats;
  bool named = false;  // Its sender chose the format.
  Match match = Match::kNo;

  // Whether the file is kept, rather than refused, after this failure.
  bool Forgives(const absl::Status& status) const {
    return !named && BlamesFile(status) &&
           (match != Match::kCertain ||
            ReasonOf(status) == Reason::kUnsupportedContent);
  }

  // If several formats match, tries each and keeps those that decode as far as
  // a first blob. If none does, the first is kept, so that its error is
  // reported.
  absl::Status Narrow(const InputFile& file, Source& bytes, DecodeSink& sink) {
    if (formats.size() < 2) return absl::OkStatus();
    std::vector<const Format*> passed;
    for (const Format* format : formats) {
      WatchedSink trial(sink, /*trial=*/true);
      absl::Status status = format->serializer->Decode(file, bytes, trial);
      if (trial.used() || status.ok()) {
        passed.push_back(format);
      } else if (!BlamesFile(status) &&
                 ReasonOf(status) != Reason::kMissingShard) {
        return status;
      }
    }
    if (passed.empty()) passed.push_back(formats.front());
    formats = std::move(passed);
    return absl::OkStatus();
  }
};

Registry::Registry(std::vector<std::unique_ptr<Serializer>> serializers) {
  for (std::unique_ptr<Serializer>& serializer : serializers) {
    FormatInfo info = serializer->Info();
    formats_.push_back({std::move(info), std::move(serializer)});
  }
}

std::vector<FormatInfo> Registry::Formats() const {
  std::vector<FormatInfo> infos;
  infos.reserve(formats_.size());
  for (const Format& format : formats_) infos.push_back(format.info);
  return infos;
}

absl::StatusOr<FormatInfo> Registry::InfoOf(std::string_view format) const {
  TK_ASSIGN_OR_RETURN(const Format* found, Find(format));
  return found->info;
}

absl::StatusOr<const Registry::Format*> Registry::Find(
    std::string_view name) const {
  std::vector<std::string> known;
  for (const Format& format : formats_) {
    if (format.info.name == name) return &format;
    known.push_back(format.info.name);
  }
  return Error(Reason::kUnknownFormat, "unknown format {}; the formats are {}",
               Quote(name), Join(known, ", "));
}

absl::Status Registry::CheckDeclaration(const InputFile& file) const {
  if (IsEmptyWeights(file) && !IsTrainingState(file)) {
    return Refusal(file,
                   Error(Reason::kDamagedFile,
                         "it is empty, so its download or save was truncated"));
  }
  if (file.format.empty()) {
    if (file.options.empty()) return absl::OkStatus();
    return Error(Reason::kInvalidRequest,
                 "file {}: option {} needs a format to be named",
                 Quote(file.path), Quote(file.options.begin()->first));
  }
  TK_ASSIGN_OR_RETURN(const Format* format,
                      About("file", file.path, Find(file.format)));
  if (file.no_decode) return absl::OkStatus();
  if (!format->info.can_decode) {
    return Error(Reason::kInvalidRequest,
                 "file {}: format {} can be written, but not read",
                 Quote(file.path), file.format);
  }
  return About("file", file.path, format->serializer->CheckOptions(file));
}

absl::StatusOr<Registry::Claim> Registry::Identify(
    const InputFile& file, std::string_view probe) const {
  if (IsLfsPointer(probe, file.size)) {
    return Error(Reason::kLfsPointer,
                 "file {} is a Git LFS pointer, not the file that it stands "
                 "for; run `git lfs pull`, or keep it with --no-decode",
                 Quote(file.path));
  }
  TK_RETURN_IF_ERROR(CheckDeclaration(file));
  Claim claim{.named = !file.format.empty()};
  if (claim.named) {
    TK_ASSIGN_OR_RETURN(claim.formats.emplace_back(), Find(file.format));
    return claim;
  }
  if (IsAppleDouble(file.path)) return claim;

  int best = 1;
  for (const Format& format : formats_) {
    if (!format.info.can_decode) continue;
    const Match match = format.serializer->Recognize(file, probe);
    const bool by_extension = std::ranges::any_of(
        format.info.extensions, [&](const std::string& extension) {
          return HasExtension(file.path, extension);
        });
    claim.match = std::max(claim.match, by_extension ? Match::kCertain : match);
    // A likely or certain match of the content outranks a matching extension,
    // which outranks kMaybe.
    const int score = 2 * static_cast<int>(match) + (by_extension ? 3 : 0);
    if (score > best) claim.formats.clear();
    if (score >= best) claim.formats.push_back(&format);
    best = std::max(best, score);
  }
  return claim;
}

std::vector<std::string> Registry::PreferredTo(const InputFile& file) {
  const std::optional<WeightsName> name = WeightsName::Parse(file.path);
  std::vector<std::string> paths;
  if (!name || !file.format.empty()) return paths;
  for (const char* ending : {".safetensors", ".safetensors.index.json"}) {
    std::string path = name->ModelKey() + ending;
    const std::optional<WeightsName> other = WeightsName::Parse(path);
    if (other && name->YieldsTo(*other)) paths.push_back(std::move(path));
  }
  return paths;
}

absl::StatusOr<FilePlan> Registry::Plan(const InputFile& file,
                                        std::string_view head,
                                        DecodeSink& sink) const {
  FilePlan plain{.cuts = CutPlan(file.size)};
  if (file.no_decode) return plain;
  head = head.substr(0, file.size);
  const uint64_t probe_bytes = std::min<uint64_t>(file.size, kProbeBytes);
  if (head.size() < probe_bytes) {
    return FilePlan{.head_bytes_needed = probe_bytes};
  }
  // What a loader prefers may be declared later, so that is left to Decode.
  if (IsLfsPointer(head, file.size) && !PreferredTo(file).empty()) return plain;
  TK_ASSIGN_OR_RETURN(const Claim claim,
                      Identify(file, head.substr(0, probe_bytes)));
  if (claim.formats.size() != 1) return plain;

  absl::StatusOr<FilePlan> plan =
      claim.formats.front()->serializer->Plan(file, head, sink);
  if (plan.ok()) return plan;
  if (claim.Forgives(plan.status()) ||
      (BlamesFile(plan.status()) && IsPassedOver(file, sink.Paths())))
    return plain;
  return Refusal(file, plan.status());
}

bool Registry::Advance(const InputFile& file, Survey& survey,
                       Excerpts& excerpts, DecodeSink& sink) const {
  const absl::StatusOr<std::string> probe = ReadHead(excerpts, kProbeBytes);
  if (file.no_decode || !probe.ok()) return false;
  const absl::StatusOr<Claim> claim = Identify(file, *probe);
  return claim.ok() && claim->formats.size() == 1 &&
         claim->formats.front()->serializer->Advance(survey, excerpts, sink);
}

absl::StatusOr<DecodedFile> Registry::Decode(const InputFile& file,
                                             Source& bytes,
                                             DecodeSink& sink) const {
  if (file.no_decode) return DecodedFile{};
  TK_ASSIGN_OR_RETURN(
      const std::string probe,
      About("file", file.path,
            bytes.ReadString(0, std::min<uint64_t>(file.size, kProbeBytes))));
  if (IsLfsPointer(probe, file.size) && IsPassedOver(file, sink.Paths()))
    return KeptBeside(file, "it is a Git LFS pointer");
  TK_ASSIGN_OR_RETURN(Claim claim, Identify(file, probe));
  if (IsEmptyWeights(file) && claim.match != Match::kCertain)
    return DecodedFile{.notice =
                           fmt::format("file {} is empty", Quote(file.path))};
  TK_RETURN_IF_ERROR(About("file", file.path, claim.Narrow(file, bytes, sink)));
  if (claim.formats.empty()) return DecodedFile{};
  if (claim.formats.size() > 1) {
    std::vector<std::string> names;
    names.reserve(claim.formats.size());
    for (const Format* format : claim.formats)
      names.push_back(format->info.name);
    return DecodedFile{.notice =
                           fmt::format("file {} is kept, but not decoded: it "
                                       "could be {}; choose with --format",
                                       Quote(file.path), Join(names, " or "))};
  }

  const Format& format = *claim.formats.front();
  WatchedSink watched(sink, /*trial=*/false);
  const absl::Status status = format.serializer->Decode(file, bytes, watched);
  if (status.ok()) {
    sink.SetMetadata(std::move(watched.metadata));
    DecodedFile decoded{.format = format.info.name};
    if (!watched.notices.empty())
      decoded.notice = fmt::format("file {}: {}", Quote(file.path),
                                   Join(watched.notices, "; "));
    return decoded;
  }
  if (watched.used()) return Refusal(file, status);
  if (!claim.Forgives(status)) {
    if (!BlamesFile(status) || !IsPassedOver(file, sink.Paths()))
      return Refusal(file, status);
    return KeptBeside(file, MessageOf(status));
  }
  if (claim.match == Match::kMaybe || status == NoTensors())
    return DecodedFile{};
  return DecodedFile{
      .notice =
          fmt::format("file {} is kept, but not decoded as {}: {}",
                      Quote(file.path), format.info.name, MessageOf(status))};
}

}  // namespace tensorkeep
