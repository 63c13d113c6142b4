// Both ends of a serializer, in memory. It needs no test framework, so that the
// fuzzers can use it too.

#ifndef TENSORKEEP_TESTS_SERIALIZERS_MEMORY_IO_H_
#define TENSORKEEP_TESTS_SERIALIZERS_MEMORY_IO_H_

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "tensorkeep/base/error.h"
#include "tensorkeep/serializers/registry.h"
#include "tensorkeep/tensor/box_copy.h"
#include "tensorkeep/tensor/strings.h"

namespace tensorkeep {

// Files by path.
using Folder = std::map<std::string, std::string>;

// Hands out short pieces of an odd size, as chunks and extents do.
class PiecewiseSource final : public Source {
 public:
  explicit PiecewiseSource(std::string bytes) : bytes_(std::move(bytes)) {}

  uint64_t size() const override { return bytes_.size(); }
  absl::StatusOr<Bytes> ReadAt(uint64_t offset) override {
    if (offset >= size()) return absl::InternalError("a read is past the end");
    if (offset < last_offset_) ++rewinds_;
    last_offset_ = offset;
    return bytes_.Sub(offset, 61 - offset % 61);
  }

  int rewinds() const { return rewinds_; }

 private:
  Bytes bytes_;
  uint64_t last_offset_ = 0;
  int rewinds_ = 0;
};

// What a decoder gave. The three vectors have an item for each blob. A breach
// of the sink's contract is an internal error.
struct Collected final : DecodeSink {
  absl::Status AddInPlace(BlobSpec spec, uint64_t offset) override {
    TK_ASSIGN_OR_RETURN(std::string bytes, Cut(file, {offset, spec.bytes}));
    return Add(spec, std::move(bytes), offset);
  }
  absl::Status AddScattered(BlobSpec spec,
                            std::span<const FileRange> ranges) override {
    std::string bytes;
    for (const FileRange& range : ranges) {
      TK_ASSIGN_OR_RETURN(const std::string more, Cut(file, range));
      bytes += more;
    }
    return Add(spec, std::move(bytes), std::nullopt);
  }
  absl::Status AddFromOther(BlobSpec spec, std::string_view path,
                            uint64_t offset) override {
    data_files.emplace(path);
    TK_ASSIGN_OR_RETURN(std::string bytes, Cut(folder->at(std::string(path)),
                                               {offset, spec.bytes}));
    return Add(spec, std::move(bytes), std::nullopt);
  }
  absl::Status AddTiles(BlobSpec spec,
                        std::span<const TileSource> tiles) override {
    if (tiles.size() > kMaxTilesPerBlob)
      return absl::InternalError("there are too many tiles");
    TK_RETURN_IF_ERROR(Hold(spec.bytes));
    std::string whole(spec.bytes, '\0');
    uint64_t covered = 0;
    for (const auto& [box, path, offset, convert] : tiles) {
      if (!box.FitsIn(spec.shape))
        return absl::InternalError("a tile does not fit");
      data_files.emplace(path);
      const uint64_t size = ByteSize(spec.dtype, box.shape).value_or(0);
      const absl::StatusOr<std::string> bytes =
          convert ? convert()->ReadString(0, size)
                  : OpenOther(path)->ReadString(offset, size);
      if (!bytes.ok())
        return convert ? bytes.status()
                       : absl::InternalError("a tile lies outside its file");
      TK_ASSIGN_OR_RETURN(
          const BoxCopy copy,
          BoxCopy::Plan(spec.dtype, box, Box::Whole(spec.shape)));
      for (uint64_t i = 0; i < copy.run_count(); ++i)
        bytes->copy(&whole[copy.RunAt(i).to], copy.run_bytes(),
                    copy.RunAt(i).from);
      covered += size;
    }
    if (covered != spec.bytes)
      return absl::InternalError("the tiles do not cover their blob");
    return Add(spec, std::move(whole), std::nullopt);
  }
  absl::Status AddConverted(BlobSpec spec, Source& bytes) override {
    if (bytes.size() != spec.bytes)
      return absl::InternalError("a source is not of its blob's size");
    TK_RETURN_IF_ERROR(Hold(spec.bytes));
    TK_ASSIGN_OR_RETURN(std::string content, bytes.ReadString(0, spec.bytes));
    return Add(spec, std::move(content), std::nullopt);
  }
  void SetMetadata(Metadata given) override { metadata = std::move(given); }
  void Notify(std::string /*notice*/) override {}  // See `result`.
  std::span<const std::string> Paths() const override { return paths; }
  std::unique_ptr<Source> OpenOther(std::string_view path) override {
    if (folder == nullptr || !folder->contains(std::string(path)))
      return nullptr;
    return std::make_unique<MemorySource>(
        Bytes(nullptr, folder->at(std::string(path))));
  }
  absl::Status Reserve(uint64_t bytes) override {
    reserved += std::min(bytes, UINT64_MAX - reserved);
    return reserved <= budget ? absl::OkStatus()
                              : Error(Reason::kOverloaded, "over budget");
  }

