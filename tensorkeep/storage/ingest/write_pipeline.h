// How the chunks of one stream reach the store. The stream's thread hashes them
// by the round, while a second thread looks up, writes and commits the rounds
// before.

#ifndef TENSORKEEP_STORAGE_INGEST_WRITE_PIPELINE_H_
#define TENSORKEEP_STORAGE_INGEST_WRITE_PIPELINE_H_

#include <cstdint>
#include <optional>
#include <vector>
#include "tensorkeep/base/digest_batch.h"
#include "tensorkeep/storage/catalog/tables/part_table.h"
#include "tensorkeep/storage/ingest/chunk_batch.h"
#include "tensorkeep/storage/ingest/write_behind.h"

namespace tensorkeep {

// The upload holds each chunk. A failure may be reported by any later call.
// What was added since the last Flush may or may not be kept. Not thread-safe.
class WritePipeline {
 public:
  // Where a chunk lies in the upload's parts.
  struct Position {
    int64_t part = 0;
    uint64_t offset = 0;
  };

  // `upload` must outlive it.
  WritePipeline(Store& store, const UploadRow& upload)
      : upload_(upload), batch_(store, upload) {}

  // A chunk with no position is only held. `chunk` is not empty.
  absl::Status Add(Bytes chunk, std::optional<Position> position);

  // For a chunk that the upload holds already.
  absl::Status AddHeld(const PartPiece& piece);

  // Makes all that was added durable, and renews the upload's lease.
  absl::Status Flush();

 private:
  struct Round {
    std::vector<Bytes> chunks;
    std::vector<std::optional<Position>> positions;  // One for each chunk.
    std::vector<PartPiece> held;
  };

  absl::Status Count(size_t bytes);
  absl::Status EndRound();

  // These are steps of `behind_`, or run once it is drained.
  absl::Status StoreRound(Round round, const std::vector<ChunkRef>& refs);
  absl::Status CommitIfDue();
  absl::Status Commit();

  const UploadRow& upload_;
  Round round_;
  DigestRound due_;

  // These two belong to the steps of `behind_` until it is drained.
  ChunkBatch batch_;
  std::vector<PartPiece> pieces_;  // Not yet durable.
  WriteBehind behind_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_INGEST_WRITE_PIPELINE_H_
