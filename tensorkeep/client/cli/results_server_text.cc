// The text of results that describe a server, and not its models.

#include "fmt/core.h"
#include "tensorkeep/base/text.h"
#include "tensorkeep/client/cli/results.h"
#include "tensorkeep/client/cli/table.h"
#include "tensorkeep/client/cli/words.h"

namespace tensorkeep::cli {
namespace {

using std::to_string;

std::string Sized(uint64_t count, uint64_t bytes) {
  return fmt::format("{} ({})", count, FormatBytes(bytes));
}

std::string TimeOrNever(std::optional<absl::Time> time) {
  return time ? TimeText(*time) : "never";
}

std::string QuotaText(const client::Usage& usage) {
  if (!usage.quota_bytes) return "unlimited";
  if (*usage.quota_bytes == 0) return FormatBytes(0);
  return fmt::format("{} ({}% used)", FormatBytes(*usage.quota_bytes),
                     usage.stored_bytes * 100 / *usage.quota_bytes);
}

Table StoreTable(const client::Stats& stats) {
  Table store;
  store.Add({"server", stats.server_version});
  if (stats.store_id.empty()) {
    store.Add({"scope", "only the namespaces that this token can read"});
    store.Add({"versions", Sized(stats.version_count, stats.logical_bytes)});
    store.Add({"stored", FormatBytes(stats.stored_bytes)});
    return store;
  }
  store.Add({"store", stats.store_id});
  store.Add({"format", stats.format == stats.newest_format
                           ? to_string(stats.format)
                           : fmt::format("{} (the server has {})", stats.format,
                                         stats.newest_format)});
  store.Add({"versions", Sized(stats.version_count, stats.logical_bytes)});
  store.Add({"chunks", Sized(stats.chunk_count, stats.stored_bytes)});
  store.Add({"saved by dedup", FormatBytes(stats.dedup_saved_bytes)});
  store.Add(
      {"saved by compression", FormatBytes(stats.compression_saved_bytes)});
  store.Add({"saved by deltas", FormatBytes(stats.delta_saved_bytes)});
  store.Add({"not yet compressed",
             Count(stats.uncompressed_version_count, "version")});
  store.Add({"packs", Sized(stats.pack_count, stats.pack_bytes)});
  store.Add({"catalog", FormatBytes(stats.catalog_bytes)});
  store.Add({"disk", fmt::format("{} free of {} ({} reserved)",
                                 FormatBytes(stats.disk_free_bytes),
                                 FormatBytes(stats.disk_bytes),
                                 FormatBytes(stats.disk_reserve_bytes))});
  store.Add({"near their quota", Count(stats.near_quota_count, "namespace")});
  store.Add({"open uploads", to_string(stats.open_upload_count)});
  store.Add({"damaged chunks", to_string(stats.damaged_chunk_count)});
  store.Add({"last scrub", TimeOrNever(stats.scrub_time)});
  store.Add({"last backup", TimeOrNever(stats.backup_time)});
  if (!stats.collection_held.empty()) {
    store.Add({"collection held", stats.collection_held});
  }
  return store;
}

Table CacheTable(const client::Stats& stats) {
  if (stats.store_id.empty()) {
    Table budgets({"CACHE", "BUDGET"});
    for (const client::CacheStats& cache : stats.caches) {
      budgets.Add({cache.device, FormatBytes(cache.budget_bytes)});
    }
    return budgets;
  }
  Table caches(
      {"CACHE", "BUDGET", "USED", "PINNED", "ATTACHED", "HITS", "MISSES"});
  for (const client::CacheStats& cache : stats.caches) {
    caches.Add({cache.device, FormatBytes(cache.budget_bytes),
                FormatBytes(cache.used_bytes), FormatBytes(cache.pinned_bytes),
                FormatBytes(cache.attached_bytes), to_string(cache.hit_count),
                to_string(cache.miss_count)});
  }
  return caches;
}

}  // namespace

std::string ToText(const std::vector<client::Usage>& usage) {
  Table table({"NAMESPACE", "MODELS", "VERSIONS", "LOGICAL", "DELETED",
               "STORED", "QUOTA"});
  for (const client::Usage& space : usage) {
    table.Add({space.name, to_string(space.model_count),
               to_string(space.version_count), FormatBytes(space.logical_bytes),
               FormatBytes(space.deleted_bytes),
               FormatBytes(space.stored_bytes), QuotaText(space)});
  }
  return table.ToString();
}

std::string ToText(const client::Usage& usage) {
  return ToText(std::vector{usage});
}

std::string ToText(const client::Stats& stats) {
  const Table store = StoreTable(stats);
  const Table caches = CacheTable(stats);
  Table pins({"PIN", "WEIGHT SET", "DEVICE", "SIZE", "FOLLOWS", "PROBLEM"});
  for (const client::PinInfo& pin : stats.pins) {
    pins.Add({pin.ref, pin.set, pin.device, FormatBytes(pin.bytes), pin.follows,
              pin.problem});
  }
  Table residents(
      {"RESIDENT", "WEIGHT SET", "DEVICE", "SIZE", "PINNED", "ATTACHED"});
  for (const client::Resident& resident : stats.residents) {
    residents.Add({resident.ref, resident.set, resident.device,
                   FormatBytes(resident.bytes), resident.pinned ? "yes" : "no",
                   to_string(resident.lease_count)});
  }
  return Sections({&store, &caches, &pins, &residents});
}

std::string ToText(const std::vector<client::Format>& formats) {
  Table table({"FORMAT", "PUSH", "EXPORT", "EXTENSIONS", "EXPORT OPTIONS",
               "DESCRIPTION"});
  for (const client::Format& format : formats) {
    table.Add({format.name, format.can_decode ? "yes" : "no",
               format.can_encode ? "yes" : "no", Join(format.extensions, " "),
               Join(format.export_options, " "), format.description});
  }
  return table.ToString();
}

std::string ToText(const std::vector<client::UploadInfo>& uploads) {
  Table table({"UPLOAD", "REF", "DURABLE", "SIZE", "STARTED", "EXPIRES"});
  for (const client::UploadInfo& upload : uploads) {
    table.Add({upload.id, upload.ref, FormatBytes(upload.durable_bytes),
               FormatBytes(upload.bytes), TimeText(upload.create_time),
               TimeText(upload.expire_time)});
  }
  return table.ToString();
}

std::string ToText(const client::Verification& verification) {
  std::string text;
  for (const client::Damage& damage : verification.damage) {
    text += Line(damage.ref.empty() ? damage.message
                                    : damage.ref + ": " + damage.message);
  }
  return text + Line(fmt::format(
                    "checked {} and {} ({}): {}",
                    Count(verification.version_count, "version"),
                    Count(verification.chunk_count, "chunk"),
                    FormatBytes(verification.bytes),
                    verification.damage_count == 0 ? "no damage" : "DAMAGED"));
}

std::string ToText(const client::Collection& done, bool dry_run) {
  Table table;
  table.Add({"deleted by retention", to_string(done.deleted_version_count)});
  table.Add({"versions purged", to_string(done.purged_version_count)});
  table.Add({"uploads expired", to_string(done.expired_upload_count)});
  table.Add({"chunks removed",
             Sized(done.removed_chunk_count, done.removed_chunk_bytes)});
  if (!dry_run) {
    table.Add({"chunks compressed",
               fmt::format("{} ({} saved)", done.compressed_chunk_count,
                           FormatBytes(done.saved_bytes))});
  }
  table.Add({"packs rewritten", to_string(done.repacked_pack_count)});
  if (done.unknown_pack_count > 0) {
    table.Add({"packs that the catalog lacks",
               Sized(done.unknown_pack_count, done.unknown_pack_bytes)});
  }
  table.Add({"freed now", FormatBytes(done.freed_bytes)});
  table.Add({"freed by a later run", FormatBytes(done.retired_bytes)});
  if (done.kept_base_bytes > 0) {
    table.Add({"kept as bases of deltas", FormatBytes(done.kept_base_bytes)});
  }
  return (dry_run ? Line("dry run: nothing was changed") : "") +
         table.ToString();
}

std::string ToText(const client::BackedUp& backup) {
  return Line(fmt::format(
             "backed up {} as of {} ({}, {})",
             Count(backup.version_count, "version"), TimeText(backup.time),
             Count(backup.pack_count, "pack"), FormatBytes(backup.bytes))) +
         Line(fmt::format("  fetched {} ({}), and removed {}",
                          Count(backup.fetched_pack_count, "pack"),
                          FormatBytes(backup.fetched_bytes),
                          backup.removed_pack_count));
}

}  // namespace tensorkeep::cli
