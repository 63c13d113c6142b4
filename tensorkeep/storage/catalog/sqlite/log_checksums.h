// Checksums of the pages in a catalog's write-ahead log.
//
// SQLite's own checksum of a frame is tested only after a crash. It covers the
// page's reserved bytes too, so ours cannot go there, and stay in memory.

#ifndef TENSORKEEP_STORAGE_CATALOG_SQLITE_LOG_CHECKSUMS_H_
#define TENSORKEEP_STORAGE_CATALOG_SQLITE_LOG_CHECKSUMS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "tensorkeep/storage/catalog/sqlite/page_checksum.h"

namespace tensorkeep {

// A log is a header and frames. A frame is a header and a page.
inline constexpr int kLogHeaderBytes = 32;
inline constexpr int kLogFrameHeaderBytes = 24;
inline constexpr int kLogFrameBytes = kLogFrameHeaderBytes + kSqlitePageBytes;

// Thread-safe. Offsets are those of the log's file.
class LogChecksums {
 public:
  // All of this process that have the log at `path` open share one.
  static std::shared_ptr<LogChecksums> Of(const std::string& path);

  // Notes the pages that `bytes` hold whole, and forgets those that they change
  // in part.
  void Wrote(int64_t offset, std::string_view bytes);

  // After a write that failed, and so left anything there.
  void Forget(int64_t offset, size_t size);

  // Whether the pages that `bytes` hold whole are as they were written. One
  // from before a crash is noted when SQLite first reads and tests it.
  bool Match(int64_t offset, std::string_view bytes);

 private:
  std::optional<uint64_t>& At(size_t frame)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  absl::Mutex mutex_;
  std::vector<std::optional<uint64_t>> by_frame_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_SQLITE_LOG_CHECKSUMS_H_
