// How much each namespace may store. docs/reference/space.md gives the rules.

#ifndef TENSORKEEP_STORAGE_VERSIONS_QUOTAS_H_
#define TENSORKEEP_STORAGE_VERSIONS_QUOTAS_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "tensorkeep/storage/catalog/tables/account_table.h"
#include "tensorkeep/storage/store/store.h"
#include "tensorkeep/v1/policy.pb.h"

namespace tensorkeep {

// Implements the API's SetQuota.
absl::StatusOr<v1::SetQuotaResponse> SetQuota(
    Store& store, const v1::SetQuotaRequest& request);

// nullopt if there is no limit.
std::optional<int64_t> QuotaOf(Transaction& txn, const StoreOptions& options,
                               std::string_view space);

// What counts against `quota`: chunks, and the records beyond an allowance.
int64_t UsedOf(const Account& account, std::optional<int64_t> quota);

// Checks that the changes between its construction and Check keep a namespace
// within its quota. Its arguments must outlive it.
class QuotaGuard {
 public:
  QuotaGuard(Transaction& txn, const StoreOptions& options,
             std::string_view space);

  // Whether that many bytes of new chunks would be too many.
  bool WouldRefuse(int64_t bytes) const;

  // A healed chunk is stored uncompressed, and has grown by `bytes`. That
  // growth never causes a write to be refused.
  void AllowHealing(int64_t bytes) { healed_ += bytes; }
  int64_t healed() const { return healed_; }

  // The chunks added so far are a second copy of what an upload of `size` bytes
  // has staged, and do not count until it ends.
  void ExcuseNewChunks(int64_t upload, int64_t size);

  // kQuotaExceeded if the namespace has grown, and is above its quota. The
  // caller must then fail the transaction.
  absl::Status Check() const;

 private:
  std::optional<int64_t> quota() const;
  Account before() const { return before_->value_or(Account()); }

  Transaction& txn_;
  const StoreOptions& options_;
  const std::string_view space_;
  const Pending<std::optional<int64_t>> own_quota_;
  const Pending<std::optional<Account>> before_;
  int64_t healed_ = 0;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_VERSIONS_QUOTAS_H_
