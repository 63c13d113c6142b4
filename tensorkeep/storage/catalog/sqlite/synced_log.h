// Tells damage to a write-ahead log from the end that a crash gave it.
//
// After a crash, SQLite drops the first frame that fails its checksum and all
// that follow, without a word. That is right only for frames that were never
// synced. So a small file beside the catalog counts those that were. It is not
// synced itself: a count that a power cut leaves is low, and so still true.

#ifndef TENSORKEEP_STORAGE_CATALOG_SQLITE_SYNCED_LOG_H_
#define TENSORKEEP_STORAGE_CATALOG_SQLITE_SYNCED_LOG_H_

#include <cstdint>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "tensorkeep/base/file.h"

namespace tensorkeep {

// Not thread-safe. It must outlive the catalog's connections.
class SyncedLog {
 public:
  explicit SyncedLog(std::string catalog_path)
      : path_(std::move(catalog_path)) {}
  SyncedLog(const SyncedLog&) = delete;
  SyncedLog& operator=(const SyncedLog&) = delete;

  // Removes the count, if SQLite has removed the log.
  ~SyncedLog();

  // Call it before SQLite opens the catalog. kDamagedData if a frame that was
  // synced is damaged or gone. A log that is missing or empty passes.
  absl::Status Check() const;

  // Notes that the log's first `frames` are durable, as far as it can.
  void Synced(uint64_t frames);

 private:
  const std::string path_;
  File log_;
  File count_;
  uint64_t salt_ = 0;  // SQLite changes it whenever the log begins again.
  uint64_t frames_ = 0;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_SQLITE_SYNCED_LOG_H_
