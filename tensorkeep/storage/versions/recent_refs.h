// What refs were last resolved to, for reads that must not wait for the
// catalog.

#ifndef TENSORKEEP_STORAGE_VERSIONS_RECENT_REFS_H_
#define TENSORKEEP_STORAGE_VERSIONS_RECENT_REFS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/synchronization/mutex.h"
#include "tensorkeep/base/backoff.h"
#include "tensorkeep/base/lru.h"
#include "tensorkeep/storage/catalog/tables/version_table.h"
#include "tensorkeep/storage/store/store.h"

namespace tensorkeep {

// A result is forgotten before any reader can see a change to its model, and
// when its version expires. With a shared catalog nothing is remembered, since
// word of another replica's change comes late or never. Thread-safe.
class RecentRefs {
 public:
  explicit RecentRefs(Store& store) : store_(store) {}

  // ResolveVersion, which also remembers the result.
  absl::StatusOr<VersionRow> Resolve(std::string_view ref);

  // What Resolve would give now, if that is known. It does not block.
  std::optional<VersionRow> Find(const std::string& ref);

 private:
  struct Entry {
    VersionRow version;
    uint64_t stamp = 0;
    Stopwatch age;
  };

  Store& store_;
  absl::Mutex mutex_;
  Lru<std::string, Entry> entries_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_VERSIONS_RECENT_REFS_H_
