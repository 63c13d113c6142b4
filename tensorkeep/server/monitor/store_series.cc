#include "tensorkeep/server/monitor/store_series.h"

#include <utility>

#include "tensorkeep/storage/store/chunk_fetcher.h"
#include "tensorkeep/storage/versions/usage.h"
#include "tensorkeep/tensor/reason.h"

namespace tensorkeep {
namespace {

constexpr std::chrono::seconds kScrapeWait{1};
constexpr SamplerOptions kQuickReading{.timeout = std::chrono::minutes(1)};
constexpr SamplerOptions kScanningReading{.rest_factor = 100};

// Probes with an empty transaction, which does no I/O but is refused like any.
absl::Status TryEmptyWrite(Store& store) {
  const absl::Status status = store.catalog().Write(
      Lock::None(), [](Transaction&) { return absl::OkStatus(); },
      Catalog::Sync::kLazy);
  return ReasonOf(status) == Reason::kDiskFull ? absl::OkStatus() : status;
}

void AddStateSeries(const v1::StoreStats& state, Scrape& scrape) {
  scrape.Add("tensorkeep_disk_size_bytes", "The file system of the data.",
             state.disk_size());
  scrape.Add("tensorkeep_disk_free_bytes", "Its free space, reserve included.",
             state.disk_free_size());
  scrape.Add("tensorkeep_disk_reserve_bytes", "What writes leave free.",
             state.disk_reserve_size());
  scrape.Add("tensorkeep_catalog_bytes", "The size of the catalog.",
             state.catalog_size());
  scrape.Add("tensorkeep_namespaces_near_quota",
             "Namespaces that have used nine tenths of their quota.",
             state.near_quota_count());
  scrape.Add("tensorkeep_open_uploads",
             "Uploads that are neither committed nor expired.",
             state.open_upload_count());
  scrape.Add("tensorkeep_damaged_chunks", "Chunks that are marked as damaged.",
             state.damaged_chunk_count());
  scrape.Add("tensorkeep_collection_held",
             "1 while collection waits for the operator.",
             !state.collection_held().empty());
  scrape.Add("tensorkeep_last_scrub_timestamp_seconds",
             "When the scrub last ended a pass; 0 if it never has.",
             state.scrub_time().seconds());
  scrape.Add("tensorkeep_last_backup_timestamp_seconds",
             "When the last whole backup was taken; 0 if none was.",
             state.backup_time().seconds());
  scrape.Add("tensorkeep_store_format", "The format that the store is in.",
             state.format());
  scrape.Add("tensorkeep_newest_store_format",
             "The newest format that this server has.", state.newest_format());
}

void AddTotalSeries(const v1::StoreStats& totals, Scrape& scrape) {
  scrape.Add("tensorkeep_versions", "Live versions.", totals.version_count());
  scrape.Add("tensorkeep_logical_bytes",
             "The sum of the sizes of live versions.", totals.logical_size());
  scrape.Add("tensorkeep_stored_bytes",
             "Bytes of chunks, each counted once, after compression.",
             totals.stored_size());
  for (const auto& [kind, size] :
       {std::pair("dedup", totals.dedup_saved_size()),
        std::pair("compression", totals.compression_saved_size()),
        std::pair("delta", totals.delta_saved_size())}) {
    scrape.Add("tensorkeep_saved_bytes", "What each way of storing saves.",
               size, {{"kind", kind}});
  }
  scrape.Add("tensorkeep_uncompressed_versions",
             "Versions that collection has yet to compress.",
             totals.uncompressed_version_count());
  scrape.Add("tensorkeep_pack_bytes", "Bytes of packs.", totals.pack_size());
}

void AddPostgresSeries(const EngineCounters& counters, Scrape& scrape) {
  for (const auto& [kind, count] :
       {std::pair("read", &counters.catalog_reads),
        std::pair("write", &counters.catalog_writes)}) {
    scrape.Add("tensorkeep_catalog_transactions_total",
               "Attempts at a transaction in PostgreSQL.", count->load(),
               {{"kind", kind}});
  }
  scrape.Add("tensorkeep_catalog_round_trips_total",
             "Round trips to PostgreSQL.", counters.catalog_statements.load());
  scrape.Add("tensorkeep_catalog_conflicts_total",
             "Writes that conflicted, and ran again.",
             counters.catalog_conflicts.load());
  scrape.Add("tensorkeep_catalog_disconnects_total",
             "Attempts that lost their connection, or got none.",
             counters.catalog_disconnects.load());
}

void AddS3Series(const EngineCounters& counters, const ChunkFetcher& fetcher,
                 Scrape& scrape) {
  for (const auto& [verb, count] :
       {std::pair("GET", &counters.s3_gets),
        std::pair("PUT", &counters.s3_puts),
        std::pair("DELETE", &counters.s3_deletes)}) {
    scrape.Add("tensorkeep_s3_requests_total", "Attempts at a request to S3.",
               count->load(), {{"verb", verb}});
  }
  scrape.Add("tensorkeep_s3_failures_total", "Those that failed.",
             counters.s3_failures.load());
  scrape.Add("tensorkeep_s3_read_bytes_total", "Bytes from S3.",
             counters.s3_read_bytes.load());
  scrape.Add("tensorkeep_s3_written_bytes_total", "Bytes to S3.",
             counters.s3_written_bytes.load());
  scrape.Add("tensorkeep_disk_cache_budget_bytes",
             "What the cache on disk may hold.", fetcher.cache_bytes());
  scrape.Add("tensorkeep_disk_cache_hits_total", "Chunks served from it.",
             counters.disk_cache_hits.load());
}

void AddCacheSeries(const v1::CacheStats& cache, Scrape& scrape) {
  const Scrape::Labels device = {{"device", cache.device()}};
  scrape.Add("tensorkeep_cache_budget_bytes", "What the cache may hold.",
             cache.budget_size(), device);
  scrape.Add("tensorkeep_cache_used_bytes", "What the cache holds.",
             cache.used_size(), device);
  scrape.Add("tensorkeep_cache_pinned_bytes", "What pins hold in the cache.",
             cache.pinned_size(), device);
  scrape.Add("tensorkeep_cache_attached_bytes",
             "What attached processes hold in the cache.",
             cache.attached_size(), device);
  scrape.Add("tensorkeep_cache_leases", "Attachments to what the cache holds.",
             cache.lease_count(), device);
  scrape.Add("tensorkeep_cache_hits_total", "Chunks served from the cache.",
             cache.hit_count(), device);
  scrape.Add("tensorkeep_cache_misses_total", "Chunks loaded into the cache.",
             cache.miss_count(), device);
}

}  // namespace

StoreSeries::StoreSeries(Store& store, Caches& caches,
                         absl::Duration scrub_interval)
    : store_(store),
      caches_(caches),
      scrub_interval_(scrub_interval),
      state_([&store] { return GetStoreState(store); }, kQuickReading),
      totals_([&store] { return GetStoreStats(store); }, kScanningReading),
      write_([&store] { return TryEmptyWrite(store); }, kQuickReading),
      journal_([&store] { return ReadJournalHealth(store); }, kQuickReading) {}

void StoreSeries::AddTo(Scrape& scrape) {
  const auto deadline = SampleClock::now() + kScrapeWait;
  if (const auto state = state_.Get(deadline)) {
    scrape.Add("tensorkeep_catalog_readable", "1 if the catalog can be read.",
               state->ok());
    if (state->ok()) AddStateSeries(**state, scrape);
  }
  if (const auto write = write_.Get(deadline)) {
    scrape.Add("tensorkeep_catalog_writable", "1 if the catalog takes writes.",
               write->ok());
  }
  scrape.Add("tensorkeep_catalog_damaged",
             "1 if the catalog is damaged or missing.", !CatalogDamage().ok());
  if (const auto journal = journal_.Get(deadline); journal && journal->ok()) {
    scrape.Add("tensorkeep_journal_complete",
               "1 if the catalog can be rebuilt from the packs.",
               (*journal)->complete);
    scrape.Add("tensorkeep_journal_lag_seconds",
               "The age of the oldest change that the journal lacks.",
               absl::ToDoubleSeconds((*journal)->lag));
  }
  if (const auto totals = totals_.Get(deadline); totals && totals->ok()) {
    AddTotalSeries(**totals, scrape);
  }
  scrape.Add("tensorkeep_scrub_interval_seconds",
             "--scrub-interval; +Inf if it is off.",
             absl::ToDoubleSeconds(scrub_interval_));
  const EngineCounters& counters = *store_.options().counters;
  if (store_.catalog().shared()) AddPostgresSeries(counters, scrape);
  if (store_.has_remote_packs())
    AddS3Series(counters, *store_.fetcher(), scrape);
  for (const v1::CacheStats& cache : caches_.Stats()) {
    AddCacheSeries(cache, scrape);
  }
}

}  // namespace tensorkeep
