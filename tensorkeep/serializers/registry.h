// The formats that a server knows, and everything it asks of them.

#ifndef TENSORKEEP_SERIALIZERS_REGISTRY_H_
#define TENSORKEEP_SERIALIZERS_REGISTRY_H_

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorkeep/serializers/serializer.h"

namespace tensorkeep {

struct DecodedFile {
  std::string format;  // Empty if the file is only kept.
  // Why it is only kept, or what was left out of it. The words "not decoded"
  // mean that it has weights which cannot be checked for NaNs.
  std::string notice;
};

// One file, or one group of shards.
struct SetPlan {
  std::string name;           // The path of the file, or of the index.
  std::string format;         // Empty for a model that is only kept.
  std::vector<size_t> files;  // Indexes of the entries, the index's included.
  std::vector<size_t>
      data_files;  // Others that its blobs lie in; sets may share them.
};

struct FolderPlan {
  std::vector<SetPlan> sets;              // The primary one first.
  std::map<size_t, std::string> notices;  // By entry.
};

// Whether a push is a whole model, or replaces blobs of another version.
enum class Push : uint8_t {
  kModel,
  kReplacements,  // New values for another version, so any shards will do.
};

// Immutable and thread-safe. Errors name the file or blob.
class Registry {
 public:
  using Opener = Serializer::Opener;

  // Their order counts in the rank of weight sets. Names must be distinct.
  explicit Registry(std::vector<std::unique_ptr<Serializer>> serializers);

  // Every format of this build.
  static const Registry& Default();

  std::vector<FormatInfo> Formats() const;

  // kUnknownFormat, listing the known ones.
  absl::StatusOr<FormatInfo> InfoOf(std::string_view format) const;

  // What can be checked before any byte arrives: the format and its options,
  // and that a file of weights is not empty.
  absl::Status CheckDeclaration(const InputFile& file) const;

  // The paths that a loader would take instead of `file`, in order. Damage to
  // it is forgiven if one of them is pushed too.
  static std::vector<std::string> PreferredTo(const InputFile& file);

  // Where the file's chunks will be cut, judging by its first bytes. Fails as
  // Decode would, where the head already shows it. `sink` only reserves memory,
  // and need list no paths but those of PreferredTo.
  absl::StatusOr<FilePlan> Plan(const InputFile& file, std::string_view head,
                                DecodeSink& sink) const;

  // As Serializer::Advance. `excerpts` has the file's first kProbeBytes. If it
  // returns false, Plan will do.
  bool Advance(const InputFile& file, Survey& survey, Excerpts& excerpts,
               DecodeSink& sink) const;

  // If the result has no format, `sink` was given no blob.
  absl::StatusOr<DecodedFile> Decode(const InputFile& file, Source& bytes,
                                     DecodeSink& sink) const;

  // The weight sets of a folder. If two shards of an index have a blob of one
  // name, the later counts. kMissingShard or kDamagedFile for shards that no
  // loader could load, unless it would take other weights beside them.
  absl::StatusOr<FolderPlan> GroupSets(std::span<const FolderEntry> entries,
                                       const Opener& open,
                                       Push push = Push::kModel) const;

  // The size of the files that will make the primary set, judging by their
  // names alone; 0 if the names do not tell.
  uint64_t GuessPrimaryBytes(std::span<const InputFile> files) const;

  // kCannotExport, suggesting what to drop, if the format cannot hold a blob.
  absl::StatusOr<std::vector<EncodedFile>> Encode(
      std::string_view format, BlobReader& reader,
      const EncodeOptions& options) const;

  // The files for blobs that came in none: safetensors for all that it can
  // hold, and a file of bare bytes for each other blob. Never refuses.
  absl::StatusOr<std::vector<EncodedFile>> EncodeLoose(
      BlobReader& reader, const EncodeOptions& options) const;

 private:
  struct Format {
    FormatInfo info;
    std::unique_ptr<Serializer> serializer;
  };
  struct Claim;

  // kUnknownFormat, listing the known ones.
  absl::StatusOr<const Format*> Find(std::string_view name) const;

  // The format that decodes `file`. Plan and Decode both use this, so they
  // agree.
  absl::StatusOr<Claim> Identify(const InputFile& file,
                                 std::string_view probe) const;

  std::vector<Format> formats_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERIALIZERS_REGISTRY_H_
