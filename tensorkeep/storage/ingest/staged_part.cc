#include "tensorkeep/storage/ingest/staged_part.h"

#include <algorithm>
#include <utility>

#include "tensorkeep/base/error.h"

namespace tensorkeep {

namespace {

bool IsHeader(const Piece& piece) { return piece.chunk.size < 64 * kKiB; }

// A StagedPart that owns what it reads from.
class StagedFile final : public Source {
 public:
  StagedFile(Store& store, std::string_view space, Part part,
             std::vector<Piece> pieces)
      : chunks_(store),
        space_(space),
        part_(std::move(part)),
        pieces_(std::move(pieces)) {}

  uint64_t size() const override { return part_.size; }
  absl::StatusOr<Bytes> ReadAt(uint64_t offset) override {
    return bytes_.ReadAt(offset);
  }

 private:
  ChunkReader chunks_;
  const std::string space_;
  const Part part_;
  const std::vector<Piece> pieces_;
  StagedPart bytes_{chunks_, space_, part_, pieces_};
};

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

absl::StatusOr<std::unique_ptr<Source>> OpenStagedFile(Store& store,
                                                       const UploadRow& upload,
                                                       std::string_view path) {
  std::optional<Part> part;
  std::vector<Piece> pieces;
  TK_RETURN_IF_ERROR(store.catalog().Read([&](Transaction& txn) {
    part.reset();
    pieces.clear();
    TK_RETURN_IF_ERROR(
        ForEachPartFrom(txn, upload.id, FileKey(path), /*more=*/0,
                        [&](Part found) { part = std::move(found); }));
    if (part) {
      ForEachPiece(txn, upload.id, part->number, part->number + 1,
                   [&](const PartPiece& one) { pieces.push_back(one.piece); });
    }
    return absl::OkStatus();
  }));
  if (!part) return nullptr;
  bool whole = true;
  ForEachGap(pieces, part->size, [&](uint64_t, uint64_t) { whole = false; });
  if (!whole) return nullptr;
  return std::make_unique<StagedFile>(store, upload.space(), *std::move(part),
                                      std::move(pieces));
}

}  // namespace tensorkeep
