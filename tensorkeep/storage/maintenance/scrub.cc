// A pass reviews the catalog; then reads the packs, each from its start; then
// the chunks in the catalog; then the manifests and the journal. After each
// pack or page it saves how far it has come.
//
// Repacking may move a chunk to a pack that is too new for the pass, but it
// checks what it moves.

#include "tensorkeep/storage/maintenance/scrub.h"

#include <algorithm>
#include <optional>

#include <span>
#include "absl/container/flat_hash_set.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/catalog/tables/pack_table.h"
#include "tensorkeep/storage/catalog/tables/variable_table.h"
#include "tensorkeep/storage/chunks/chunk_reader.h"
#include "tensorkeep/storage/chunks/pack_index.h"
#include "tensorkeep/storage/journal/journal.h"
#include "tensorkeep/storage/maintenance/catalog_review.h"
#include "tensorkeep/storage/maintenance/chunk_mover.h"
#include "tensorkeep/storage/model/paging.h"
#include "tensorkeep/storage/versions/manifest_index.h"

namespace tensorkeep {
namespace {

constexpr size_t kMaxHurtVersionsNamed = 100;
// One round of hashing, so that the scrub takes one core at most.
constexpr uint64_t kScrubStepBytes = 16 * kMiB;

// Versions have no index by id, but damage is rare.
void AddHurtVersions(Transaction& txn, const std::vector<int64_t>& chunks,
                     ScrubDamage& damage) {
  damage.version_count = 0;
  damage.refs.clear();
  absl::flat_hash_set<int64_t> holders;
  for (const int64_t chunk : chunks) {
    for (const int64_t holder : HoldersOf(txn, chunk)) holders.insert(holder);
  }
  for (auto page = VersionsAfter(txn, {}); !page.empty();
       page = VersionsAfter(txn, page.back())) {
    for (const VersionRow& version : page) {
      if (holders.contains(version.id) &&
          damage.version_count++ < kMaxHurtVersionsNamed) {
        damage.refs.push_back(version.ref());
      }
    }
  }
}

class ScrubPass {
 public:
  ScrubPass(Store& store, const ScrubHooks& hooks)
      : store_(store), hooks_(hooks), reader_(store) {}

  absl::Status Run() {
    TK_RETURN_IF_ERROR(Record([&](Transaction& txn) { BeginOrResume(txn); }));
    if (stage_ == kCatalog) TK_RETURN_IF_ERROR(Review());
    TK_RETURN_IF_ERROR(RunStage(kPacks, &ScrubPass::NextPack));
    catalog().DropCached();
    TK_RETURN_IF_ERROR(RunStage(kInlineChunks, &ScrubPass::NextInlineChunks));
    TK_RETURN_IF_ERROR(RunStage(kManifests, &ScrubPass::NextManifests));
    TK_ASSIGN_OR_RETURN(const std::optional<std::string> fault,
                        Journal(store_).Scrub(hooks_.pace));
    if (fault) hooks_.noticed(*fault + ", so the journal is written afresh");
    return Record([](Transaction& txn) {
      ClearVariable(txn, Variable::kScrubStage);
      SetVariable(txn, Variable::kScrubEnded, txn.now());
    });
  }

 private:
  // The values are stored.
  enum Stage : int8_t { kCatalog = -1, kPacks, kInlineChunks, kManifests };

  // Checks the next items, and returns the id of the last; 0 if none was left.
  using Step = absl::StatusOr<int64_t> (ScrubPass::*)();

  Catalog& catalog() { return store_.catalog(); }

  // If a power cut loses it, some work is done twice.
  absl::Status Record(absl::FunctionRef<void(Transaction&)> body) {
    return catalog().Apply(Lock::OfUpkeep(), body, Catalog::Sync::kLazy);
  }

  void BeginOrResume(Transaction& txn) {
    if (const std::optional<int64_t> stage =
            GetVariable(txn, Variable::kScrubStage)) {
      stage_ = *stage;
      done_id_ = GetVariable(txn, Variable::kScrubDoneId).value_or(0);
      last_id_ = GetVariable(txn, Variable::kScrubLastId).value_or(0);
      return;
    }
    stage_ = kCatalog;
    done_id_ = 0;
    last_id_ = txn.NextId();
    SetVariable(txn, Variable::kScrubBegan, txn.now());
    SetVariable(txn, Variable::kScrubLastId, last_id_);
    SaveProgress(txn);
  }

  void SaveProgress(Transaction& txn) const {
    SetVariable(txn, Variable::kScrubStage, stage_);
    SetVariable(txn, Variable::kScrubDoneId, done_id_);
  }

  absl::Status Review() {
    TK_ASSIGN_OR_RETURN(const std::vector<absl::Status> damage,
                        ReviewCatalog(catalog(), hooks_.cancel_check));
    if (!damage.empty()) return damage.front();
    TK_ASSIGN_OR_RETURN(const std::vector<std::string> waste,
                        ReviewUsage(catalog(), hooks_.cancel_check));
    for (const std::string& fault : waste) hooks_.noticed(fault);
    stage_ = kPacks;
    return Record([&](Transaction& txn) { SaveProgress(txn); });
  }

