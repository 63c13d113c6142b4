#include "tensorkeep/storage/journal/rebuild.h"

#include <algorithm>
#include <deque>
#include <span>
#include <string>
#include <vector>
#include "absl/container/flat_hash_set.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/catalog/tables/account_table.h"
#include "tensorkeep/storage/catalog/tables/annotation_table.h"
#include "tensorkeep/storage/catalog/tables/chunk_changes.h"
#include "tensorkeep/storage/catalog/tables/journal_table.h"
#include "tensorkeep/storage/catalog/tables/pin_table.h"
#include "tensorkeep/storage/catalog/tables/protection_table.h"
#include "tensorkeep/storage/catalog/tables/rename_table.h"
#include "tensorkeep/storage/catalog/tables/rule_table.h"
#include "tensorkeep/storage/catalog/tables/store_table.h"
#include "tensorkeep/storage/catalog/tables/tag_history.h"
#include "tensorkeep/storage/catalog/tables/tag_table.h"
#include "tensorkeep/storage/catalog/tables/version_flags.h"
#include "tensorkeep/storage/journal/chunk_copies.h"
#include "tensorkeep/storage/model/batches.h"

namespace tensorkeep {
namespace {

using SubjectKind = Subject::Kind;

constexpr size_t kRowsPerLoad = 4096;
constexpr size_t kBytesPerLoad = 8 * kMiB;
// The lost catalog gave out ids after the journal's last. A watcher's cursor
// may have one, and would pass over the moves that came to have lower ones.
constexpr int64_t kIdsSkipped = 1'000'000'000;
// More versions than one model can be given in the ten seconds that the journal
// may lack.
constexpr int64_t kNumbersSkipped = 100'000;

// The rows of one namespace that the next transaction inserts.
struct RowsToLoad {
  size_t count() const {
    return chunks.size() + holds.size() + versions.size() + labels.size();
  }

  std::string space;
  size_t bytes = 0;
  std::vector<ChunkCopies::Chosen> chunks;
  std::vector<Hold> holds;
  std::vector<VersionWithManifest> versions;
  std::deque<std::string> manifests;
  std::vector<std::pair<VersionRow, std::string_view>> flags;
  std::vector<std::pair<VersionRow, std::vector<Digest>>> labels;
};

class Rebuilder {
 public:
  Rebuilder(Catalog& catalog, const Replay& replay, ChunkCopies copies,
            const RecoveryProgress& progress, RecoveryReport& report)
      : catalog_(catalog),
        replay_(replay),
        copies_(std::move(copies)),
        progress_(progress),
        report_(report) {}

  absl::Status Run(uint64_t generation, absl::Duration grace) {
    // As retired, for now, so that their chunks can be counted into them.
    TK_RETURN_IF_ERROR(InPages(std::span(copies_.packs()), InsertPackRows));
    TK_ASSIGN_OR_RETURN(
        now_, catalog_.Query([](Transaction& txn) { return txn.now(); }));
    TK_RETURN_IF_ERROR(LoadVersions());
    // From here on, rows take their ids from the catalog.
    TK_RETURN_IF_ERROR(Write(
        [id = copies_.NextId()](Transaction& txn) { txn.SkipIdsTo(id); }));
    TK_RETURN_IF_ERROR(LoadLastNumbers());
    TK_RETURN_IF_ERROR(LoadMoves());
    for (const auto& [kind, load] :
         {std::pair(SubjectKind::kTag, &Rebuilder::LoadTag),
          {SubjectKind::kPins, &Rebuilder::LoadPin},
          {SubjectKind::kFollowingPins, &Rebuilder::LoadFollowingPin},
          {SubjectKind::kRule, &Rebuilder::LoadRule},
          {SubjectKind::kQuota, &Rebuilder::LoadQuota},
          {SubjectKind::kAnnotations, &Rebuilder::LoadAnnotations},
          {SubjectKind::kProtection, &Rebuilder::LoadProtection},
          {SubjectKind::kRenames, &Rebuilder::LoadRename}}) {
      TK_RETURN_IF_ERROR(LoadEach(kind, load));
    }
    TK_RETURN_IF_ERROR(SettlePacks(grace));
    return Finish(generation);
  }

 private:
  using LoadRow = void (Rebuilder::*)(Transaction&, const Row&);

