#include "tensorkeep/storage/versions/recent_refs.h"

#include "absl/time/clock.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/versions/versions.h"

namespace tensorkeep {
namespace {

constexpr uint64_t kMaxRecentRefs = 4096;

// A clock that is set back, and damage to the catalog, change what a ref gives
// with no write.
constexpr absl::Duration kRecentRefLifetime = absl::Seconds(1);

}  // namespace

absl::StatusOr<VersionRow> RecentRefs::Resolve(std::string_view ref) {
  if (store_.catalog().shared()) return ResolveVersion(store_, ref);
  TK_ASSIGN_OR_RETURN(const Ref parsed, Ref::Parse(ref));
  const auto stamp = store_.catalog().feed().Stamp(parsed.model);
  TK_ASSIGN_OR_RETURN(VersionRow version, ResolveVersion(store_, ref));
  if (stamp) {
    const absl::MutexLock lock(&mutex_);
    entries_.Put(std::string(ref), {version, *stamp}, 1);
    entries_.Trim(kMaxRecentRefs);
  }
  return version;
}

std::optional<VersionRow> RecentRefs::Find(const std::string& ref) {
  const absl::MutexLock lock(&mutex_);
  const Entry* entry = entries_.Find(ref);
  if (entry == nullptr || entry->age.elapsed() > kRecentRefLifetime ||
      entry->version.ends <= absl::ToUnixMicros(absl::Now()) ||
      entry->stamp != store_.catalog().feed().Stamp(entry->version.model)) {
    return std::nullopt;
  }
  return entry->version;
}

}  // namespace tensorkeep
