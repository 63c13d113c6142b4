// What a version holds. A manifest names chunks by hash, never by location.
// All functions are pure.

#ifndef TENSORKEEP_STORAGE_MODEL_MANIFEST_H_
#define TENSORKEEP_STORAGE_MODEL_MANIFEST_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <span>
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "tensorkeep/base/digest.h"
#include "tensorkeep/base/record.h"
#include "tensorkeep/tensor/blob_spec.h"
#include "tensorkeep/tensor/bytes.h"

namespace tensorkeep {

// The weight set of the blobs that came in no file.
inline constexpr std::string_view kDirectSet = ".";

struct ChunkRef {
  Digest hash;
  uint32_t size = 0;
  uint64_t checksum = 0;

  static ChunkRef Of(std::string_view bytes) {
    return {Digest::Of(bytes), static_cast<uint32_t>(bytes.size()),
            Checksum(bytes)};
  }

  // Hashes them together. It takes the checksum of those that have one.
  static std::vector<ChunkRef> OfEach(std::span<const Bytes> chunks);
};

// The row-major bytes of a box, cut every ChunkBytes(dtype).
struct Tile {
  Box box;
  std::vector<ChunkRef> chunks;
};

struct BlobEntry {
  BlobSpec spec;
  std::vector<Tile> tiles;  // They cover it exactly, and are sorted by start.
};

// A run of a file: one literal chunk, or a range of a blob.
struct Extent {
  ChunkRef literal;
  std::optional<uint32_t> blob;  // An index into Manifest::blobs.
  uint64_t blob_offset = 0;
  uint64_t size = 0;
};

struct FileEntry {
  std::string path;
  uint64_t size = 0;
  std::string format;
  std::string notice;
  std::vector<Extent> extents;
};

struct SetEntry {
  std::string name;
  std::string format;
  Metadata metadata;
  std::vector<uint32_t> blobs;  // Indexes into the manifest's.
  std::vector<uint32_t> files;
};

struct Manifest {
  Metadata metadata;
  std::vector<BlobEntry> blobs;
  std::vector<FileEntry> files;  // Sorted by path.
  std::vector<SetEntry> sets;    // The primary one first.

  // nullptr if every blob came in a file.
  const SetEntry* direct_set() const;

  // nullptr if there is none.
  const FileEntry* FindFile(std::string_view path) const;

  // The bytes of the files, and of the blobs that came in none.
  uint64_t Size() const;
  uint64_t SizeOf(const SetEntry& set) const;

  // A chunk is visited as often as it is named.
  void ForEachChunk(absl::FunctionRef<void(const ChunkRef&)> visit) const;
};

// docs/internals/storage-format.md defines the digests and the encoding.
Digest DigestOf(const BlobEntry& blob);
Digest DigestOf(const Manifest& manifest);

std::string EncodeManifest(const Manifest& manifest);

// kDamagedData or kNewerFormat.
absl::StatusOr<Manifest> DecodeManifest(std::string_view bytes);
// The metadata alone, unchecked, from the start of an encoded manifest.
Metadata PeekMetadata(std::string_view start);
// The most memory that DecodeManifest takes for `bytes`, whatever they are. It
// takes at most MemoryToMeasure itself.
uint64_t MemoryToDecode(std::string_view bytes);
uint64_t MemoryToMeasure(size_t size);

void WriteSpec(const BlobSpec& spec, RecordWriter& out);
BlobSpec ReadSpec(RecordReader& in);

void WriteBlob(const BlobEntry& blob, RecordWriter& out);
void ReadBlob(RecordReader& in, BlobEntry& blob);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_MODEL_MANIFEST_H_
