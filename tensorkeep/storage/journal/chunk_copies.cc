#include "tensorkeep/storage/journal/chunk_copies.h"

#include <algorithm>
#include <tuple>
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/executor.h"
#include "tensorkeep/storage/chunks/pack_index.h"

namespace tensorkeep {
namespace {

// Enough to hide the latency of S3.
constexpr size_t kSurveyThreads = 32;

// The hash of each delta's base, which lies just before its seal.
absl::StatusOr<std::vector<Digest>> ReadBases(
    PackStore& packs, const std::string& name,
    const std::vector<IndexEntry>& entries) {
  constexpr size_t kTrailerBytes = Digest::kBytes + sizeof(uint64_t);
  std::vector<PackRange> ranges;
  for (const IndexEntry& entry : entries) {
    if (entry.codec != kDeltaCodec) continue;
    ranges.push_back(
        {entry.range.end() - std::min(entry.range.size, kTrailerBytes),
         Digest::kBytes});
  }
  std::vector<Digest> bases(ranges.size());
  if (ranges.empty()) return bases;
  const absl::Status status =
      packs.ReadRanges(name, ranges, [&](size_t index, const Bytes& bytes) {
        bases[index] = Digest::FromBytes(bytes.view()).value_or(Digest());
      });
  if (ReasonOf(status) != Reason::kDamagedData) TK_RETURN_IF_ERROR(status);
  return bases;
}

}  // namespace

absl::StatusOr<ChunkCopies> ChunkCopies::Survey(
    PackStore& packs, const Replay& replay, int64_t first_id,
    const RecoveryProgress& progress) {
  ChunkCopies copies(packs, first_id);
  for (const auto& [space, ref, offset] : replay.inline_chunks()) {
    copies.chunks_[space][ref.hash] = {ref, {{{0, offset}, ref.size}}};
  }
  TK_ASSIGN_OR_RETURN(const PackSizes sizes, packs.ListSizes());
  copies.last_id_ = first_id - 1;
  for (const auto& [name, size] : sizes) {
    copies.pack_rows_.push_back({.id = ++copies.last_id_,
                                 .name = name,
                                 .state = "retired",
                                 .size = size});
  }
  absl::Mutex mutex;
  size_t done = 0;
  TK_RETURN_IF_ERROR(
      Executor(kSurveyThreads).ForEach(sizes.size(), [&](size_t index) {
        const absl::Status status =
            copies.AddPack(copies.pack_rows_[index], mutex);
        const absl::MutexLock lock(&mutex);
        progress("reading the packs' indexes", done++, sizes.size());
        return status;
      }));
  return copies;
}

absl::Status ChunkCopies::AddPack(PackRow& pack, absl::Mutex& mutex) {
  const absl::StatusOr<std::vector<IndexEntry>> entries =
      ReadPackIndex(*packs_, pack.name, pack.size);
  // Most likely its writer died. If not, its chunks will be missed.
  if (ReasonOf(entries.status()) == Reason::kDamagedData)
    return absl::OkStatus();
  TK_RETURN_IF_ERROR(entries.status());
  TK_ASSIGN_OR_RETURN(const std::vector<Digest> bases,
                      ReadBases(*packs_, pack.name, *entries));

  const absl::MutexLock lock(&mutex);
  size_t base = bases_.size();
  bases_.insert(bases_.end(), bases.begin(), bases.end());
  for (const IndexEntry& entry : *entries) {
    pack.chunk_size += static_cast<int64_t>(entry.range.size);
    Chunk& chunk = chunks_[entry.space][entry.ref.hash];
    chunk.ref = entry.ref;
    chunk.copies.push_back({{pack.id, entry.range.offset},
                            static_cast<uint32_t>(entry.range.size),
                            static_cast<uint32_t>(entry.codec),
                            entry.codec == kDeltaCodec ? base++ : 0});
  }
  return absl::OkStatus();
}

absl::StatusOr<ChunkCopies::Found> ChunkCopies::Find(
    std::string_view space, const ChunkRef& ref, std::vector<Chosen>& chosen) {
  Chunk& chunk = chunks_[std::string(space)][ref.hash];
  if (chunk.found.id != 0) return chunk.found;
  chunk.ref = ref;
  TK_ASSIGN_OR_RETURN(const bool done,
                      ChooseWithin(kMaxDepth, space, chunk, chosen));
  if (!done) Choose(chunk, {}, /*sound=*/false, /*base=*/nullptr, chosen);
  return chunk.found;
}

absl::StatusOr<bool> ChunkCopies::IsSound(const Copy& copy,
                                          const ChunkRef& ref) const {
  if (copy.place.pack == 0 || !IsKnownCodec(copy.codec)) return true;
  const absl::StatusOr<Bytes> bytes =
      packs_->Read(pack_rows_[copy.place.pack - first_id_].name,
                   copy.place.offset, copy.stored_size);
  if (ReasonOf(bytes.status()) == Reason::kDamagedData) return false;
  TK_RETURN_IF_ERROR(bytes.status());
  return StoredChunk{copy.codec, *bytes}.IsSound(ref);
}

// An only copy is taken unread. The scrub and every read will check it.
absl::StatusOr<bool> ChunkCopies::ChooseWhole(Chunk& chunk,
                                              std::vector<Chosen>& chosen) {
  // Among equals, the same pack is taken each time, so that the others can go.
  std::ranges::sort(chunk.copies, {}, [](const Copy& copy) {
    return std::tie(copy.stored_size, copy.place.pack);
  });
  for (const Copy& copy : chunk.copies) {
    if (copy.codec == kDeltaCodec) continue;
    TK_ASSIGN_OR_RETURN(const bool sound, chunk.copies.size() == 1
                                              ? true
                                              : IsSound(copy, chunk.ref));
    if (!sound) continue;
    Choose(chunk, copy, /*sound=*/true, /*base=*/nullptr, chosen);
    return true;
  }
  return false;
}

// It takes the shallowest chain. No chunk then lies deeper than it did in the
// lost catalog, so its deltas fit under it again, and old copies that name each
// other make no cycle.
absl::StatusOr<bool> ChunkCopies::ChooseWithin(size_t max_depth,
                                               std::string_view space,
                                               Chunk& chunk,
                                               std::vector<Chosen>& chosen) {
  if (chunk.found.id != 0) return chunk.found.sound && chunk.depth <= max_depth;
  TK_ASSIGN_OR_RETURN(const bool whole, ChooseWhole(chunk, chosen));
  if (whole) return true;
  auto& of_space = chunks_[std::string(space)];
  // A copy, since the search can come back to this chunk, and sort its own.
  const auto copies = chunk.copies;
  for (size_t depth = 0; depth < max_depth; ++depth) {
    for (const Copy& copy : copies) {
      if (copy.codec != kDeltaCodec) continue;
      const auto base = of_space.find(bases_[copy.base]);
      if (base == of_space.end()) continue;
      TK_ASSIGN_OR_RETURN(bool fits,
                          ChooseWithin(depth, space, base->second, chosen));
      if (fits && copies.size() > 1) {
        TK_ASSIGN_OR_RETURN(fits, IsSound(copy, chunk.ref));
      }
      if (!fits) continue;
      Choose(chunk, copy, /*sound=*/true, &base->second, chosen);
      return true;
    }
  }
  return false;
}

void ChunkCopies::Choose(Chunk& chunk, const Copy& copy, bool sound,
                         const Chunk* base, std::vector<Chosen>& chosen) {
  chunk.found = {++last_id_, sound};
  chunk.depth = base == nullptr ? 0 : base->depth + 1;
  if (copy.place.pack != 0)
    pack_rows_[copy.place.pack - first_id_].state = "sealed";
  chosen.push_back({{.id = chunk.found.id,
                     .ref = chunk.ref,
                     .codec = copy.codec,
                     .place = copy.place,
                     .stored_size = copy.stored_size,
                     .damaged = !sound},
                    base == nullptr ? 0 : base->found.id});
}

}  // namespace tensorkeep
