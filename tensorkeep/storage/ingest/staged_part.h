// The bytes of an uploaded part, read back from its pieces.

#ifndef TENSORKEEP_STORAGE_INGEST_STAGED_PART_H_
#define TENSORKEEP_STORAGE_INGEST_STAGED_PART_H_

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "tensorkeep/storage/catalog/tables/part_table.h"
#include "tensorkeep/storage/chunks/read_ahead.h"
#include "tensorkeep/tensor/source.h"

namespace tensorkeep {

// Not thread-safe. What it is given must outlive it.
class StagedPart final : public Source {
 public:
  // `pieces` are in order of offset, and leave no gap.
  StagedPart(ChunkSource& chunks, std::string_view space, const Part& part,
             const std::vector<Piece>& pieces)
      : chunks_(chunks), space_(space), part_(part), pieces_(pieces) {}

  uint64_t size() const override { return part_.size; }
  absl::StatusOr<Bytes> ReadAt(uint64_t offset) override;

  // kConflictingWrites if two pieces give different bytes for one place.
  absl::Status CheckOverlaps();

  // The piece that is exactly this range, if there is one.
  std::optional<ChunkRef> FindPiece(uint64_t offset, uint64_t size) const;

 private:
  ChunkSource& chunks_;
  std::string_view space_;
  const Part& part_;
  const std::vector<Piece>& pieces_;
  uint64_t last_offset_ = 0;
  Bytes last_;
  ReadAhead ahead_;
};

// One file of an open upload. Null unless it is declared and wholly written.
absl::StatusOr<std::unique_ptr<Source>> OpenStagedFile(Store& store,
                                                       const UploadRow& upload,
                                                       std::string_view path);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_INGEST_STAGED_PART_H_
