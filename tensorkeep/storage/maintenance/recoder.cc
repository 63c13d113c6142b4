#include "tensorkeep/storage/maintenance/recoder.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/time/clock.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/catalog/tables/variable_table.h"
#include "tensorkeep/storage/catalog/tables/version_flags.h"
#include "tensorkeep/storage/disk/disk.h"
#include "tensorkeep/storage/model/batches.h"

namespace tensorkeep {
namespace {

constexpr size_t kChunksPerPage = 32;
constexpr int kBasesPerPage = 256;

// A version that ends sooner would be gone before its old packs are.
constexpr absl::Duration kShortestLife = absl::Minutes(10);

// The old packs stay for some minutes, and uploads need room meanwhile. So a
// run takes only a part of what is free: less, if runs follow one another.
uint64_t RoomToRecode(const Disk& disk, absl::Duration time) {
  const Disk::Space space = disk.Measure();
  if (space.size == 0) return std::numeric_limits<uint64_t>::max();
  if (disk.IsLow()) return 0;
  return (space.free - std::min(space.free, space.reserve)) /
         (time == absl::InfiniteDuration() ? 2 : 8);
}

// A delta costs a second read, so it must save an eighth.
bool DeltaPays(size_t delta, size_t alone) { return delta < alone - alone / 8; }

// Weights drift from their base. Storing a chunk alone costs more once, but the
// next few versions then cost only `step` each, in place of `delta`.
bool NewBasePays(size_t delta, size_t step, size_t alone) {
  constexpr size_t kVersionsToRepay = 4;
  return delta > step && kVersionsToRepay * (delta - step) > alone - delta;
}

}  // namespace

Recoder::Recoder(Store& store, const CancelCheck& cancel_check,
                 absl::Duration time)
    : store_(store),
      cancel_check_(cancel_check),
      deadline_(absl::Now() + time),
      room_(RoomToRecode(store.pack_disk(), time)) {}

bool Recoder::MayGoOn() const {
  return room_ > 0 && absl::Now() < deadline_ && !store_.pack_disk().IsLow();
}

absl::Status Recoder::FreeBases(ChunkTotals& removed) {
  for (int64_t last = 0;;) {
    TK_RETURN_IF_ERROR(cancel_check_());
    const bool rebase = MayGoOn();
    std::vector<DeltaFamily> families;
    TK_RETURN_IF_ERROR(store_.catalog().Inspect([&](Transaction& txn) {
      families.clear();
      for (const auto& [base, space] :
           KeptBasesAfter(txn, last, kBasesPerPage)) {
        families.push_back({base, space});
        if (rebase)
          families.back().deltas = DeltasThatAloneNeed(txn, space, base);
      }
    }));
    if (families.empty()) return absl::OkStatus();
    last = families.back().base;
    TK_RETURN_IF_ERROR(Rebase(families));

    // One that a delta still needs comes back to the collector.
    const ChunkTotals before = removed;
    Lock lock;
    std::vector<Hold> holds;
    for (const DeltaFamily& family : families) {
      lock.names.insert(family.space);
      holds.push_back({kCollectorHolder, family.base});
    }
    TK_RETURN_IF_ERROR(store_.catalog().Apply(lock, [&](Transaction& txn) {
      removed = before;
      ReleaseHolds(txn, holds, removed);
    }));
  }
}

// The newest delta becomes the base, since it will be the last to go.
absl::Status Recoder::Rebase(std::span<const DeltaFamily> families) {
  std::vector<std::pair<const ChunkRow*, const DeltaFamily*>> older;
  for (const DeltaFamily& family : families) {
    if (family.deltas.empty() || !MayGoOn()) continue;
    TK_RETURN_IF_ERROR(RecodeDelta(family.space, family.deltas.front(), {}));
    for (const ChunkRow& row : std::span(family.deltas).subspan(1)) {
      older.emplace_back(&row, &family);
      room_ -= std::min(room_, row.stored_size);
    }
  }
  // All of them, or the new bases would have taken room and freed none. Ids
  // rise with time, so each version's chunks stay together.
  std::ranges::sort(older, {}, [](const auto& one) { return one.first->id; });
  for (const auto& [row, family] : older) {
    const ChunkRow new_base{.ref = family->deltas.front().ref};
    TK_RETURN_IF_ERROR(RecodeDelta(family->space, *row, new_base));
  }
  return mover_.Commit();
}

absl::Status Recoder::RecodeDelta(const std::string& space, const ChunkRow& row,
                                  const std::optional<ChunkRow>& against) {
  TK_RETURN_IF_ERROR(cancel_check_());
  absl::StatusOr<StoredChunk> copy = reader_.ReadStored(space, row.ref);
  if (copy.ok()) {
    copy =
        Encode(space, row.ref, codec::Element::OfFrame(copy->frame()), against);
  }
  if (IsLost(copy.status())) return absl::OkStatus();
  TK_RETURN_IF_ERROR(copy.status());
  return Move(space, row, *copy);
}

absl::Status Recoder::RecodeNewVersions() {
  for (VersionRow last; MayGoOn();) {
    TK_ASSIGN_OR_RETURN(
        const auto next, store_.catalog().Query([&](Transaction& txn) {
          return NextToRecode(txn, last, After(txn.now(), kShortestLife));
        }));
    if (!next) break;
    last = *next;
    TK_ASSIGN_OR_RETURN(const bool finished, RecodeVersion(last));
    if (!finished) break;
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> Recoder::RecodeVersion(const VersionRow& version) {
  TK_ASSIGN_OR_RETURN(const std::vector<Recoding> plan,
                      PlanRecoding(store_, version));
  // Without this, chunks that stay plain would be read again by every run.
  const auto resume = [&](Transaction& txn) -> size_t {
    if (GetVariable(txn, Variable::kRecodingVersion) != version.id) return 0;
    return GetVariable(txn, Variable::kRecodingDone).value_or(0);
  };
  TK_ASSIGN_OR_RETURN(size_t done, store_.catalog().Query(resume));
  const std::string space(NamespaceOf(version.model));
  // Always one page, so that every run gets further.
  while (done < plan.size()) {
    const size_t count = std::min(kChunksPerPage, plan.size() - done);
    TK_RETURN_IF_ERROR(RecodePage(space, std::span(plan).subspan(done, count)));
    done += count;
    if (!MayGoOn()) break;
  }
  TK_RETURN_IF_ERROR(mover_.Commit());
  const bool finished = done >= plan.size();
  TK_RETURN_IF_ERROR(store_.catalog().Apply(
      finished ? Lock::Of(space) : Lock::OfUpkeep(),
      [&](Transaction& txn) {
        if (finished) {
          DequeueFromRecoding(txn, version);
        } else {
          SetVariable(txn, Variable::kRecodingVersion, version.id);
          SetVariable(txn, Variable::kRecodingDone, static_cast<int64_t>(done));
        }
      },
      Catalog::Sync::kLazy));
  return finished;
}

absl::Status Recoder::RecodePage(const std::string& space,
                                 std::span<const Recoding> page) {
  std::vector<Digest> hashes;
  std::vector<Digest> earlier_hashes;
  for (const Recoding& item : page) {
    hashes.push_back(item.hash);
    earlier_hashes.push_back(item.earlier.value_or(Digest()));
  }
  std::vector<DueChunk> due;
  TK_RETURN_IF_ERROR(store_.catalog().Inspect([&](Transaction& txn) {
    const Pending<FoundChunks> rows = AskForChunks(txn, space, hashes);
    const Pending<FoundChunks> earlier =
        AskForChunks(txn, space, earlier_hashes);
    due.clear();
    std::vector<int64_t> ids;
    for (size_t i = 0; i < page.size(); ++i) {
      const std::optional<ChunkRow>& row = (*rows)[i];
      if (!row || row->codec != kPlainCodec || row->place.pack == 0 ||
          row->damaged)
        continue;
      due.push_back({*row, page[i].element, (*earlier)[i]});
      ids.push_back(row->id);
    }
    const auto deltas = AskForADeltaOf(txn, ids);
    for (size_t i = 0; i < due.size(); ++i) {
      std::optional<ChunkRow>& against = due[i].earlier;
      if ((*deltas)[i] || (against && against->damaged)) against.reset();
    }
  }));
  std::vector<ChunkRef> reads;
  for (const DueChunk& chunk : due) {
    reads.push_back(chunk.row.ref);
    if (chunk.earlier) reads.push_back(chunk.earlier->ref);
  }
  reader_.Expect(space, reads, ChunkForm::kPlain);
  for (const std::span<DueChunk> some :
       BatchesOf(std::span(due), in_background() ? 1 : kChunksPerPage)) {
    TK_RETURN_IF_ERROR(cancel_check_());
    TK_RETURN_IF_ERROR(store_.workers().ForEach(
        some.size(), [&](size_t i) { return EncodeDue(space, some[i]); }));
    for (DueChunk& chunk : some) {
      const StoredChunk copy = std::exchange(chunk.copy, {});
      if (copy.codec == kPlainCodec) continue;
      TK_RETURN_IF_ERROR(Move(space, chunk.row, copy));
      ++saved_.count;
      saved_.size += chunk.row.stored_size - copy.bytes.size();
    }
  }
  return absl::OkStatus();
}

absl::Status Recoder::EncodeDue(const std::string& space, DueChunk& chunk) {
  if (chunk.earlier && store_.has_remote_packs()) {
    // A cache may still have what the bucket has lost.
    const absl::Status there = reader_.Confirm(space, *chunk.earlier);
    if (!IsLost(there)) TK_RETURN_IF_ERROR(there);
    if (!there.ok()) chunk.earlier.reset();
  }
  absl::StatusOr<StoredChunk> copy =
      Encode(space, chunk.row.ref, chunk.element, chunk.earlier);
  if (IsLost(copy.status())) return absl::OkStatus();
  TK_ASSIGN_OR_RETURN(chunk.copy, std::move(copy));
  return absl::OkStatus();
}

absl::StatusOr<StoredChunk> Recoder::Encode(
    const std::string& space, const ChunkRef& ref,
    std::optional<codec::Element> element,
    const std::optional<ChunkRow>& earlier) {
  TK_ASSIGN_OR_RETURN(const Bytes plain, reader_.Read(space, ref));
  if (!element) element = codec::Element::Guess(plain.view());
  StoredChunk best{.bytes = plain};
  Bytes best_base;
  const auto wrap = [&](std::optional<std::string> frame,
                        const std::optional<ChunkRef>& base) {
    StoredChunk wrapped =
        frame ? StoredChunk::Wrap(ref, *std::move(frame), base) : best;
    return wrapped.bytes.size() < best.bytes.size() ? wrapped : best;
  };
  // Empty where that chunk is lost: this one can do without.
  const auto read = [&](const ChunkRef& other) -> absl::StatusOr<Bytes> {
    absl::StatusOr<Bytes> bytes = reader_.Read(space, other);
    return IsLost(bytes.status()) ? Bytes() : std::move(bytes);
  };
  const auto against = [&](const ChunkRef& other, const Bytes& bytes) {
    if (bytes.size() != plain.size() || other.hash == ref.hash) return best;
    return wrap(codec::CompressAgainst(plain.view(), bytes.view(), *element),
                other);
  };

  best = wrap(codec::Compress(plain.view(), *element), std::nullopt);
  if (earlier) {
    const size_t alone = best.bytes.size();
    const ChunkRef base = earlier->base.value_or(earlier->ref);
    TK_ASSIGN_OR_RETURN(best_base, read(base));
    StoredChunk delta = against(base, best_base);
    const size_t size = delta.bytes.size();
    size_t step = size;
    if (earlier->base && DeltaPays(size, alone) &&
        NewBasePays(size, 0, alone)) {
      TK_ASSIGN_OR_RETURN(const Bytes previous, read(earlier->ref));
      step = against(earlier->ref, previous).bytes.size();
    }
    if (DeltaPays(size, alone) && !NewBasePays(size, step, alone)) {
      best = std::move(delta);
    }
  }
  // It is about to become the only copy.
  if (!best.Unwrap(ref, best_base.view()).ok()) {
    return absl::InternalError(fmt::format(
        "chunk {} does not decode to what was encoded, and stays as it is",
        ref.hash.ToString()));
  }
  return best;
}

absl::Status Recoder::Move(const std::string& space, const ChunkRow& row,
                           const StoredChunk& copy) {
  room_ -= std::min<uint64_t>(room_, copy.bytes.size());
  return mover_.Add(space, row, copy);
}

}  // namespace tensorkeep
