#include "tensorkeep/storage/versions/quotas.h"

#include <algorithm>
#include <string>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/base/names.h"
#include "tensorkeep/storage/versions/receipts.h"
#include "tensorkeep/storage/versions/usage.h"

namespace tensorkeep {
namespace {

// So that a namespace that is full can still take data that it already has.
int64_t RecordAllowance(int64_t quota) { return int64_t{kMiB} + quota / 16; }

std::optional<int64_t> LimitOf(std::optional<int64_t> own,
                               const StoreOptions& options) {
  const uint64_t quota =
      own ? *own : options.default_quota.value_or(kUnlimitedQuota);
  if (quota >= uint64_t{kUnlimitedQuota}) return std::nullopt;
  return static_cast<int64_t>(quota);
}

}  // namespace

absl::StatusOr<v1::SetQuotaResponse> SetQuota(
    Store& store, const v1::SetQuotaRequest& request) {
  const std::string& space = request.namespace_();
  TK_RETURN_IF_ERROR(ValidateNamespace(space));
  std::optional<int64_t> size;
  if (request.unlimited()) size = kUnlimitedQuota;
  if (request.has_size())
    size = std::min<uint64_t>(request.size(), kUnlimitedQuota);
  TK_ASSIGN_OR_RETURN(
      v1::SetQuotaResponse response,
      WriteOnce<v1::SetQuotaResponse>(
          store, space, request, [&](Transaction& txn, v1::SetQuotaResponse&) {
            SaveQuota(txn, space, size);
            return absl::OkStatus();
          }));
  // It scans the namespace's versions, which no write may do.
  TK_ASSIGN_OR_RETURN(*response.mutable_usage(),
                      store.catalog().Query([&](Transaction& txn) {
                        return UsageOf(txn, store.options(), space);
                      }));
  return response;
}

std::optional<int64_t> QuotaOf(Transaction& txn, const StoreOptions& options,
                               std::string_view space) {
  return LimitOf(*AskForOwnQuota(txn, space), options);
}

int64_t UsedOf(const Account& account, std::optional<int64_t> quota) {
  if (!quota) return account.chunks;
  return account.chunks - std::min(account.excused, *quota) +
         std::max<int64_t>(0, account.records - RecordAllowance(*quota));
}

QuotaGuard::QuotaGuard(Transaction& txn, const StoreOptions& options,
                       std::string_view space)
    : txn_(txn),
      options_(options),
      space_(space),
      own_quota_(AskForOwnQuota(txn, space)),
      before_(AskForAccount(txn, space)) {}

std::optional<int64_t> QuotaGuard::quota() const {
  return LimitOf(*own_quota_, options_);
}

bool QuotaGuard::WouldRefuse(int64_t bytes) const {
  return quota() && bytes > 0 && bytes > *quota() - UsedOf(before(), quota());
}

void QuotaGuard::ExcuseNewChunks(int64_t upload, int64_t size) {
  // A namespace that is above its quota gets no excuse, or it could go on
  // growing by one upload after another.
  if (!quota() || UsedOf(before(), quota()) > *quota()) return;
  Excuse(txn_, space_, upload,
         AccountOf(txn_, space_).chunks - before().chunks - healed_, size);
}

absl::Status QuotaGuard::Check() const {
  if (!quota()) return absl::OkStatus();
  const int64_t used = UsedOf(before(), quota());
  const int64_t wanted = UsedOf(AccountOf(txn_, space_), quota()) - healed_;
  if (wanted <= std::max(used, *quota())) return absl::OkStatus();
  return Error(
      Reason::kQuotaExceeded,
      "namespace {} uses {} of its quota of {}, and this write needs at least "
      "{} more. To make room, purge versions (rm --purge) or abort open "
      "uploads, and wait for the next collection; or have the quota raised",
      Quote(space_), FormatBytes(used), FormatBytes(*quota()),
      FormatBytes(wanted - used));
}

}  // namespace tensorkeep
