// The interface that a file format implements, and the types that it uses.

#ifndef TENSORKEEP_SERIALIZERS_SERIALIZER_H_
#define TENSORKEEP_SERIALIZERS_SERIALIZER_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "tensorkeep/serializers/recipe.h"
#include "tensorkeep/serializers/survey.h"
#include "tensorkeep/tensor/blob_spec.h"
#include "tensorkeep/tensor/cut_plan.h"
#include "tensorkeep/tensor/source.h"

namespace tensorkeep {

struct FormatInfo {
  std::string name;
  std::string description;
  // With the dot. Lists only extensions that no other kind of file uses.
  std::vector<std::string> extensions;
  bool can_decode = true;
  bool can_encode = true;
  std::vector<std::string> export_options;
  // Whether a file stays sound when a tensor that lies in it gets other values.
  bool can_patch = false;
  // Those of its files that Hugging Face's libraries write in shards.
  std::vector<std::string> shard_extensions;
  // Whether the index of such shards calls tensors by the names of their blobs.
  bool index_names_blobs = true;
  // Whether a file holds one array, and so is seldom the model of a folder.
  bool holds_one_array = false;
};

// A file as its sender declared it.
struct InputFile {
  std::string path;
  uint64_t size = 0;
  std::string format;  // Empty to recognise it.
  Metadata options;
  bool no_decode = false;
};

// What a reader of one file can draw on.
class DecodeContext {
 public:
  virtual ~DecodeContext() = default;

  // A file that was pushed with this one; null if there is none. It must not
  // outlive this.
  virtual std::unique_ptr<Source> OpenOther(std::string_view path) = 0;

  // Call it before holding more than a few chunks of memory. The reservation
  // lasts until the file is decoded.
  virtual absl::Status Reserve(uint64_t bytes) = 0;
};

// Where the row-major bytes of one box of a tensor come from.
struct TileSource {
  Box box;
  std::string path;  // A file that OpenOther has found.
  // They lie unchanged in it from `offset`, unless `convert` is set. That gives
  // them, to be read forwards.
  uint64_t offset = 0;
  std::function<std::unique_ptr<Source>()> convert;
};

// Receives the blobs of one file from its decoder. Specs must be valid, and
// their names distinct. A decoder returns a sink's error unchanged.
class DecodeSink : public DecodeContext {
 public:
  // The paths of all the files that were pushed with this one, and its own, in
  // order. During Plan, some may be left out.
  virtual std::span<const std::string> Paths() const = 0;

  // A blob whose bytes lie unchanged in the file, from `offset`.
  virtual absl::Status AddInPlace(BlobSpec spec, uint64_t offset) = 0;

  // A blob whose bytes are these ranges of the file, end to end.
  virtual absl::Status AddScattered(BlobSpec spec,
                                    std::span<const FileRange> ranges) = 0;

  // A blob whose bytes lie unchanged in another file, which OpenOther has
  // found. That file joins this one's weight set, but any blobs of its own do
  // not.
  virtual absl::Status AddFromOther(BlobSpec spec, std::string_view path,
                                    uint64_t offset) = 0;

  // A tensor of numbers in up to kMaxTilesPerBlob tiles, which cover it
  // exactly. Their files join this one's weight set, as for AddFromOther.
  virtual absl::Status AddTiles(BlobSpec spec,
                                std::span<const TileSource> tiles) = 0;

  // Any other blob. `bytes` is read forwards, before this returns.
  virtual absl::Status AddConverted(BlobSpec spec, Source& bytes) = 0;

  virtual void SetMetadata(Metadata metadata) = 0;

  // Tells the sender what was left out of a file that decoded all the same. If
  // that may be weights, it must say "not decoded": see DecodedFile.
  virtual void Notify(std::string notice) = 0;
};

struct EncodedFile {
  std::string path;
  Recipe recipe;
};

struct EncodeOptions {
  Metadata metadata;
  std::vector<std::string> drop;  // As in the API's Export.
  uint64_t shard_bytes = 0;       // 0 for the default.
  Metadata format_options;  // Only keys among the format's export_options.

  // What a file of many blobs is called, less its extension, where nothing else
  // names it.
  std::string stem = "model";

  // If the blobs were decoded from this same format, or from one that it stands
  // in for: the paths of their files in this format, less the folder of their
  // set. An encoder keeps those names, and the variant that they tell of, where
  // it can.
  std::vector<std::string> source_paths;

  // Whether even a format with conventional names must keep those, and so the
  // number of files.
  bool keeps_paths = false;

  // Whether `word` is in `drop`.
  bool Drops(std::string_view word) const;

  // An option that is "true" or "false"; kInvalidRequest for any other value.
  absl::StatusOr<bool> Flag(std::string_view key, bool fallback) const;