  // The sync of the last transaction covers these.
  absl::Status Write(absl::FunctionRef<void(Transaction&)> body) {
    const RecoveryReport before = report_;
    return catalog_.Apply(
        Lock::All(),
        [&](Transaction& txn) {
          report_ = before;
          body(txn);
        },
        Catalog::Sync::kLazy);
  }

  template <typename T, typename Load>
  absl::Status InPages(std::span<T> items, const Load& load) {
    for (const std::span<T> page : BatchesOf(items, kRowsPerLoad)) {
      TK_RETURN_IF_ERROR(Write([&](Transaction& txn) { load(txn, page); }));
    }
    return absl::OkStatus();
  }

  absl::Status LoadVersions() {
    const std::vector<const Subject*> subjects =
        replay_.SubjectsOf(SubjectKind::kVersion);
    for (size_t i = 0; i < subjects.size(); ++i) {
      progress_("rebuilding versions", i, subjects.size());
      VersionRow version;
      bool restored = false;
      TK_RETURN_IF_ERROR(replay_.ForEachRow(*subjects[i], [&](const Row& row) {
        version = VersionRow::From(row);
        restored = row.Int(13) != 0;
      }));
      if (NamespaceOf(version.model) != rows_.space)
        TK_RETURN_IF_ERROR(SaveRows());
      rows_.space = NamespaceOf(version.model);
      version.id = copies_.NextId();
      TK_RETURN_IF_ERROR(LoadVersion(version));
      if (restored) rows_.flags.emplace_back(version, VersionFlag::kRestored);
      TK_RETURN_IF_ERROR(SaveRowsIfMany());
    }
    return SaveRows();
  }

  absl::Status LoadVersion(const VersionRow& version) {
    std::string manifest;
    // A purged version gets only its row, for the collector to end its tags.
    if (version.ends != 0) {
      Subject page{SubjectKind::kManifestPage, version.model, "",
                   static_cast<int64_t>(version.number)};
      for (; replay_.Has(page); ++page.page) {
        TK_RETURN_IF_ERROR(replay_.ForEachRow(
            page, [&](const Row& row) { manifest += row.View(0); }));
      }
      TK_RETURN_IF_ERROR(LoadChunks(version, manifest));
    }
    if (version.ends > now_)
      ++(version.deleted ? report_.deleted_version_count
                         : report_.version_count);
    rows_.bytes += manifest.size();
    rows_.versions.push_back(
        {version, rows_.manifests.emplace_back(std::move(manifest))});
    return absl::OkStatus();
  }

  absl::Status LoadChunks(const VersionRow& version, std::string_view encoded) {
    const absl::StatusOr<Manifest> manifest = DecodeManifest(encoded);
    if (ReasonOf(manifest.status()) == Reason::kNewerFormat)
      return About("version", version.ref(), manifest.status());
    const auto lose = [&](std::string_view what) {
      if (version.ends > now_)
        report_.AddLoss(
            fmt::format("version {} has lost {}", Quote(version.ref()), what));
    };
    if (!manifest.ok() || DigestOf(*manifest) != version.digest) {
      lose("its manifest");
      rows_.flags.emplace_back(version, VersionFlag::kDamagedManifest);
      return absl::OkStatus();
    }
    if (IsWorthRecoding(version))
      rows_.flags.emplace_back(version, VersionFlag::kToRecode);
    if (!manifest->metadata.empty()) {
      rows_.labels.emplace_back(version, LabelsOf(manifest->metadata));
      rows_.bytes += manifest->metadata.size() * kLabelRecordBytes;
    }

    absl::Status status;
    absl::flat_hash_set<int64_t> lost;
    manifest->ForEachChunk([&](const ChunkRef& ref) {
      if (status.ok()) status = LoadChunk(version, ref, lost);
    });
    if (!lost.empty()) lose(fmt::format("{} of its chunks", lost.size()));
    return status;
  }

  absl::Status LoadChunk(const VersionRow& version, const ChunkRef& ref,
                         absl::flat_hash_set<int64_t>& lost) {
    const size_t known = rows_.chunks.size();
    TK_ASSIGN_OR_RETURN(const ChunkCopies::Found found,
                        copies_.Find(rows_.space, ref, rows_.chunks));
    if (!found.sound) lost.insert(found.id);
    rows_.holds.push_back({version.id, found.id});
    for (const auto& [row, base] : std::span(rows_.chunks).subspan(known)) {
      // Collection lets go of a base that turns out to have another holder.
      if (row.id != found.id) rows_.holds.push_back({kCollectorHolder, row.id});
      if (row.place.pack == 0) rows_.bytes += row.stored_size;
    }
    return SaveRowsIfMany();
  }

