// Recognising, planning and decoding one file. The rest of Registry is in
// weight_sets.cc and export.cc.

#include "tensorkeep/serializers/registry.h"

#include <algorithm>
#include <utility>

#include "tensorkeep/serializers/file_names.h"
#include "tensorkeep/tensor/error.h"

namespace tensorkeep {
namespace {

// A pointer is a few lines of text, so a probe always holds all of it.
bool IsLfsPointer(std::string_view probe, uint64_t size) {
  return size <= kProbeBytes &&
         (probe.starts_with("version https://git-lfs.github.com/spec/") ||
          probe.starts_with("version https://hawser.github.com/spec/")) &&
         probe.find("\noid ") != std::string_view::npos;
}

absl::Status Refusal(const InputFile& file, const absl::Status& status) {
  if (ReasonOf(status) != Reason::kDamagedFile) {
    return About("file", file.path, status);
  }
  return Error(Reason::kDamagedFile,
               "file {}: {} (--no-decode keeps it as it is)", Quote(file.path),
               MessageOf(status));
}

// Notes whether a decoder has passed the point where it can be ignored.
class WatchedSink final : public DecodeSink {
 public:
  explicit WatchedSink(DecodeSink& sink) : sink_(sink) {}

  absl::Status AddInPlace(BlobSpec spec, uint64_t offset) override {
    used_ = true;
    return sink_.AddInPlace(std::move(spec), offset);
  }
  absl::Status AddConverted(BlobSpec spec, Source& bytes) override {
    used_ = true;
    return sink_.AddConverted(std::move(spec), bytes);
  }
  void SetMetadata(Metadata metadata) override {
    used_ = true;
    sink_.SetMetadata(std::move(metadata));
  }
  absl::Status Reserve(uint64_t bytes) override { return sink_.Reserve(bytes); }

  bool used() const { return used_; }

 private:
  DecodeSink& sink_;
  bool used_ = false;
};

}  // namespace

struct Registry::Claim {
  const Format* format = nullptr;  // Null if the file is only kept.
  bool named = false;              // Its sender chose the format.
  bool has_extension = false;      // Of any format, so it is meant to decode.

  // Whether the file is kept, rather than refused, after this failure.
  bool Forgives(const absl::Status& status) const {
    const Reason reason = ReasonOf(status);
    return !named && (reason == Reason::kUnsupportedContent ||
                      (reason == Reason::kDamagedFile && !has_extension));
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
    TK_ASSIGN_OR_RETURN(claim.format, Find(file.format));
    return claim;
  }
  if (IsAppleDouble(file.path)) return claim;

  int best = 0;
  for (const Format& format : formats_) {
    if (!format.info.can_decode) continue;
    const bool by_content = format.serializer->Resembles(probe, file.size);
    const bool by_extension = std::ranges::any_of(
        format.info.extensions, [&](const std::string& extension) {
          return HasExtension(file.path, extension);
        });
    claim.has_extension = claim.has_extension || by_extension;
    const int score = (by_content ? 2 : 0) + (by_extension ? 1 : 0);
    if (score > best) {
      best = score;
      claim.format = &format;
    }
  }
  return claim;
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
  TK_ASSIGN_OR_RETURN(const Claim claim,
                      Identify(file, head.substr(0, probe_bytes)));
  if (claim.format == nullptr) return plain;

  absl::StatusOr<FilePlan> plan =
      claim.format->serializer->Plan(file, head, sink);
  if (plan.ok()) return plan;
  if (claim.Forgives(plan.status())) return plain;
  return Refusal(file, plan.status());
}

absl::StatusOr<DecodedFile> Registry::Decode(const InputFile& file,
                                             Source& bytes,
                                             DecodeSink& sink) const {
  if (file.no_decode) return DecodedFile{};
  TK_ASSIGN_OR_RETURN(
      const std::string probe,
      About("file", file.path,
            bytes.ReadString(0, std::min<uint64_t>(file.size, kProbeBytes))));
  TK_ASSIGN_OR_RETURN(const Claim claim, Identify(file, probe));
  if (claim.format == nullptr) return DecodedFile{};

  const std::string& format = claim.format->info.name;
  WatchedSink watched(sink);
  const absl::Status status =
      claim.format->serializer->Decode(file, bytes, watched);
  if (status.ok()) return DecodedFile{.format = format};
  if (watched.used() || !claim.Forgives(status)) return Refusal(file, status);
  return DecodedFile{
      .notice = fmt::format("file {} is kept, but not decoded as {}: {}",
                            Quote(file.path), format, MessageOf(status))};
}

}  // namespace tensorkeep
