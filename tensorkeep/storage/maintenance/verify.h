// Reads versions back from the store, past any cache, and checks every digest.

#ifndef TENSORKEEP_STORAGE_MAINTENANCE_VERIFY_H_
#define TENSORKEEP_STORAGE_MAINTENANCE_VERIFY_H_

#include "tensorkeep/base/cancel_check.h"
#include "tensorkeep/storage/store/store.h"
#include "tensorkeep/v1/manage.pb.h"

namespace tensorkeep {

// Damage is reported in the answer, and marked. With no ref it also reviews the
// catalog, whose damage is listed with an empty ref. `cancel_check` is called
// between chunks; an error stops the work.
absl::StatusOr<v1::VerifyResponse> Verify(Store& store,
                                          const v1::VerifyRequest& request,
                                          const CancelCheck& cancel_check);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_MAINTENANCE_VERIFY_H_
