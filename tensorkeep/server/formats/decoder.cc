#include "tensorkeep/server/formats/decoder.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "absl/time/clock.h"
#include "tensorkeep/base/error.h"

namespace tensorkeep {
namespace {

constexpr size_t kMaxNotices = 100;
constexpr uint64_t kMemoryPerExtent = 256;
constexpr uint64_t kMemoryPerMapEntry = 112;

InputFile InputOf(const v1::FileSpec& file) {
  return {file.path(),
          file.size(),
          file.format(),
          {file.format_options().begin(), file.format_options().end()},
          file.no_decode()};
}

// Without the advice that follows it, which is for a push.
std::string CauseOf(const absl::Status& failure) {
  const std::string message = MessageOf(failure);
  return message.substr(0, message.rfind(" (--no-decode"));
}

// Receives the blobs of one file. Without a builder, it only reserves memory.
class FileSink final : public DecodeSink {
 public:
  explicit FileSink(DecodeMemory& memory,
                    std::span<const std::string> paths = {})
      : scratch_(memory), paths_(paths) {}

  // `kept` grows by the memory that the blobs take until the commit.
  FileSink(DecodeMemory& memory, VersionBuilder& builder,
           DecodeMemory::Reservation& kept, std::span<const std::string> paths,
           size_t file)
      : scratch_(memory),
        builder_(&builder),
        kept_(&kept),
        paths_(paths),
        file_(file) {}

  absl::Status AddInPlace(BlobSpec spec, uint64_t offset) override {
    const FileRange range{offset, spec.bytes};
    return Add(std::move(spec), file_, {&range, 1});
  }

  absl::Status AddScattered(BlobSpec spec,
                            std::span<const FileRange> ranges) override {
    return Add(std::move(spec), file_, ranges);
  }

  absl::Status AddFromOther(BlobSpec spec, std::string_view path,
                            uint64_t offset) override {
    TK_ASSIGN_OR_RETURN(const size_t file, DrawOn(path));
    const FileRange range{offset, spec.bytes};
    return Add(std::move(spec), file, {&range, 1});
  }

  absl::Status AddTiles(BlobSpec spec,
                        std::span<const TileSource> sources) override {
    if (sources.size() == 1 && !sources.front().convert) {
      return AddFromOther(std::move(spec), sources.front().path,
                          sources.front().offset);
    }
    TK_RETURN_IF_ERROR(
        Admit(spec, sources.size() * (2 + spec.shape.size() / 8)));
    std::vector<Tile> tiles;
    for (const auto& [box, path, offset, convert] : sources) {
      TK_ASSIGN_OR_RETURN(const size_t file, DrawOn(path));
      TK_ASSIGN_OR_RETURN(
          tiles.emplace_back(),
          convert ? builder_->CopyTile(spec.dtype, box, *convert())
                  : builder_->CutTile(spec.dtype, box, file, offset));
    }
    return builder_->AddTiled(std::move(spec), std::move(tiles));
  }

  absl::Status AddConverted(BlobSpec spec, Source& bytes) override {
    TK_RETURN_IF_ERROR(Admit(spec, 0));
    return builder_->AddConverted(std::move(spec), bytes);
  }

  void SetMetadata(Metadata given) override { metadata = std::move(given); }

  // The registry collects notices itself.
  void Notify(std::string /*notice*/) override {}

  std::span<const std::string> Paths() const override { return paths_; }

  std::unique_ptr<Source> OpenOther(std::string_view path) override {
    const std::optional<size_t> file = Find(path);
    return file && builder_ != nullptr ? builder_->OpenFile(*file) : nullptr;
  }

  absl::Status Reserve(uint64_t bytes) override { return scratch_.Grow(bytes); }

  Metadata metadata;
  std::set<size_t> data_files;
  bool has_tensors = false;

 private:
  std::optional<size_t> Find(std::string_view path) const {
    const auto found = std::ranges::lower_bound(paths_, path);
    if (found == paths_.end() || *found != path) return std::nullopt;
    return found - paths_.begin();
  }