  absl::Status SaveRowsIfMany() {
    return rows_.count() < kRowsPerLoad && rows_.bytes < kBytesPerLoad
               ? absl::OkStatus()
               : SaveRows();
  }

  absl::Status SaveRows() {
    if (rows_.count() == 0) return absl::OkStatus();
    std::vector<ChunkRow> chunks;
    std::vector<std::string> inline_bytes;
    std::vector<DeltaBase> bases;
    for (auto [row, base] : rows_.chunks) {
      inline_bytes.emplace_back();
      if (row.place.pack == 0) {
        TK_ASSIGN_OR_RETURN(inline_bytes.back(),
                            replay_.Read({std::exchange(row.place.offset, 0),
                                          row.stored_size}));
      }
      if (base != 0) bases.push_back({row.id, base});
      chunks.push_back(row);
    }
    int64_t manifest_bytes = 0;
    for (const std::string& manifest : rows_.manifests)
      manifest_bytes += std::ssize(manifest);
    TK_RETURN_IF_ERROR(Write([&](Transaction& txn) {
      InsertChunks(txn, rows_.space, chunks, [&](size_t i) -> std::string_view {
        return inline_bytes[i];
      });
      SetBases(txn, bases);
      InsertHolds(txn, rows_.holds);
      InsertVersionRows(txn, rows_.versions);
      ChargeVersions(txn, rows_.space, std::ssize(rows_.versions),
                     manifest_bytes);
      for (const auto& [version, flag] : rows_.flags)
        SetVersionFlag(txn, version.model, version.number, flag, true);
      for (const auto& [version, labels] : rows_.labels)
        InsertLabels(txn, version.model, version.number, labels);
    }));
    report_.chunk_count += chunks.size();
    rows_ = {.space = rows_.space};
    return absl::OkStatus();
  }

  // A number that was given out must never name other data, even if its version
  // is lost.
  absl::Status LoadLastNumbers() {
    const int64_t skipped = replay_.lacks_nothing() ? 0 : kNumbersSkipped;
    report_.skipped_numbers = skipped;
    LastNumbers numbers;
    for (const auto& [model, last] : replay_.last_numbers())
      numbers.emplace_back(model, last + skipped);
    return InPages(std::span(numbers), [&](Transaction& txn, auto page) {
      RaiseLastNumbers(txn, {page.begin(), page.end()});
      if (skipped == 0) return;
      // Or a second recovery would skip to the same numbers.
      std::vector<SizedSubject> models;
      for (const auto& [model, last] : page)
        models.push_back({{SubjectKind::kModel, model}});
      NoteChanges(txn, models);
    });
  }

  absl::Status LoadMoves() {
    std::vector<MoveRow> moves;
    for (const Subject* subject : replay_.SubjectsOf(SubjectKind::kMove)) {
      TK_RETURN_IF_ERROR(replay_.ForEachRow(*subject, [&](const Row& row) {
        moves.push_back(MoveRow::From(row));
      }));
    }
    report_.move_count = moves.size();
    return InPages(std::span<const MoveRow>(moves), InsertMoveRows);
  }

  absl::Status LoadEach(SubjectKind kind, LoadRow load) {
    absl::Status read;
    const std::vector<const Subject*> subjects = replay_.SubjectsOf(kind);
    TK_RETURN_IF_ERROR(
        InPages(std::span(subjects), [&](Transaction& txn, auto page) {
          for (const Subject* subject : page) {
            read.Update(replay_.ForEachRow(
                *subject, [&](const Row& row) { (this->*load)(txn, row); }));
          }
        }));
    return read;
  }

  bool HasVersion(const std::string& model, uint64_t number) const {
    return replay_.Has(
        {SubjectKind::kVersion, model, "", static_cast<int64_t>(number)});
  }

  void LoadTag(Transaction& txn, const Row& row) {
    const Ref tag{.model = row.Text(0), .tag = row.Text(1)};
    uint64_t number = row.Uint(2);
    // A journal that was behind may have seen the tag on a version that it had
    // yet to record. The last move that it has is then the better answer.
    if (!HasVersion(tag.model, number)) {
      const std::vector<MoveRow> last = MovesBefore(txn, tag, kNever, 1);
      number = !last.empty() && HasVersion(tag.model, last.front().to)
                   ? last.front().to
                   : 0;
    }
    SaveTag(txn, tag, number);
    if (number != 0) ++report_.tag_count;
  }

