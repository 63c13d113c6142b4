#include "tensorkeep/storage/ingest/write_pipeline.h"

#include <utility>
#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/catalog/tables/account_table.h"

namespace tensorkeep {
namespace {

constexpr size_t kMaxPendingPieces = 4096;
// What a chunk takes in memory beside its bytes.
constexpr size_t kPipedChunkOverheadBytes = 512;

}  // namespace

absl::Status WritePipeline::Add(Bytes chunk, std::optional<Position> position) {
  round_.positions.push_back(position);
  return Count(round_.chunks.emplace_back(std::move(chunk)).size());
}

absl::Status WritePipeline::AddHeld(const PartPiece& piece) {
  round_.held.push_back(piece);
  return Count(0);
}

absl::Status WritePipeline::Flush() {
  TK_RETURN_IF_ERROR(EndRound());
  TK_RETURN_IF_ERROR(behind_.Drain());
  return Commit();
}

absl::Status WritePipeline::Count(size_t bytes) {
  const bool has_room = behind_.Charge(bytes + kPipedChunkOverheadBytes);
  return due_.Add(bytes) || !has_room ? EndRound() : absl::OkStatus();
}

absl::Status WritePipeline::EndRound() {
  if (round_.chunks.empty() && round_.held.empty()) return absl::OkStatus();
  due_ = {};
  std::vector<ChunkRef> refs = ChunkRef::OfEach(round_.chunks);
  return behind_.Add([this, round = std::exchange(round_, {}),
                      refs = std::move(refs)]() mutable {
    return StoreRound(std::move(round), refs);
  });
}

absl::Status WritePipeline::StoreRound(Round round,
                                       const std::vector<ChunkRef>& refs) {
  for (size_t i = 0; i < refs.size(); ++i) {
    TK_RETURN_IF_ERROR(batch_.Add(upload_.space(), refs[i],
                                  std::move(round.chunks[i]),
                                  /*more_follow=*/i + 1 < refs.size()));
    if (const std::optional<Position>& at = round.positions[i])
      pieces_.push_back({at->part, {at->offset, refs[i]}});
    TK_RETURN_IF_ERROR(CommitIfDue());
  }
  pieces_.insert(pieces_.end(), round.held.begin(), round.held.end());
  return CommitIfDue();
}

absl::Status WritePipeline::CommitIfDue() {
  return batch_.full() || pieces_.size() >= kMaxPendingPieces
             ? Commit()
             : absl::OkStatus();
}

absl::Status WritePipeline::Commit() {
  return batch_.Commit(
      [this, pieces = std::exchange(pieces_, {})](Transaction& txn) {
        if (!pieces.empty())
          ChargeUpload(txn, upload_.space(), upload_.id,
                       AddPieces(txn, upload_.id, pieces));
        return absl::OkStatus();
      });
}

}  // namespace tensorkeep
