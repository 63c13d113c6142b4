#include "tensorkeep/server/recover.h"

#include <cstdio>
#include <string>
#include "tensorkeep/base/backoff.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/journal/recovery.h"

namespace tensorkeep {
namespace {

constexpr absl::Duration kProgressInterval = absl::Seconds(2);

// Unlike fmt::print, this does not throw if nobody reads it.
void PrintLine(std::FILE* out, const std::string& line) {
  static_cast<void>(std::fputs((line + '\n').c_str(), out));
}

void PrintReport(const RecoveryReport& report) {
  const auto print = [](std::string_view name, const std::string& value) {
    PrintLine(stdout, fmt::format("{:<13}{}", name, value));
  };
  print("store", Printable(report.store_id));
  print("journal",
        report.journal_end
            ? fmt::format(
                  "{} segments, up to {}", report.segment_count,
                  absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", *report.journal_end,
                                   absl::UTCTimeZone()))
            : "none");
  print("versions", fmt::format("{}, and {} deleted", report.version_count,
                                report.deleted_version_count));
  print("tags",
        fmt::format("{}, with {} moves", report.tag_count, report.move_count));
  print("pins", std::to_string(report.pin_count));
  print("rules", fmt::format("{} for retention and tags, and {} quotas",
                             report.rule_count, report.quota_count));
  print("chunks", fmt::format("{}, in the catalog and {} packs",
                              report.chunk_count, report.pack_count));
  print("spare packs", fmt::format("{}, of {}", report.unneeded_pack_count,
                                   FormatBytes(report.unneeded_pack_size)));
  if (report.skipped_numbers > 0) {
    print(
        "numbers",
        fmt::format("each model skips {}, since its last versions may be lost",
                    report.skipped_numbers));
  }
  if (!report.kept_catalog.empty())
    print("old catalog", "kept as " + report.kept_catalog);
  for (const std::string& loss : report.losses) print("lost", Printable(loss));
  if (report.loss_count > report.losses.size())
    print("lost",
          fmt::format("{} more", report.loss_count - report.losses.size()));
  static_cast<void>(std::fflush(stdout));
}

}  // namespace

absl::Status RunRecovery(const ServerOptions& options) {
  std::string shown_stage;
  Stopwatch since_shown;
  const auto progress = [&](std::string_view stage, uint64_t done,
                            uint64_t total) {
    if (stage == shown_stage && since_shown.elapsed() < kProgressInterval)
      return;
    shown_stage = stage;
    since_shown = {};
    PrintLine(stderr, fmt::format("{}: {} of {}", stage, done + 1, total));
  };
  TK_ASSIGN_OR_RETURN(const RecoveryReport report,
                      RecoverStore(options.data_dir, options.store, progress));
  PrintReport(report);
  if (report.loss_count == 0) return absl::OkStatus();
  return Error(
      Reason::kDamagedData,
      "the catalog is rebuilt and can be served, but not all was found. "
      "Nothing is collected until `tensorkeep gc --confirm-catalog`");
}

}  // namespace tensorkeep
