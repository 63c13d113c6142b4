#include "tensorkeep/storage/versions/expiry.h"

#include "absl/time/time.h"
#include "tensorkeep/base/error.h"

namespace tensorkeep {

absl::Status CheckExpiry(const VersionRow& version, std::string_view what,
                         v1::IfExpiring choice) {
  if (version.expires == kNever || choice == v1::IF_EXPIRING_END_TTL ||
      choice == v1::IF_EXPIRING_ACCEPT) {
    return absl::OkStatus();
  }
  return Error(Reason::kVersionExpires,
               "{} expires at {}, and the {} would go with it; keep the "
               "version with --end-ttl, or let both go with --accept-expiry",
               Quote(version.ref()),
               absl::FormatTime("%Y-%m-%dT%H:%M:%SZ",
                                absl::FromUnixMicros(version.expires),
                                absl::UTCTimeZone()),
               what);
}

absl::Status SettleExpiry(Transaction& txn, const VersionRow& version,
                          std::string_view what, v1::IfExpiring choice) {
  TK_RETURN_IF_ERROR(CheckExpiry(version, what, choice));
  if (choice == v1::IF_EXPIRING_END_TTL) EndTimeToLive(txn, version);
  return absl::OkStatus();
}

}  // namespace tensorkeep
