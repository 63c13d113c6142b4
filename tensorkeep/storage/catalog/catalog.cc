#include "tensorkeep/storage/catalog/catalog.h"

namespace tensorkeep {

absl::Status Catalog::Inspect(absl::FunctionRef<void(Transaction&)> body) {
  return Read([&](Transaction& txn) {
    body(txn);
    return absl::OkStatus();
  });
}

absl::Status Catalog::Apply(const Lock& lock,
                            absl::FunctionRef<void(Transaction&)> body,
                            Sync sync) {
  return Write(
      lock,
      [&](Transaction& txn) {
        body(txn);
        return absl::OkStatus();
      },
      sync);
}

}  // namespace tensorkeep
