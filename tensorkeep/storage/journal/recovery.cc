#include "tensorkeep/storage/journal/recovery.h"

#include <memory>
#include <utility>
#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/catalog/tables/store_table.h"
#include "tensorkeep/storage/disk/scratch_file.h"
#include "tensorkeep/storage/journal/journal.h"
#include "tensorkeep/storage/journal/rebuild.h"
#include "tensorkeep/storage/journal/replay.h"
#include "tensorkeep/storage/store/store_folder.h"

namespace tensorkeep {
namespace {

// Whether the error is about what the catalog has, and not about reaching it.
bool ShowsBrokenCatalog(const absl::Status& status) {
  return ReasonOf(status) == Reason::kDamagedData ||
         ReasonOf(status) == Reason::kIoError;
}

// Moves into the journal what the old catalog has beyond it. Returns whether
// there is a catalog worth keeping: one without an id is new, or half rebuilt.
absl::StatusOr<bool> SalvageOldCatalog(StoreFolder& folder,
                                       const std::string& store_id) {
  if (!folder.MayHaveCatalog()) return false;
  const absl::StatusOr<std::unique_ptr<Catalog>> catalog =
      folder.OpenCatalog(Marker{store_id});
  const absl::StatusOr<StoreRow> row =
      catalog.ok() ? (*catalog)->Query(ReadStoreRow) : catalog.status();
  if (ShowsBrokenCatalog(row.status())) return true;
  TK_RETURN_IF_ERROR(row.status());
  if (row->id.empty())
    return row->missing ||
           (*catalog)->Query(ReadJournalRow).value_or(JournalRow{1}).sequence !=
               0;
  TK_RETURN_IF_ERROR(CheckPairing(*row, Marker{store_id}));
  const absl::Status salvaged = SalvageIntoJournal(**catalog, folder.packs());
  if (!ShowsBrokenCatalog(salvaged)) TK_RETURN_IF_ERROR(salvaged);
  return true;
}

// The marker says which store it is. If that is lost too, the journal does.
absl::StatusOr<Marker> IdentifyStore(StoreFolder& folder) {
  const absl::StatusOr<std::optional<Marker>> marker = folder.ReadMarker();
  if (marker.ok() && *marker) return **marker;
  if (ReasonOf(marker.status()) != Reason::kStoreMismatch)
    TK_RETURN_IF_ERROR(marker.status());
  TK_ASSIGN_OR_RETURN(const std::vector<SegmentName> names,
                      ListSegments(folder.packs()));
  TK_ASSIGN_OR_RETURN(const std::optional<Segment> newest,
                      NewestSoundSegment(folder.packs(), names));
  if (newest) return Marker{newest->store_id};
  return folder.About(Error(Reason::kStoreMismatch,
                            "there is no store to recover; is its volume "
                            "mounted, or its URL right?"));
}

}  // namespace

absl::StatusOr<RecoveryReport> RecoverStore(const std::string& folder_path,
                                            const StoreOptions& options,
                                            const RecoveryProgress& progress) {
  TK_ASSIGN_OR_RETURN(StoreFolder folder,
                      StoreFolder::Lock(folder_path, options));
  TK_ASSIGN_OR_RETURN(Marker marker, IdentifyStore(folder));
  TK_RETURN_IF_ERROR(folder.AwaitOtherServers());
  progress("reading the old catalog", 0, 1);
  TK_ASSIGN_OR_RETURN(const bool keep, SalvageOldCatalog(folder, marker.id));

  RecoveryReport report{.store_id = marker.id};
  TK_ASSIGN_OR_RETURN(File scratch, MakeScratchFile(folder_path));
  TK_ASSIGN_OR_RETURN(const Replay replay,
                      Replay::Run(folder.packs(), marker.id, std::move(scratch),
                                  progress, report));
  if (keep && replay.oldest() == 0) {
    return Error(Reason::kDamagedData,
                 "the journal does not cover the whole store yet, so a rebuilt "
                 "catalog could have less than the damaged one. "
                 "Restore a backup; or move the catalog away, to recover what "
                 "the journal has");
  }
  if (keep) {
    TK_ASSIGN_OR_RETURN(report.kept_catalog, folder.SetCatalogAside());
  } else {
    TK_RETURN_IF_ERROR(folder.DiscardCatalog());
  }

  // A generation above 0 tells a server that an empty catalog is not a new one.
  marker.generation = std::max<uint64_t>(marker.generation, 1);
  marker.format = options.format();
  TK_RETURN_IF_ERROR(WriteMarker(folder.packs(), marker));
  TK_ASSIGN_OR_RETURN(const std::unique_ptr<Catalog> catalog,
                      folder.OpenCatalog(marker));
  TK_RETURN_IF_ERROR(RebuildCatalog(*catalog, folder.packs(), replay,
                                    marker.generation, options.grace, progress,
                                    report));
  return report;
}

}  // namespace tensorkeep
