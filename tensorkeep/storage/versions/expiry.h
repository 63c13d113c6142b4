// Tagging or pinning a version that has a time to live. The tag or pin would go
// with the version, so the caller must say what is meant.

#ifndef TENSORKEEP_STORAGE_VERSIONS_EXPIRY_H_
#define TENSORKEEP_STORAGE_VERSIONS_EXPIRY_H_

#include <string_view>

#include "tensorkeep/storage/catalog/tables/version_table.h"
#include "tensorkeep/v1/types.pb.h"

namespace tensorkeep {

// kVersionExpires if the version will expire and `choice` does not settle that.
// `what` is "tag" or "pin".
absl::Status CheckExpiry(const VersionRow& version, std::string_view what,
                         v1::IfExpiring choice);

// As CheckExpiry, and ends the time to live of the live version if so chosen.
absl::Status SettleExpiry(Transaction& txn, const VersionRow& version,
                          std::string_view what, v1::IfExpiring choice);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_VERSIONS_EXPIRY_H_
