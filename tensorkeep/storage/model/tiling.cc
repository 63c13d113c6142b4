#include "tensorkeep/storage/model/tiling.h"

#include <algorithm>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"

namespace tensorkeep {
namespace {

uint64_t SharedElements(const Box& a, const Box& b) {
  if (!Overlap(a, b)) return 0;
  uint64_t count = 1;
  for (size_t d = 0; d < a.start.size(); ++d) {
    count *= std::min(a.start[d] + a.shape[d], b.start[d] + b.shape[d]) -
             std::max(a.start[d], b.start[d]);
  }
  return count;
}

// A box that no tile touches. The tiles do not overlap, and leave some out.
Box FindHole(const BlobEntry& blob) {
  Box hole = Box::Whole(blob.spec.shape);
  const auto is_covered = [&](const Box& box) {
    uint64_t covered = 0;
    for (const Tile& tile : blob.tiles)
      covered += SharedElements(tile.box, box);
    return covered == SharedElements(box, box);
  };
  // Each tile that still reaches into it is cut away, one face at a time.
  for (const Tile& tile : blob.tiles) {
    for (size_t d = 0; d < hole.start.size(); ++d) {
      for (const uint64_t face :
           {tile.box.start[d], tile.box.start[d] + tile.box.shape[d]}) {
        const uint64_t end = hole.start[d] + hole.shape[d];
        if (!Overlap(tile.box, hole) || face <= hole.start[d] || face >= end)
          continue;
        hole.shape[d] = face - hole.start[d];
        if (!is_covered(hole)) continue;
        hole.start[d] = face;
        hole.shape[d] = end - face;
      }
    }
  }
  return hole;
}

// "[0:4, 8:16]".
std::string FormatRanges(const Box& box) {
  std::vector<std::string> ranges(box.start.size());
  for (size_t d = 0; d < ranges.size(); ++d) {
    ranges[d] = fmt::format("{}:{}", box.start[d], box.start[d] + box.shape[d]);
  }
  return '[' + Join(ranges, ", ") + ']';
}

}  // namespace

absl::Status FinishTiling(BlobEntry& blob) {
  std::ranges::sort(blob.tiles, [](const Tile& a, const Tile& b) {
    return a.box.start < b.box.start;
  });
  return CheckTiling(blob);
}

absl::Status CheckTiling(const BlobEntry& blob) {
  const std::vector<Tile>& tiles = blob.tiles;
  if (tiles.size() > kMaxTilesPerBlob) {
    return Error(Reason::kLimitExceeded,
                 "blob {} has {} tiles, above the limit of {}",
                 Quote(blob.spec.name), tiles.size(), kMaxTilesPerBlob);
  }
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
               "blob {}: its tiles cover only {} of its {} bytes; none has {}",
               Quote(blob.spec.name), covered, blob.spec.bytes,
               FormatRanges(FindHole(blob)));
}

}  // namespace tensorkeep