  absl::Status RunStage(Stage stage, Step step) {
    while (stage_ == stage) {
      TK_ASSIGN_OR_RETURN(done_id_, (this->*step)());
      if (done_id_ == 0) ++stage_;
      TK_RETURN_IF_ERROR(Record([&](Transaction& txn) { SaveProgress(txn); }));
      TK_RETURN_IF_ERROR(hooks_.pace(0));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<int64_t> NextPack() {
    PackRow pack;
    std::vector<ListedChunk> chunks;
    TK_RETURN_IF_ERROR(catalog().Inspect([&](Transaction& txn) {
      const std::vector<PackRow> next = PacksAfter(txn, done_id_, 1);
      if (next.empty() || next.front().id > last_id_) return;
      pack = next.front();
      chunks = ChunksOfPack(txn, pack.id);
    }));
    TK_RETURN_IF_ERROR(CheckChunks(chunks));
    if (!chunks.empty()) TK_RETURN_IF_ERROR(CheckIndex(pack));
    return pack.id;
  }

  // Only a recovery reads the index. It cannot be mended in place, so the sound
  // chunks move to a new pack; on a full disk, in a later pass.
  absl::Status CheckIndex(const PackRow& pack) {
    absl::Status index =
        ReadPackIndex(store_.packs(), pack.name, pack.size).status();
    if (ReasonOf(index) != Reason::kDamagedData) return index;
    ChunkMover mover(store_, PackBuilder::Purpose::kNewData);
    const absl::StatusOr<bool> any = mover.Evacuate(pack.id);
    const absl::Status moved = any.ok() ? mover.Commit() : any.status();
    if (any.value_or(true))
      hooks_.noticed(MessageOf(index) + ", so its chunks are moved");
    const Reason reason = ReasonOf(moved);
    return reason == Reason::kDiskFull || reason == Reason::kNewerFormat
               ? absl::OkStatus()
               : moved;
  }

  // The page counts packed chunks too, so that no transaction is long.
  absl::StatusOr<int64_t> NextInlineChunks() {
    TK_ASSIGN_OR_RETURN(std::vector<ListedChunk> chunks,
                        catalog().Query(ChunksAfter, done_id_, last_id_));
    const int64_t last = chunks.empty() ? 0 : chunks.back().id;
    std::erase_if(chunks, [](const auto& one) { return one.place.pack != 0; });
    TK_RETURN_IF_ERROR(CheckChunks(chunks));
    return last;
  }

  absl::StatusOr<int64_t> NextManifests() {
    std::vector<VersionRow> page;
    TK_RETURN_IF_ERROR(catalog().Inspect([&](Transaction& txn) {
      if (done_version_.id != done_id_) {
        // Resuming. If that version has gone since, the stage starts over.
        done_version_ = VersionWithId(txn, done_id_).value_or(done_version_);
      }
      page = VersionsAfter(txn, done_version_);
    }));
    if (page.empty()) return 0;
    for (const VersionRow& version : page) {
      if (version.id <= last_id_) TK_RETURN_IF_ERROR(CheckManifest(version));
    }
    done_version_ = page.back();
    return done_version_.id;
  }

  absl::Status CheckChunks(const std::vector<ListedChunk>& chunks) {
    ScrubDamage damage;
    std::vector<int64_t> damaged;
    for (std::span rest(chunks); !rest.empty();) {
      std::vector<ChunkRef> refs;
      uint64_t size = 0;
      for (const ListedChunk& chunk : rest) {
        if (chunk.space != rest.front().space || size >= kScrubStepBytes) break;
        size += refs.emplace_back(chunk.ref).size;
      }
      for (const absl::Status& status :
           reader_.Verify(rest.front().space, refs)) {
        TK_RETURN_IF_ERROR(Note(status, damage));
        if (damage.count > damaged.size()) damaged.push_back(rest.front().id);
        TK_RETURN_IF_ERROR(hooks_.pace(rest.front().ref.size));
        rest = rest.subspan(1);
      }
    }
    if (damaged.empty()) return absl::OkStatus();
    absl::Status status = catalog().Inspect(
        [&](Transaction& txn) { AddHurtVersions(txn, damaged, damage); });
    hooks_.found(damage);
    return status;
  }

  absl::Status CheckManifest(const VersionRow& version) {
    const auto indexed = ManifestIndex::Verify(store_, version);
    ScrubDamage damage{.version_count = 1, .refs = {version.ref()}};
    TK_RETURN_IF_ERROR(Note(indexed.status(), damage));
    if (damage.count > 0) hooks_.found(damage);
    if (indexed.ok()) TK_RETURN_IF_ERROR(ReviewHolds(catalog(), **indexed));
    return hooks_.pace(indexed.ok() ? (*indexed)->encoded_bytes() : 0);
  }

  // Counts damage, and passes over what was collected or cannot be judged.
  static absl::Status Note(const absl::Status& status, ScrubDamage& damage) {
    switch (ReasonOf(status)) {
      case Reason::kDamagedData:
        if (damage.count++ == 0) damage.cause = MessageOf(status);
        return absl::OkStatus();
      case Reason::kChunkNotFound:
      case Reason::kVersionNotFound:
      case Reason::kNewerFormat:
        return absl::OkStatus();
      default:
        return status;
    }
  }

  Store& store_;
  const ScrubHooks& hooks_;
  ChunkReader reader_;
  int64_t stage_ = kCatalog;
  int64_t done_id_ = 0;
  int64_t last_id_ = 0;  // Ids only rise, so writers cannot outrun the pass.
  VersionRow done_version_;
};

}  // namespace

absl::StatusOr<absl::Duration> TimeUntilScrub(Store& store,
                                              absl::Duration interval) {
  return store.catalog().Query([&](Transaction& txn) {
    const std::optional<Micros> began = GetVariable(txn, Variable::kScrubBegan);
    // A time in the future was set by a wrong clock.
    if (!began || *began > txn.now() ||
        GetVariable(txn, Variable::kScrubStage)) {
      return absl::ZeroDuration();
    }
    return std::max(absl::ZeroDuration(),
                    interval - absl::Microseconds(txn.now() - *began));
  });
}

absl::Status Scrub(Store& store, const ScrubHooks& hooks) {
  return ScrubPass(store, hooks).Run();
}

}  // namespace tensorkeep
