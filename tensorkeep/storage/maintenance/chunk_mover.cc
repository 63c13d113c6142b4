#include "tensorkeep/storage/maintenance/chunk_mover.h"

#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/catalog/tables/pack_table.h"
#include "tensorkeep/storage/chunks/chunk_reader.h"

namespace tensorkeep {
namespace {

// Keeps the transaction short.
constexpr size_t kMaxMovesPerPack = 2048;

// What one read of a pack may span.
constexpr uint64_t kMaxRunBytes = 8 * kMiB;

}  // namespace

absl::Status ChunkMover::Add(const std::string& space, const ChunkRow& row,
                             const StoredChunk& copy) {
  ChunkRow to = row;
  to.codec = copy.codec;
  to.stored_size = copy.bytes.size();
  to.base = copy.base;
  TK_ASSIGN_OR_RETURN(
      to.place, pack_.Append(space, row.ref, copy.bytes.view(), copy.codec));
  moves_.push_back({space, row, to});
  const bool full = pack_.chunk_size() >= kPackTargetBytes ||
                    moves_.size() >= kMaxMovesPerPack;
  return full ? Commit() : absl::OkStatus();
}

absl::StatusOr<bool> ChunkMover::Evacuate(int64_t pack) {
  std::vector<Move> live;
  std::string name;
  TK_RETURN_IF_ERROR(store_.catalog().Read([&](Transaction& txn) {
    name = NameOfPack(txn, pack);
    live.clear();
    for (const ListedChunk& chunk : ChunksOfPack(txn, pack)) {
      if (chunk.damaged) continue;
      TK_ASSIGN_OR_RETURN(const ChunkRow row,
                          FindReadableChunk(txn, chunk.space, chunk.ref.hash));
      live.push_back({chunk.space, row});
    }
    return absl::OkStatus();
  }));
  for (std::span<const Move> rest = live; !rest.empty();) {
    const uint64_t start = rest.front().from.place.offset;
    size_t count = 1;
    while (count < rest.size() &&
           rest[count].from.place.offset >=
               rest[count - 1].from.range().end() &&
           rest[count].from.range().end() - start <= kMaxRunBytes) {
      ++count;
    }
    TK_RETURN_IF_ERROR(AddRun(name, rest.first(count)));
    rest = rest.subspan(count);
  }
  return !live.empty();
}

absl::Status ChunkMover::AddRun(const std::string& pack,
                                std::span<const Move> run) {
  std::vector<PackRange> ranges;
  ranges.reserve(run.size());
  for (const Move& move : run) ranges.push_back(move.from.range());
  std::vector<Bytes> read(run.size());
  const absl::Status status = store_.packs().ReadRanges(
      pack, ranges,
      [&](size_t index, Bytes bytes) { read[index] = std::move(bytes); });
  if (ReasonOf(status) != Reason::kDamagedData) TK_RETURN_IF_ERROR(status);

  for (size_t i = 0; i < run.size(); ++i) {
    const auto& [space, row, unused] = run[i];
    absl::StatusOr<StoredChunk> copy =
        StoredChunk{row.codec, std::move(read[i]), row.base};
    if (!copy->IsSound(row.ref)) {
      copy = ChunkReader(store_).ReadStored(space, row.ref);
    }
    if (IsLost(copy.status())) continue;
    TK_RETURN_IF_ERROR(copy.status());
    TK_RETURN_IF_ERROR(Add(space, row, *copy));
  }
  return absl::OkStatus();
}

absl::Status ChunkMover::Commit() {
  if (moves_.empty()) return absl::OkStatus();
  return pack_.Commit([moves = std::exchange(moves_, {})](Transaction& txn) {
    for (const auto& [space, from, to] : moves) MoveChunk(txn, space, from, to);
    return absl::OkStatus();
  });
}

}  // namespace tensorkeep
