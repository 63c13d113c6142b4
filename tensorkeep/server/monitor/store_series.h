// The series that describe an open store and its caches.

#ifndef TENSORKEEP_SERVER_MONITOR_STORE_SERIES_H_
#define TENSORKEEP_SERVER_MONITOR_STORE_SERIES_H_

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "tensorkeep/server/memory/caches.h"
#include "tensorkeep/server/monitor/sampler.h"
#include "tensorkeep/server/monitor/scrape.h"
#include "tensorkeep/storage/journal/journal.h"
#include "tensorkeep/storage/store/store.h"
#include "tensorkeep/v1/manage.pb.h"

namespace tensorkeep {

// Thread-safe. It must not outlive the store or the caches.
class StoreSeries {
 public:
  StoreSeries(Store& store, Caches& caches, absl::Duration scrub_interval);

  // Waits at most a second for the catalog, then uses its previous answers.
  void AddTo(Scrape& scrape);

  // OK unless the catalog is known to be damaged or missing. It never waits.
  absl::Status CatalogDamage() const {
    return store_.catalog().damage().status();
  }

 private:
  Store& store_;
  Caches& caches_;
  const absl::Duration scrub_interval_;
  Sampler<absl::StatusOr<v1::StoreStats>> state_;
  Sampler<absl::StatusOr<v1::StoreStats>> totals_;
  Sampler<absl::Status> write_;
  Sampler<absl::StatusOr<JournalHealth>> journal_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_MONITOR_STORE_SERIES_H_
