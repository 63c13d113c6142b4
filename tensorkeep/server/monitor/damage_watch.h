// Notices that the catalog is damaged or missing, whichever thread or replica
// found that out, and logs it once.

#ifndef TENSORKEEP_SERVER_MONITOR_DAMAGE_WATCH_H_
#define TENSORKEEP_SERVER_MONITOR_DAMAGE_WATCH_H_

#include "tensorkeep/base/executor.h"
#include "tensorkeep/storage/catalog/catalog.h"

namespace tensorkeep {

// It must not outlive the catalog.
class DamageWatch {
 public:
  // Damage that an earlier server saved is marked before this returns.
  explicit DamageWatch(Catalog& catalog);
  DamageWatch(const DamageWatch&) = delete;
  DamageWatch& operator=(const DamageWatch&) = delete;
  ~DamageWatch();

 private:
  void LogIfDamaged();

  Catalog& catalog_;
  bool logged_ = false;
  Periodic looks_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_MONITOR_DAMAGE_WATCH_H_
