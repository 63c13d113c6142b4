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
  to.bases.clear();
  if (copy.base) to.bases.push_back({*copy.base});
  const PackBuilder::Item item{space, row.ref, copy.bytes.view(), copy.codec};
  TK_ASSIGN_OR_RETURN(const std::vector<ChunkPlace> places,
                      pack_.Append({&item, 1}));
  to.place = places.front();
  moves_[space].push_back({row, to});
  ++move_count_;
  const bool full =
      pack_.chunk_size() >= kPackTargetBytes || move_count_ >= kMaxMovesPerPack;
  return full ? Commit() : absl::OkStatus();
}

absl::StatusOr<bool> ChunkMover::Evacuate(int64_t pack) {
  std::vector<ListedChunk> live;
  std::string name;
  TK_RETURN_IF_ERROR(store_.catalog().Inspect([&](Transaction& txn) {
    name = NameOfPack(txn, pack);
    live = ChunksOfPack(txn, pack);
  }));
  std::erase_if(live, [](const ListedChunk& chunk) { return chunk.damaged; });
  for (ListedChunk& chunk : live) TK_RETURN_IF_ERROR(MakeReadable(chunk));
  for (std::span<const ListedChunk> rest = live; !rest.empty();) {
    const uint64_t start = rest.front().place.offset;
    size_t count = 1;
    while (count < rest.size() &&
           rest[count].place.offset >= rest[count - 1].range().end() &&
           rest[count].range().end() - start <= kMaxRunBytes) {
      ++count;
    }
    TK_RETURN_IF_ERROR(AddRun(name, rest.first(count)));
    rest = rest.subspan(count);
  }
  return !live.empty();
}

absl::Status ChunkMover::AddRun(const std::string& pack,
                                std::span<const ListedChunk> run) {
  std::vector<PackRange> ranges;
  ranges.reserve(run.size());
  for (const ListedChunk& chunk : run) ranges.push_back(chunk.range());
  std::vector<Bytes> read(run.size());
  const absl::Status status = store_.packs().ReadRanges(
      pack, ranges,
      [&](size_t index, Bytes bytes) { read[index] = std::move(bytes); });
  if (ReasonOf(status) != Reason::kDamagedData) TK_RETURN_IF_ERROR(status);

  for (size_t i = 0; i < run.size(); ++i) {
    const ListedChunk& row = run[i];
    absl::StatusOr<StoredChunk> copy =
        StoredChunk{row.codec, std::move(read[i]), row.base()};
    if (!copy->IsSound(row.ref)) {
      copy = ChunkReader(store_).ReadStored(row.space, row.ref);
    }
    if (IsLost(copy.status())) continue;
    TK_RETURN_IF_ERROR(copy.status());
    TK_RETURN_IF_ERROR(Add(row.space, row, *copy));
  }
  return absl::OkStatus();
}

absl::Status ChunkMover::Commit() {
  if (moves_.empty()) return absl::OkStatus();
  const auto all = std::exchange(moves_, {});
  move_count_ = 0;
  Lock lock;
  for (const auto& [space, moves] : all) lock.names.insert(space);
  return pack_.Commit(lock, [&](Transaction& txn) {
    for (const auto& [space, moves] : all) MoveChunks(txn, space, moves);
    return absl::OkStatus();
  });
}

}  // namespace tensorkeep