  // The index of a blob, or specs.size().
  size_t IndexOf(std::string_view name) const {
    return std::ranges::find(specs, name, &BlobSpec::name) - specs.begin();
  }
  const BlobSpec& SpecOf(std::string_view name) const {
    return specs.at(IndexOf(name));
  }
  const std::string& BytesOf(std::string_view name) const {
    return contents.at(IndexOf(name));
  }

  // These two last only while the file is decoded.
  std::string_view file;
  const Folder* folder = nullptr;
  std::vector<std::string> paths;

  uint64_t budget = UINT64_MAX;
  uint64_t reserved = 0;
  uint64_t room = kGiB;  // For the blobs' bytes.

  DecodedFile result;
  Metadata metadata;
  std::vector<BlobSpec> specs;
  std::vector<std::string> contents;
  std::vector<std::optional<uint64_t>> offsets;
  std::set<std::string> data_files;

 private:
  absl::Status Hold(uint64_t bytes) {
    if (bytes > room) return Error(Reason::kDiskFull, "no room for the blob");
    room -= bytes;
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> Cut(std::string_view bytes, FileRange range) {
    if (range.offset > bytes.size() ||
        range.size > bytes.size() - range.offset) {
      return absl::InternalError("a blob lies outside its file");
    }
    TK_RETURN_IF_ERROR(Hold(range.size));
    return std::string(bytes.substr(range.offset, range.size));
  }

  absl::Status Add(const BlobSpec& spec, std::string bytes,
                   std::optional<uint64_t> offset) {
    if (const absl::Status valid = spec.Validate(); !valid.ok())
      return absl::InternalError(valid.message());
    StringsChecker strings(spec);
    strings.Feed(bytes);
    if (bytes.size() != spec.bytes || !strings.Finish().ok())
      return absl::InternalError("the bytes do not fit blob " + spec.name);
    if (!names_.insert(spec.name).second)
      return absl::InternalError("two blobs are named " + spec.name);
    specs.push_back(spec);
    contents.push_back(std::move(bytes));
    offsets.push_back(offset);
    return absl::OkStatus();
  }

  std::set<std::string> names_;
};

// As the server lists them: its own, and then its data files.
inline std::vector<size_t> AllFilesOf(const SetPlan& set) {
  std::vector<size_t> files = set.files;
  files.insert(files.end(), set.data_files.begin(), set.data_files.end());
  return files;
}

// Blobs to encode. Those past the end of `contents` cannot be opened.
struct HeldBlobs final : BlobReader {
  HeldBlobs() = default;
  explicit HeldBlobs(std::vector<BlobSpec> specs,
                     std::vector<std::string> bytes = {})
      : held(std::move(specs)), contents(std::move(bytes)) {}

  // Works out `spec.bytes`.
  void Add(BlobSpec spec, std::string bytes) {
    spec.bytes = bytes.size();
    held.push_back(std::move(spec));
    contents.push_back(std::move(bytes));
  }

  std::span<const BlobSpec> specs() const override { return held; }
  absl::StatusOr<std::unique_ptr<Source>> Open(size_t blob) override {
    if (blob >= contents.size())
      return absl::InternalError("the blob has no bytes");
    return std::make_unique<MemorySource>(Bytes(nullptr, contents[blob]));
  }
  absl::Status Reserve(uint64_t bytes) override {
    if (bytes > budget) return Error(Reason::kOverloaded, "over budget");
    budget -= bytes;
    return absl::OkStatus();
  }

  std::vector<BlobSpec> held;
  std::vector<std::string> contents;
  uint64_t budget = UINT64_MAX;
};

// The bytes of every file of an export.
inline absl::StatusOr<Folder> EncodeFolder(std::string_view format,
                                           HeldBlobs blobs,
                                           const EncodeOptions& options = {}) {
  TK_ASSIGN_OR_RETURN(const std::vector<EncodedFile> files,
                      Registry::Default().Encode(format, blobs, options));
  Folder folder;
  for (const auto& [path, recipe] : files) {
    if (folder.contains(path))
      return absl::InternalError("two files are named " + path);
    TK_ASSIGN_OR_RETURN(folder[path],
                        recipe.Open(blobs)->ReadString(0, recipe.size()));
  }
  return folder;
}

}  // namespace tensorkeep

#endif  // TENSORKEEP_TESTS_SERIALIZERS_MEMORY_IO_H_
