#include "tensorkeep/storage/tiling.h"

#include <algorithm>

#include "tensorkeep/tensor/error.h"
#include "tensorkeep/tensor/limits.h"

namespace tensorkeep {
namespace {

bool Overlap(const Box& a, const Box& b) {
  for (size_t d = 0; d < a.start.size(); ++d) {
    if (a.start[d] >= b.start[d] + b.shape[d] ||
        b.start[d] >= a.start[d] + a.shape[d]) {
      return false;
    }
  }
  return true;
}

}  // namespace

absl::Status FinishTiling(BlobEntry& blob) {
  std::vector<Tile>& tiles = blob.tiles;
  if (tiles.size() > kMaxTilesPerBlob) {
    return Error(Reason::kLimitExceeded,
                 "blob {} has {} tiles, above the limit of {}",
                 Quote(blob.spec.name), tiles.size(), kMaxTilesPerBlob);
  }
  std::ranges::sort(tiles, [](const Tile& a, const Tile& b) {
    return a.box.start < b.box.start;
  });
  uint64_t covered = 0;
  for (size_t i = 0; i < tiles.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      if (!Overlap(tiles[j].box, tiles[i].box)) continue;
      return Error(Reason::kConflictingWrites,
                   "blob {}: the tiles at {} and {} overlap",
                   Quote(blob.spec.name), FormatShape(tiles[j].box.start),
                   FormatShape(tiles[i].box.start));
    }
    for (const ChunkRef& chunk : tiles[i].chunks) covered += chunk.size;
  }
  if (covered == blob.spec.bytes) return absl::OkStatus();
  return Error(Reason::kUploadIncomplete,
               "blob {}: its tiles cover only {} of its {} bytes",
               Quote(blob.spec.name), covered, blob.spec.bytes);
}

}  // namespace tensorkeep
