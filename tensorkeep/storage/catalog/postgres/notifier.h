// Carries the feed of changes between replicas, by LISTEN and NOTIFY.

#ifndef TENSORKEEP_STORAGE_CATALOG_POSTGRES_NOTIFIER_H_
#define TENSORKEEP_STORAGE_CATALOG_POSTGRES_NOTIFIER_H_

#include <memory>
#include <string>
#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "tensorkeep/base/executor.h"
#include "tensorkeep/base/file.h"
#include "tensorkeep/storage/catalog/change_feed.h"
#include "tensorkeep/storage/catalog/postgres/connection.h"
#include "tensorkeep/storage/model/engine_counters.h"

namespace tensorkeep {

// It has a session and a thread of its own. A NOTIFY within each write would
// make all commits take turns, since PostgreSQL holds one lock for it until the
// commit is durable. Thread-safe.
class PostgresNotifier {
 public:
  // Publishes on `feed` what other replicas send. `feed` and `counters` must
  // outlive it.
  PostgresNotifier(PostgresAddress address, ChangeFeed& feed,
                   EngineCounters& counters);
  ~PostgresNotifier();

  // Tells the other replicas, soon and at best.
  void Send(const std::string& model);

 private:
  // Returns when the session is lost, or the notifier stops.
  void Converse(PostgresConnection& db);
  void Wake() const;

  const PostgresAddress address_;
  ChangeFeed& feed_;
  EngineCounters& counters_;
  const File wake_;  // An eventfd.
  std::atomic<bool> stopping_ = false;

  absl::Mutex mutex_;
  absl::flat_hash_set<std::string> unsent_ ABSL_GUARDED_BY(mutex_);

  Periodic thread_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_POSTGRES_NOTIFIER_H_