  static v1::PinInfo PinOf(const Row& row) {
    v1::PinInfo pin;
    pin.set_set(row.Text(2));
    pin.set_device(row.Text(3));
    return pin;
  }

  void LoadPin(Transaction& txn, const Row& row) {
    if (!HasVersion(row.Text(0), row.Uint(1))) return;
    v1::PinInfo pin = PinOf(row);
    pin.set_size(row.Uint(4));
    InsertPin(txn, {.model = row.Text(0), .number = row.Uint(1)}, pin);
    ++report_.pin_count;
  }

  void LoadFollowingPin(Transaction& txn, const Row& row) {
    InsertFollowingPin(txn, {.model = row.Text(0), .tag = row.Text(1)},
                       PinOf(row));
    ++report_.pin_count;
  }

  void LoadRule(Transaction& txn, const Row& row) {
    const TargetedRule rule = TargetedRule::From(row);
    SaveRule(txn, rule.target, rule.keep);
    ++report_.rule_count;
  }

  void LoadQuota(Transaction& txn, const Row& row) {
    SaveQuota(txn, row.View(0), row.Int(1));
    ++report_.quota_count;
  }

  void LoadAnnotations(Transaction& txn, const Row& row) {
    if (!HasVersion(row.Text(0), row.Uint(1))) return;
    SaveAnnotations(txn, row.Text(0), row.Uint(1), {},
                    Annotations::Decode(row.View(2)));
  }

  void LoadProtection(Transaction& txn, const Row& row) {
    SaveProtection(txn, ProtectionRow::From(row));
    ++report_.rule_count;
  }

  // NOLINTNEXTLINE(readability-convert-member-functions-to-static): a LoadRow.
  void LoadRename(Transaction& txn, const Row& row) {
    SaveRename(txn, RenameRow::From(row));
  }

  // What was lost may lie in a pack that seems unneeded. Such packs then stay
  // unknown, as they would to a restored catalog.
  absl::Status SettlePacks(absl::Duration grace) {
    std::vector<PackRow> packs = copies_.packs();
    for (PackRow& pack : packs) {
      pack.deadline = After(now_, grace);
      if (pack.state == "sealed") {
        ++report_.pack_count;
      } else {
        ++report_.unneeded_pack_count;
        report_.unneeded_pack_size += pack.size;
      }
    }
    TK_RETURN_IF_ERROR(
        InPages(std::span<const PackRow>(packs), SaveStatesOfPacks));
    return report_.loss_count == 0 ? absl::OkStatus()
                                   : Write(RemoveRowsOfDeadPacks);
  }

  absl::Status Finish(uint64_t generation) {
    const bool whole = report_.loss_count == 0;
    return catalog_.Apply(Lock::All(), [&](Transaction& txn) {
      // It counts as stale, since its size is not known.
      SaveJournalRow(txn, {},
                     {.sequence = replay_.newest().sequence,
                      .token = replay_.newest().token,
                      .oldest = whole ? replay_.oldest() : 0,
                      .stale_since = txn.now(),
                      .closed = replay_.closed()});
      SaveStoreRow(
          txn,
          {replay_.store_id(), generation,
           whole ? "" : "the catalog was rebuilt, and some of it was lost"});
    });
  }

  Catalog& catalog_;
  const Replay& replay_;
  ChunkCopies copies_;
  const RecoveryProgress& progress_;
  RecoveryReport& report_;
  Micros now_ = 0;
  RowsToLoad rows_;
};

}  // namespace

absl::Status RebuildCatalog(Catalog& catalog, PackStore& packs,
                            const Replay& replay, uint64_t generation,
                            absl::Duration grace,
                            const RecoveryProgress& progress,
                            RecoveryReport& report) {
  TK_ASSIGN_OR_RETURN(
      ChunkCopies copies,
      ChunkCopies::Survey(packs, replay, replay.last_id() + kIdsSkipped,
                          progress));
  return Rebuilder(catalog, replay, std::move(copies), progress, report)
      .Run(generation, grace);
}

}  // namespace tensorkeep
