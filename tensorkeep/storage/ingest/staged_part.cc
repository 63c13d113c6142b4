#include "tensorkeep/storage/ingest/staged_part.h"

#include <algorithm>

#include "tensorkeep/base/error.h"

namespace tensorkeep {

namespace {

bool IsHeader(const Piece& piece) { return piece.chunk.size < 64 * kKiB; }

}  // namespace

absl::StatusOr<Bytes> StagedPart::ReadAt(uint64_t offset) {
  if (offset < last_offset_ || offset - last_offset_ >= last_.size()) {
    auto piece =
        std::ranges::upper_bound(pieces_, offset, {}, &Piece::offset) - 1;
    while (piece->end() <= offset) --piece;
    ahead_.Before(chunks_, space_, piece->chunk, this,
                  [&](ReadAhead::Window& next) {
                    for (auto later = piece; later != pieces_.end(); ++later) {
                      // A decoder that reads a header between tensors most
                      // likely goes on to the next header.
                      if (IsHeader(*piece) && !IsHeader(*later)) continue;
                      if (!next.Add(later->chunk)) return;
                    }
                  });
    TK_ASSIGN_OR_RETURN(last_, chunks_.Read(space_, piece->chunk));
    last_offset_ = piece->offset;
  }
  return last_.Sub(offset - last_offset_, last_.size());
}

absl::Status StagedPart::CheckOverlaps() {
  // It is enough to compare a piece with the earlier piece that reaches
  // furthest, since that one covers all its overlaps.
  const Piece* furthest = nullptr;
  for (const Piece& piece : pieces_) {
    if (furthest != nullptr && piece.offset < furthest->end()) {
      TK_ASSIGN_OR_RETURN(const Bytes earlier,
                          chunks_.Read(space_, furthest->chunk));
      TK_ASSIGN_OR_RETURN(const Bytes later, chunks_.Read(space_, piece.chunk));
      const uint64_t shared =
          std::min(piece.end(), furthest->end()) - piece.offset;
      if (earlier.view().substr(piece.offset - furthest->offset, shared) !=
          later.view().substr(0, shared)) {
        return Error(Reason::kConflictingWrites,
                     "{} was written twice with different bytes between "
                     "offsets {} and {}; abort the upload",
                     part_.Label(), piece.offset, piece.offset + shared);
      }
    }
    if (furthest == nullptr || piece.end() > furthest->end()) furthest = &piece;
  }
  return absl::OkStatus();
}

std::optional<ChunkRef> StagedPart::FindPiece(uint64_t offset,
                                              uint64_t size) const {
  for (const Piece& piece :
       std::ranges::equal_range(pieces_, offset, {}, &Piece::offset)) {
    if (piece.chunk.size == size) return piece.chunk;
  }
  return std::nullopt;
}

}  // namespace tensorkeep