  absl::StatusOr<size_t> DrawOn(std::string_view path) {
    const std::optional<size_t> file = Find(path);
    if (!file)
      return Error(Reason::kMissingShard, "{} is missing", Quote(path));
    data_files.insert(*file);
    return *file;
  }

  absl::Status Add(BlobSpec spec, size_t file,
                   std::span<const FileRange> ranges) {
    TK_RETURN_IF_ERROR(Admit(spec, ranges.size()));
    return builder_->AddInPlace(std::move(spec), file, ranges);
  }

  absl::Status Admit(const BlobSpec& spec, size_t ranges) {
    if (builder_ == nullptr) return absl::InternalError("a plan has no blobs");
    has_tensors = has_tensors || spec.is_tensor();
    uint64_t bytes = kKiB + 2 * spec.name.size() +
                     (ranges + spec.bytes / kMaxChunkBytes) * kMemoryPerExtent;
    for (const auto& level : spec.lod)
      bytes += 2 * level.size() * sizeof(uint64_t);
    return kept_->Grow(bytes);
  }

  DecodeMemory::Reservation scratch_;
  VersionBuilder* builder_ = nullptr;
  DecodeMemory::Reservation* kept_ = nullptr;
  std::span<const std::string> paths_;
  size_t file_ = 0;
};

absl::StatusOr<DecodedFile> DecodeLeniently(const Registry& registry,
                                            const InputFile& file,
                                            Source& bytes, DecodeSink& sink,
                                            Leniency& leniency) {
  if (const auto known = leniency.undecoded.find(file.path);
      known != leniency.undecoded.end()) {
    return DecodedFile{.notice = fmt::format("file {} is not decoded: {}",
                                             Quote(file.path), known->second)};
  }
  absl::StatusOr<DecodedFile> decoded = registry.Decode(file, bytes, sink);
  // Its push may have named a format that does not show in the file.
  if (const auto before = leniency.inherited.find(file.path);
      before != leniency.inherited.end() && !before->second.empty() &&
      decoded.ok() && decoded->format.empty() &&
      Registry::PreferredTo(file).empty()) {
    InputFile named = file;
    named.format = before->second;
    if (!registry.CheckDeclaration(named).ok()) {
      return Error(
          Reason::kInvalidRequest,
          "file {} was pushed as {} with options, which a commit cannot "
          "keep; delete it too, or use `tensorkeep push`",
          Quote(file.path), named.format);
    }
    decoded = registry.Decode(named, bytes, sink);
  }
  const absl::Status& failure = decoded.status();
  const bool early = ReasonOf(failure) == Reason::kMissingShard;
  const bool unsound = BlamesFile(failure) || absl::IsInvalidArgument(failure);
  if (early) leniency.unfinished = CauseOf(failure);
  if (early || (unsound && leniency.inherited.contains(file.path)))
    leniency.undecoded[file.path] = CauseOf(failure);
  return decoded;
}

// Says on the first file, which is where readers look, why there are no sets.
FolderPlan UnfinishedPlan(const std::string& why) {
  return {.notices = {{0, "its upload is not finished: " + why}}};
}

}  // namespace

absl::Status Decoder::CheckDeclaration(const v1::FileSpec& file) const {
  return registry_.CheckDeclaration(InputOf(file));
}

uint64_t Decoder::GuessPrimaryBytes(
    const google::protobuf::RepeatedPtrField<v1::FileSpec>& files) const {
  std::vector<InputFile> inputs;
  for (const v1::FileSpec& file : files) inputs.push_back(InputOf(file));
  return registry_.GuessPrimaryBytes(inputs);
}

absl::StatusOr<HeadPlan> Decoder::Plan(
    const v1::FileSpec& file, std::string_view head,
    absl::FunctionRef<absl::StatusOr<bool>(const std::string&)> is_declared) {
  const InputFile input = InputOf(file);
  std::vector<std::string> preferred;
  for (const std::string& path : Registry::PreferredTo(input)) {
    TK_ASSIGN_OR_RETURN(const bool declared, is_declared(path));
    if (declared) preferred.push_back(path);
  }
  FileSink sink(memory_, preferred);
  TK_ASSIGN_OR_RETURN(FilePlan plan, registry_.Plan(input, head, sink));
  return HeadPlan{plan.head_bytes_needed, std::move(plan.cuts)};
}

std::optional<Survey> Decoder::Advance(const v1::FileSpec& file,
                                       const v1::FileHead& head) {
  if (!head.has_survey()) return std::nullopt;
  Excerpts excerpts(file.size());
  excerpts.Add(0, {nullptr, head.data()});
  for (const v1::Survey::Excerpt& excerpt : head.survey().excerpts())
    excerpts.Add(excerpt.offset(), {nullptr, excerpt.data()});
  Survey survey{.bookmark = {head.survey().bookmark().begin(),
                             head.survey().bookmark().end()}};
  for (const uint64_t cut : head.survey().cuts()) survey.Cut(cut);
  FileSink sink(memory_);
  if (!registry_.Advance(InputOf(file), survey, excerpts, sink))
    return std::nullopt;
  if (head.survey().stop()) survey.wanted.clear();
  return survey;
}

absl::StatusOr<std::vector<std::string>> Decoder::Decode(
    VersionBuilder& builder, Push push, DecodeMemory::Reservation& kept,
    Leniency* leniency) {
  std::vector<std::string> paths;
  paths.reserve(builder.file_count());
  for (size_t i = 0; i < builder.file_count(); ++i)
    paths.push_back(builder.file(i).path());
  std::vector<FolderEntry> entries;
  std::vector<Metadata> metadata;

  for (size_t i = 0; i < builder.file_count(); ++i) {
    const v1::FileSpec& file = builder.file(i);
    const absl::Time began = absl::Now();
    FileSink sink(memory_, builder, kept, paths, i);
    Source& bytes = builder.BeginFile();
    TK_ASSIGN_OR_RETURN(const DecodedFile decoded,
                        leniency == nullptr
                            ? registry_.Decode(InputOf(file), bytes, sink)
                            : DecodeLeniently(registry_, InputOf(file), bytes,
                                              sink, *leniency));
    TK_RETURN_IF_ERROR(About("file", file.path(),
                             builder.EndFile(decoded.format, decoded.notice)));
    metrics_.Decoded(decoded.format, file.size(), absl::Now() - began);

    entries.push_back(
        {file.path(), file.size(), decoded.format, file.no_decode()});
    entries.back().has_tensors = sink.has_tensors;
    entries.back().data_files.assign(sink.data_files.begin(),
                                     sink.data_files.end());
    for (const auto& [key, value] : sink.metadata) {
      TK_RETURN_IF_ERROR(
          kept.Grow(3 * (key.size() + value.size() + kMemoryPerMapEntry)));
    }
    metadata.push_back(std::move(sink.metadata));
  }

  for (size_t i = 0; i < entries.size(); ++i) {
    entries[i].blob_names = builder.BlobNames(i);
  }
  absl::StatusOr<FolderPlan> grouped = registry_.GroupSets(
      entries, [&](size_t entry) { return builder.OpenFile(entry); }, push);
  if (leniency != nullptr) {
    if (ReasonOf(grouped.status()) == Reason::kMissingShard)
      leniency->unfinished = CauseOf(grouped.status());
    if (!leniency->unfinished.empty())
      grouped = UnfinishedPlan(leniency->unfinished);
  }
  TK_ASSIGN_OR_RETURN(const FolderPlan plan, std::move(grouped));
  for (const auto& [file, notice] : plan.notices)
    builder.AddNotice(file, notice);
  for (const SetPlan& set : plan.sets) {
    Metadata merged;
    for (const size_t file : set.files) {
      merged.insert(metadata[file].begin(), metadata[file].end());
    }
    builder.AddSet(set.name, set.format, std::move(merged), set.files,
                   set.data_files);
  }
  std::vector<std::string> notices;
  for (const FileEntry& file : builder.manifest().files) {
    if (!file.notice.empty() && notices.size() < kMaxNotices)
      notices.push_back(file.notice);
  }
  return notices;
}

}  // namespace tensorkeep
