#include "tensorkeep/server/decoder.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "tensorkeep/tensor/error.h"

namespace tensorkeep {
namespace {

constexpr size_t kMaxNotices = 100;

InputFile InputOf(const v1::FileSpec& file) {
  return {file.path(),
          file.size(),
          file.format(),
          {file.format_options().begin(), file.format_options().end()},
          file.no_decode()};
}

// With no builder, it only reserves memory.
class FileSink final : public DecodeSink {
 public:
  FileSink(Decoder& decoder, VersionBuilder* builder)
      : decoder_(decoder), builder_(builder), share_(decoder.memory()) {}

  absl::Status AddInPlace(BlobSpec spec, uint64_t offset) override {
    return builder_ == nullptr ? absl::OkStatus()
                               : builder_->AddInPlace(std::move(spec), offset);
  }

  absl::Status AddConverted(BlobSpec spec, Source& bytes) override {
    return builder_ == nullptr ? absl::OkStatus()
                               : builder_->AddConverted(std::move(spec), bytes);
  }

  void SetMetadata(Metadata given) override { metadata = std::move(given); }

  absl::Status Reserve(uint64_t bytes) override {
    return decoder_.Reserve(share_, bytes);
  }

  Metadata metadata;

 private:
  Decoder& decoder_;
  VersionBuilder* builder_;
  Budget::Share share_;
};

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

absl::StatusOr<HeadPlan> Decoder::Plan(const v1::FileSpec& file,
                                       std::string_view head) {
  FileSink sink(*this, nullptr);
  TK_ASSIGN_OR_RETURN(FilePlan plan, registry_.Plan(InputOf(file), head, sink));
  return HeadPlan{plan.head_bytes_needed, std::move(plan.cuts)};
}

absl::StatusOr<v1::CommitUploadResponse> Decoder::Commit(
    const UploadRow& upload, const Checkpoint& checkpoint) {
  Budget::Share share(memory_);
  TK_ASSIGN_OR_RETURN(const uint64_t needed,
                      VersionBuilder::MemoryNeeded(store_, upload));
  TK_RETURN_IF_ERROR(Reserve(share, needed));
  VersionBuilder builder(store_, upload, checkpoint);
  TK_RETURN_IF_ERROR(builder.Load());

  std::vector<FolderEntry> entries;
  std::vector<Metadata> metadata;
  std::vector<std::string> notices;
  for (size_t i = 0; i < builder.file_count(); ++i) {
    const v1::FileSpec& file = builder.file(i);
    FileSink sink(*this, &builder);
    TK_ASSIGN_OR_RETURN(
        const DecodedFile decoded,
        registry_.Decode(InputOf(file), builder.BeginFile(), sink));
    TK_RETURN_IF_ERROR(About("file", file.path(),
                             builder.EndFile(decoded.format, decoded.notice)));
    TK_RETURN_IF_ERROR(Reserve(share, builder.BlobNames(i).size() * kKiB));
    entries.push_back(
        {file.path(), file.size(), decoded.format, file.no_decode()});
    metadata.push_back(std::move(sink.metadata));
    if (!decoded.notice.empty() && notices.size() < kMaxNotices) {
      notices.push_back(decoded.notice);
    }
  }

  for (size_t i = 0; i < entries.size(); ++i) {
    entries[i].blob_names = builder.BlobNames(i);
  }
  TK_ASSIGN_OR_RETURN(const std::vector<SetPlan> sets,
                      registry_.GroupSets(entries, [&](size_t entry) {
                        return builder.OpenFile(entry);
                      }));
  for (const SetPlan& set : sets) {
    Metadata merged;
    for (const size_t file : set.files) {
      merged.insert(metadata[file].begin(), metadata[file].end());
    }
    builder.AddSet(set.name, set.format, std::move(merged), set.files);
  }
  return builder.Commit(notices);
}

absl::Status Decoder::Reserve(Budget::Share& share, uint64_t bytes) const {
  if (share.Grow(bytes)) return absl::OkStatus();
  const bool never = bytes > memory_.limit() - share.size();
  return Error(never ? Reason::kLimitExceeded : Reason::kOverloaded,
               "decoding needs {} more memory than the server {} within "
               "--decode-memory of {}",
               FormatBytes(bytes), never ? "has" : "has free",
               FormatBytes(memory_.limit()));
}

}  // namespace tensorkeep
