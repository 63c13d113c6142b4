#include "tensorkeep/server/api/piece_coder.h"

#include <algorithm>
#include <string>

#include "tensorkeep/base/error.h"
#include "tensorkeep/tensor/cut_plan.h"

namespace tensorkeep {
namespace {

void SetCoding(v1::Coding coding, size_t plain_size, uint64_t local_offset,
               OutPiece& piece) {
  piece.header.set_coding(coding);
  piece.header.set_plain_size(plain_size);
  if (coding != v1::CODING_COMPRESSED)
    piece.header.set_held_offset(local_offset);
}

}  // namespace

CitedChunk ChunkAt(const BlobEntry& blob, uint64_t offset) {
  const uint32_t chunk_bytes = ChunkBytes(blob.spec.dtype);
  if (blob.tiles.size() != 1 || offset % chunk_bytes != 0 ||
      offset >= blob.spec.bytes)
    return {};
  return {&blob.tiles.front().chunks[offset / chunk_bytes], &blob};
}

std::function<CitedChunk(uint64_t)> ChunksOf(const Manifest& manifest,
                                             const FileEntry& file) {
  // Offsets only increase, so the search resumes where the last one ended.
  return [&, index = size_t{0},
          start = uint64_t{0}](uint64_t offset) mutable -> CitedChunk {
    for (; index < file.extents.size(); start += file.extents[index++].size) {
      const Extent& extent = file.extents[index];
      if (offset >= start + extent.size) continue;
      if (!extent.blob) return {offset == start ? &extent.literal : nullptr};
      const CitedChunk chunk = ChunkAt(manifest.blobs[*extent.blob],
                                       extent.blob_offset + offset - start);
      const bool within = chunk.ref != nullptr &&
                          offset + chunk.ref->size <= start + extent.size;
      return within ? chunk : CitedChunk();
    }
    return {};
  };
}

absl::StatusOr<size_t> PieceCoder::Fill(uint64_t offset, size_t most,
                                        OutPiece& piece) {
  const bool patching = unchanged_ || local_;
  const auto [chunk, blob] =
      patching || frames_ != nullptr ? wanted_.chunk_at(offset) : CitedChunk();
  const bool whole = chunk != nullptr && chunk->size <= most;
  if (whole && patching && IsHeld(*chunk, offset)) {
    piece.header.set_xxh3(chunk->checksum);
    SetCoding(v1::CODING_HELD, chunk->size, LocalOffset(offset), piece);
    return chunk->size;
  }
  if (!whole || patching || blob == nullptr) {
    TK_ASSIGN_OR_RETURN(const Bytes bytes, wanted_.source->ReadAt(offset));
    return FillFromPlain(bytes, offset, most, piece);
  }
  TK_ASSIGN_OR_RETURN(const StoredChunk stored,
                      frames_->ReadToPassOn(*blob, *chunk));
  if (stored.codec == kPlainCodec)
    return FillFromPlain(stored.bytes, offset, most, piece);
  piece.data = stored.bytes.Sub(0, stored.frame().size());
  piece.header.set_xxh3(chunk->checksum);
  SetCoding(v1::CODING_COMPRESSED, chunk->size, 0, piece);
  return chunk->size;
}

// A chunk with the same hash in both manifests need not be read at all.
bool PieceCoder::IsHeld(const ChunkRef& chunk, uint64_t offset) const {
  if (!local_) return unchanged_;
  const ChunkRef* local = local_->chunk_at(LocalOffset(offset)).ref;
  return local != nullptr && local->hash == chunk.hash;
}

size_t PieceCoder::FillFromPlain(const Bytes& bytes, uint64_t offset,
                                 size_t most, OutPiece& piece) {
  Bytes plain = bytes.Sub(0, most);
  // Copy a small piece, so that it does not keep a large buffer alive.
  if (plain.size() < bytes.size() / 4) plain = Bytes(std::string(plain.view()));
  const std::optional<uint64_t> checksum = plain.checksum();
  piece.header.set_xxh3(checksum ? *checksum : Checksum(plain.view()));
  Code(plain, offset, piece);
  return plain.size();
}

// Aligns the two versions at their ends, because it is usually the header, at
// the start of a file, that changes its length.
uint64_t PieceCoder::LocalOffset(uint64_t offset) const {
  if (!local_) return offset;
  const uint64_t local_size = local_->source->size();
  return local_size - std::min(local_size, size() - offset);
}

std::optional<Bytes> PieceCoder::ReadLocal(uint64_t offset, size_t size) {
  if (!local_ || size > local_->source->size() - offset) return std::nullopt;
  const absl::StatusOr<Bytes> bytes = local_->source->ReadAt(offset);
  if (bytes.ok() && bytes->size() >= size) return bytes->Sub(0, size);
  absl::StatusOr<std::string> joined = local_->source->ReadString(offset, size);
  if (joined.ok()) return Bytes(*std::move(joined));
  // The local version is damaged or purged: go on without deltas.
  local_.reset();
  return std::nullopt;
}

void PieceCoder::Code(const Bytes& plain, uint64_t offset, OutPiece& piece) {
  const uint64_t local_offset = LocalOffset(offset);
  const std::optional<Bytes> local = ReadLocal(local_offset, plain.size());
  if (unchanged_ || (local && local->view() == plain.view())) {
    return SetCoding(v1::CODING_HELD, plain.size(), local_offset, piece);
  }
  piece.data = plain;
  const bool compress = compress_ && plain.size() >= codec::kMinBytesToSend;
  if (!local && !compress) return;

  const codec::Element element =
      wanted_.element ? *wanted_.element : codec::Element::Guess(plain.view());
  const auto offer = [&](v1::Coding coding, std::optional<std::string> frame) {
    if (!frame || frame->size() >= piece.data.size()) return;
    piece.data = Bytes(*std::move(frame));
    SetCoding(coding, plain.size(), local_offset, piece);
  };
  if (local) {
    offer(v1::CODING_DELTA, codec::CompressAgainst(plain.view(), local->view(),
                                                   element, sorting_));
  }
  if (compress && piece.data.size() > plain.size() / 2) {
    offer(v1::CODING_COMPRESSED, codec::Compress(plain.view(), element));
  }
}

}  // namespace tensorkeep
