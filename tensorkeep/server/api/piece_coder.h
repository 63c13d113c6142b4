// Encodes the pieces of one blob or file as the client asked: plain,
// compressed, or as a delta against its local copy.

#ifndef TENSORKEEP_SERVER_API_PIECE_CODER_H_
#define TENSORKEEP_SERVER_API_PIECE_CODER_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "tensorkeep/rpc/pieces.h"
#include "tensorkeep/storage/versions/version_reader.h"
#include "tensorkeep/tensor/codec/codec.h"
#include "tensorkeep/tensor/source.h"

namespace tensorkeep {

// A chunk of a manifest.
struct CitedChunk {
  const ChunkRef* ref = nullptr;    // Null if none is known.
  const BlobEntry* blob = nullptr;  // Null for a literal of a file.
};

// A blob or file that is being read.
struct Served {
  std::unique_ptr<Source> source;
  std::optional<codec::Element> element;  // Empty if the dtype is unknown.

  // Returns the stored chunk that begins at an offset.
  std::function<CitedChunk(uint64_t)> chunk_at = [](uint64_t) {
    return CitedChunk();
  };
};

// Implement Served::chunk_at for blobs and files. They borrow their arguments.
CitedChunk ChunkAt(const BlobEntry& blob, uint64_t offset);
std::function<CitedChunk(uint64_t)> ChunksOf(const Manifest& manifest,
                                             const FileEntry& file);

// Not thread-safe.
class PieceCoder {
 public:
  PieceCoder(Served wanted, bool compress, codec::Sorting sorting)
      : wanted_(std::move(wanted)), compress_(compress), sorting_(sorting) {}

  uint64_t size() const { return wanted_.source->size(); }

  // Says what the client has: another version's bytes, or the wanted ones.
  void AssumeLocalCopy(Served local) { local_ = std::move(local); }
  void AssumeUnchanged() { unchanged_ = true; }

  // Chunks that are stored compressed are then sent as they are, unless there
  // is a local copy. `reader` is that of the wanted version, and outlives this.
  void PassOnFrames(VersionReader& reader) { frames_ = &reader; }

  // Fills `piece` with 1 to `most` plain bytes from `offset`, and returns how
  // many. Fails as the source does.
  absl::StatusOr<size_t> Fill(uint64_t offset, size_t most, OutPiece& piece);

 private:
  bool IsHeld(const ChunkRef& chunk, uint64_t offset) const;
  size_t FillFromPlain(const Bytes& bytes, uint64_t offset, size_t most,
                       OutPiece& piece);
  uint64_t LocalOffset(uint64_t offset) const;
  std::optional<Bytes> ReadLocal(uint64_t offset, size_t size);
  void Code(const Bytes& plain, uint64_t offset, OutPiece& piece);

  Served wanted_;
  const bool compress_;
  const codec::Sorting sorting_;
  std::optional<Served> local_;
  bool unchanged_ = false;
  VersionReader* frames_ = nullptr;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_API_PIECE_CODER_H_
