#include "tensorkeep/storage/maintenance/recoder.h"

#include <algorithm>
#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/catalog/tables/pack_table.h"
#include "tensorkeep/storage/catalog/tables/variable_table.h"
#include "tensorkeep/storage/catalog/tables/version_flags.h"
#include "tensorkeep/storage/disk/disk.h"

namespace tensorkeep {
namespace {

// Two pages and their bases about fill the fetcher's room.
constexpr size_t kChunksPerPage = 16;
constexpr size_t kChunksOnLowDisk = 4;
constexpr int kBasesPerPage = 128;

// The old copies that a step leaves on the disk until it ends.
constexpr uint64_t kStepBytes = 128 * kMiB;
constexpr uint64_t kStepBytesOnLowDisk = 4 * kMiB;

// A version that ends sooner would hardly repay the work.
constexpr absl::Duration kShortestLife = absl::Minutes(10);

}  // namespace

Recoder::Recoder(Store& store, const CancelCheck& cancel_check,
                 absl::Duration time, Reclaim reclaim)
    : store_(store),
      cancel_check_(cancel_check),
      deadline_(absl::Now() + time),
      reclaim_(std::move(reclaim)) {}

// A pass frees the deepest of each chain's bases, and so may free the next.
absl::Status Recoder::FreeBases(ChunkTotals& removed) {
  for (size_t pass = 0; pass <= kMaxDepth; ++pass) {
    const uint64_t before = removed.count;
    TK_RETURN_IF_ERROR(FreeBasesOnce(removed));
    if (removed.count == before) break;
  }
  return absl::OkStatus();
}

absl::Status Recoder::FreeBasesOnce(ChunkTotals& removed) {
  for (int64_t last = 0;;) {
    TK_RETURN_IF_ERROR(cancel_check_());
    const bool rebase = MayGoOn() && !store_.pack_disk().IsLow();
    std::vector<KeptBase> bases;
    std::vector<Succession> plans;
    TK_RETURN_IF_ERROR(store_.catalog().Inspect([&](Transaction& txn) {
      bases = KeptBasesAfter(txn, last, kBasesPerPage);
      plans.clear();
      for (size_t i = 0; rebase && i < bases.size(); ++i) {
        if (auto plan = PlanSuccession(txn, bases[i]))
          plans.push_back(*std::move(plan));
      }
    }));
    if (bases.empty()) return absl::OkStatus();
    last = bases.back().id;
    TK_RETURN_IF_ERROR(Rebase(plans));

    // One that a delta still needs comes back to the collector.
    const ChunkTotals before = removed;
    Lock lock;
    std::vector<Hold> holds;
    for (const KeptBase& base : bases) {
      lock.names.insert(base.space);
      holds.push_back({kCollectorHolder, base.id});
    }
    TK_RETURN_IF_ERROR(store_.catalog().Apply(lock, [&](Transaction& txn) {
      removed = before;
      ReleaseHolds(txn, holds, removed);
    }));
    replaced_bytes_ += removed.size - before.size;
    TK_RETURN_IF_ERROR(EndStepIfDue());
  }
}

std::optional<Recoder::Succession> Recoder::PlanSuccession(
    Transaction& txn, const KeptBase& base) {
  if (LastHolder(txn, base.id) > kCollectorHolder) return std::nullopt;
  std::vector<ChunkRow> deltas = SoundDeltasOf(txn, base.space, base.id);
  // A delta that is to be freed itself goes first, and so is not written again.
  const auto is_kept = [&](const ChunkRow& delta) {
    return LastHolder(txn, delta.id) == kCollectorHolder;
  };
  if (deltas.empty() || std::ranges::any_of(deltas, is_kept))
    return std::nullopt;

  Succession plan{.space = base.space};
  if (const std::vector<BaseChunk>& chain = deltas.back().bases;
      chain.size() > 1) {
    // The oldest is the most like the base, so no delta grows much.
    plan.heir = deltas.back();
    plan.heirs_base = chain[1].ref;
  } else {
    // A root is large, so the heir is the chunk that will be the last to go.
    std::vector<ChunkRow> below = deltas;
    for (size_t depth = 0; depth < kMaxDepth && !below.empty(); ++depth) {
      plan.heir = below.front();
      below = SoundDeltasOf(txn, base.space, plan.heir.id);
    }
  }
  std::erase_if(deltas,
                [&](const ChunkRow& row) { return row.id == plan.heir.id; });
  plan.others = std::move(deltas);
  return plan;
}

absl::Status Recoder::Rebase(std::span<const Succession> plans) {
  while (!plans.empty() && MayGoOn()) {
    size_t count = 0;
    uint64_t most_written = 0;
    for (; count < plans.size() && most_written < kStepBytes; ++count) {
      const Succession& plan = plans[count];
      most_written += (1 + plan.others.size()) * plan.heir.ref.size;
    }
    if (!store_.pack_disk().Admit(most_written).ok()) break;
    TK_RETURN_IF_ERROR(RebaseTogether(plans.first(count)));
    TK_RETURN_IF_ERROR(EndStepIfDue());
    plans = plans.subspan(count);
  }
  return absl::OkStatus();
}

absl::Status Recoder::RebaseTogether(std::span<const Succession> plans) {
  busy_packs_.clear();
  std::vector<std::pair<const ChunkRow*, const Succession*>> others;
  for (const Succession& plan : plans) {
    if (!MayGoOn()) break;
    TK_RETURN_IF_ERROR(RecodeDelta(plan.space, plan.heir, plan.heirs_base));
    for (const ChunkRow& row : plan.others) others.emplace_back(&row, &plan);
  }
  // All of them, or the heirs would have taken room and freed none. Ids rise
  // with time, so each version's chunks stay together.
  std::ranges::sort(others, {}, [](const auto& one) { return one.first->id; });
  for (const auto& [row, plan] : others)
    TK_RETURN_IF_ERROR(RecodeDelta(plan->space, *row, plan->heir.ref));
  return mover_.Commit();
}

absl::Status Recoder::RecodeDelta(const std::string& space, const ChunkRow& row,
                                  const std::optional<ChunkRef>& base) {
  TK_RETURN_IF_ERROR(cancel_check_());
  absl::StatusOr<StoredChunk> copy = reader_.ReadStored(space, row.ref);
  if (copy.ok()) {
    copy = EncodeChunk(reader_, space,
                       {row.ref, codec::Element::OfFrame(copy->frame()), base});
  }
  if (IsLost(copy.status())) return absl::OkStatus();
  TK_RETURN_IF_ERROR(copy.status());
  replaced_bytes_ += row.stored_size;
  busy_packs_.insert(row.place.pack);
  return mover_.Add(space, row, *copy);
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
  std::vector<DueChunk> encoded;
  // Always one page, so that every run gets further.
  while (done < plan.size()) {
    const bool low = store_.pack_disk().IsLow();
    const auto next_page = [&] {
      const size_t most = low ? kChunksOnLowDisk : kChunksPerPage;
      return std::span(plan).subspan(done, std::min(most, plan.size() - done));
    };
    TK_ASSIGN_OR_RETURN(std::vector<DueChunk> due,
                        FetchDue(version, next_page()));
    done += next_page().size();
    // Only to keep the disk busy. A step's end may yet move these chunks.
    if (!in_background() && !due.empty() && done < plan.size())
      TK_RETURN_IF_ERROR(FetchDue(version, next_page()).status());
    TK_RETURN_IF_ERROR(EncodePage(space, due, encoded));
    encoded = std::move(due);
    if (low || in_background())
      TK_RETURN_IF_ERROR(StorePage(space, std::exchange(encoded, {})));
    if (!MayGoOn()) break;
  }
  TK_RETURN_IF_ERROR(StorePage(space, encoded));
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

absl::StatusOr<std::vector<Recoder::DueChunk>> Recoder::FindDue(
    const VersionRow& version, std::span<const Recoding> page) {
  const std::string_view space = NamespaceOf(version.model);
  std::vector<Digest> hashes;
  std::vector<Digest> earlier_hashes;
  for (const Recoding& item : page) {
    hashes.push_back(item.hash);
    earlier_hashes.push_back(item.earlier.value_or(Digest()));
  }
  return store_.catalog().Query([&](Transaction& txn) {
    const Pending<FoundChunks> rows = AskForChunks(txn, space, hashes);
    const Pending<FoundChunks> earlier =
        AskForChunks(txn, space, earlier_hashes);
    std::vector<DueChunk> due;
    std::vector<int64_t> ids;
    for (size_t i = 0; i < page.size(); ++i) {
      const std::optional<ChunkRow>& row = (*rows)[i];
      if (!row || row->codec != kPlainCodec || row->place.pack == 0 ||
          row->damaged)
        continue;
      due.push_back({*row, (*earlier)[i], {row->ref, page[i].element}});
      ids.push_back(row->id);
    }
    const auto deltas = AskForADeltaOf(txn, ids);
    for (size_t i = 0; i < due.size(); ++i) {
      const std::optional<ChunkRow>& before = due[i].earlier;
      if (!before || before->damaged || (*deltas)[i]) continue;
      const ChunkRef base = ChooseBase(*before, version.number);
      due[i].wanted.base = base;
      if (!before->bases.empty() && base.hash == before->bases.back().ref.hash)
        due[i].wanted.previous = before->ref;
    }
    return due;
  });
}

absl::StatusOr<std::vector<Recoder::DueChunk>> Recoder::FetchDue(
    const VersionRow& version, std::span<const Recoding> page) {
  TK_ASSIGN_OR_RETURN(std::vector<DueChunk> due, FindDue(version, page));
  std::vector<ChunkRef> reads;
  for (const DueChunk& chunk : due) {
    reads.push_back(chunk.row.ref);
    if (chunk.wanted.base) reads.push_back(*chunk.wanted.base);
  }
  reader_.Expect(NamespaceOf(version.model), reads, ChunkForm::kPlain);
  return due;
}

// Enough to empty their packs, since nothing is freed before that.
absl::Status Recoder::MakeRoomForBusyPacks() {
  TK_ASSIGN_OR_RETURN(
      const uint64_t live, store_.catalog().Query([&](Transaction& txn) {
        uint64_t sum = 0;
        for (const int64_t id : busy_packs_)
          sum += FindPack(txn, id).value_or(PackRow()).live_size;
        return sum;
      }));
  // With a MiB for the catalog meanwhile.
  return store_.pack_disk().MakeRoom(live + kMiB);
}

absl::Status Recoder::EncodePage(const std::string& space,
                                 std::span<DueChunk> due,
                                 std::span<const DueChunk> encoded) {
  if (due.empty()) return StorePage(space, encoded);
  busy_packs_.clear();
  for (const DueChunk& chunk : due) busy_packs_.insert(chunk.row.place.pack);
  if (store_.pack_disk().IsLow()) TK_RETURN_IF_ERROR(MakeRoomForBusyPacks());
  if (in_background()) {
    for (DueChunk& chunk : due) {
      TK_RETURN_IF_ERROR(cancel_check_());
      TK_RETURN_IF_ERROR(EncodeDue(space, chunk));
    }
    return absl::OkStatus();
  }
  TK_RETURN_IF_ERROR(cancel_check_());
  return store_.workers().ForEach(1 + due.size(), [&](size_t i) {
    return i == 0 ? StorePage(space, encoded) : EncodeDue(space, due[i - 1]);
  });
}

absl::Status Recoder::StorePage(const std::string& space,
                                std::span<const DueChunk> encoded) {
  for (const DueChunk& chunk : encoded) {
    if (chunk.copy.codec == kPlainCodec) continue;
    TK_RETURN_IF_ERROR(mover_.Add(space, chunk.row, chunk.copy));
    replaced_bytes_ += chunk.row.stored_size;
    ++saved_.count;
    saved_.size += chunk.row.stored_size - chunk.copy.bytes.size();
  }
  return EndStepIfDue();
}

absl::Status Recoder::EncodeDue(const std::string& space, DueChunk& chunk) {
  if (chunk.earlier && chunk.wanted.base && store_.has_remote_packs()) {
    // A cache may still have what the bucket has lost.
    const absl::Status there = reader_.Confirm(space, *chunk.earlier);
    if (!IsLost(there)) TK_RETURN_IF_ERROR(there);
    if (!there.ok()) chunk.wanted.base.reset();
  }
  absl::StatusOr<StoredChunk> copy = EncodeChunk(reader_, space, chunk.wanted);
  if (IsLost(copy.status())) return absl::OkStatus();
  TK_ASSIGN_OR_RETURN(chunk.copy, std::move(copy));
  return absl::OkStatus();
}

absl::Status Recoder::EndStepIfDue() {
  // A bucket has room, and is better off with full packs.
  if (store_.has_remote_packs() ||
      replaced_bytes_ <
          (store_.pack_disk().IsLow() ? kStepBytesOnLowDisk : kStepBytes)) {
    return absl::OkStatus();
  }
  replaced_bytes_ = 0;
  TK_RETURN_IF_ERROR(mover_.Commit());
  TK_ASSIGN_OR_RETURN(const bool go_on, reclaim_(busy_packs_));
  if (!go_on) stopped_ = true;
  return absl::OkStatus();
}

}  // namespace tensorkeep