  // The path for an export of one file: that of its one source, if it had one.
  std::string PathOr(std::string_view fallback) const {
    return source_paths.size() == 1 ? source_paths.front()
                                    : std::string(fallback);
  }
};

struct FilePlan {
  uint64_t head_bytes_needed = 0;  // If not 0, there is no plan yet.
  CutPlan cuts;                    // Covers the whole file.
};

// A file of a folder, once it is decoded.
struct FolderEntry {
  std::string path;
  uint64_t size = 0;
  std::string format;  // DecodedFile's.
  bool no_decode = false;
  std::vector<std::string_view> blob_names;
  std::vector<size_t> data_files;  // The entries that AddFromOther drew on.
  bool has_tensors = false;
};

// Files that hold one weight set between them.
struct ShardGroup {
  std::string name;           // The path of the file that loaders are given.
  std::string plain_name;     // The base name that it would have as one file.
  std::vector<size_t> files;  // Indexes of entries.
};

// What a format can hold. The registry refuses or drops the rest, so that every
// format does it in the same words.
struct Capacity {
  bool (*holds_dtype)(DType) = nullptr;  // Null for all of them.
  bool bytes = false;
  bool graphs = false;
  // Which of those two, by their type name; null for all of them.
  bool (*holds_type)(std::string_view) = nullptr;
  bool lod = false;
  bool quantization = false;
  std::string_view reserved_name;  // If not empty, no blob may have this name.
  std::string_view dtype_advice;   // What to use for a dtype that it lacks.
};

// How sure a format is that a file is its own, which decides what follows if
// the file then turns out damaged.
enum class Match : uint8_t {
  kNo,
  kMaybe,    // If damaged, it is stored undecoded, silently.
  kLikely,   // If damaged, it is stored undecoded, with a notice.
  kCertain,  // If damaged, it is refused, as by its extension.
};

// A probe sees this much of a file, or all of a shorter one.
inline constexpr size_t kProbeBytes = 1024;

// One file format. Immutable and thread-safe. Only the registry calls it, and
// adds the file's name to the errors of CheckOptions, Plan and Decode.
class Serializer {
 public:
  // The bytes of a folder's entry; never null.
  using Opener = std::function<std::unique_ptr<Source>(size_t entry)>;

  virtual ~Serializer() = default;

  // A file with one of its extensions must decode, or the push fails.
  virtual FormatInfo Info() const = 0;

  // Judges a file by its first bytes and its name. By default, kNo.
  virtual Match Recognize(const InputFile& file, std::string_view probe) const;

  // Checks the options of a file that names this format, before Plan or Decode
  // sees it. By default any option is kInvalidRequest.
  virtual absl::Status CheckOptions(const InputFile& file) const;

  // Plans chunk boundaries so that each blob that Decode adds in place gets its
  // own segment. Fails as Decode does. `head` is no shorter than a probe. The
  // default suits a format whose layout does not follow from its first bytes.
  virtual absl::StatusOr<FilePlan> Plan(const InputFile& file,
                                        std::string_view head,
                                        DecodeSink& sink) const;

  // In place of Plan, for a format whose layout follows from other ranges. It
  // takes one round of `survey`, and stops where the file looks broken. False,
  // the default, if the file is not of that kind.
  virtual bool Advance(Survey& /*survey*/, Excerpts& /*file*/,
                       DecodeSink& /*sink*/) const {
    return false;
  }

  // kDamagedFile for a broken file, and kUnsupportedContent for a sound one
  // that blobs cannot express. Find both before adding a blob, wherever the
  // format allows: only then can the file still be kept as it is.
  virtual absl::Status Decode(const InputFile& file, Source& bytes,
                              DecodeSink& sink) const = 0;

  // The files of a folder that belong together by the format's own rules; by
  // default none. Errors name a file.
  virtual absl::StatusOr<std::vector<ShardGroup>> GroupShards(
      std::span<const FolderEntry> entries, const Opener& open) const;

  // By default, plain tensors of any dtype.
  virtual Capacity Holds() const;

  // Encodes the `chosen` indexes of `blobs`. Those have distinct names and fit
  // Holds(), but for LoD or quantization that the caller chose to drop. A
  // format that can_encode overrides it.
  virtual absl::StatusOr<std::vector<EncodedFile>> Encode(
      BlobReader& blobs, std::span<const size_t> chosen,
      const EncodeOptions& options) const;
};

// kInvalidRequest, listing `known`, if `file` has any other option.
absl::Status AllowOptions(const InputFile& file,
                          const std::vector<std::string>& known);

// The first `count` bytes of a file, or all of a shorter one.
absl::StatusOr<std::string> ReadHead(Source& file, uint64_t count);

// Whether `status` is kDamagedFile or kUnsupportedContent: the fault of a file,
// and not of the server.
bool BlamesFile(const absl::Status& status);

// What a decoder returns for a sound file that simply has no tensors. Such a
// file is kept in silence, unless its sender named the format.
absl::Status NoTensors();

// For a size or count that follows from what a file states: if there is none,
// such as on overflow, the error becomes kDamagedFile.
absl::StatusOr<uint64_t> OrDamaged(absl::StatusOr<uint64_t> number);

// kDamagedFile unless a file's signed dimensions make a valid shape.
absl::StatusOr<Shape> ShapeFromDims(absl::Span<const int64_t> dims);

// Validates what a decoder made. kUnsupportedContent for a name that no blob
// can have or a size above a limit, and kDamagedFile for anything else.
absl::Status CheckDecoded(const BlobSpec& spec);

// Removes the longest entries until `metadata`, which is UTF-8, is within its
// limit. Some trainers put megabytes of logs or a thumbnail there. The file
// keeps them, so they are no reason to refuse its tensors.
void ShrinkToLimit(Metadata& metadata);

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERIALIZERS_SERIALIZER_H_
