#include "tensorkeep/server/monitor/damage_watch.h"

#include "tensorkeep/base/error.h"
#include "tensorkeep/server/core/logging.h"
#include "tensorkeep/storage/maintenance/catalog_review.h"

namespace tensorkeep {
namespace {

constexpr absl::Duration kDamageLookPeriod = absl::Seconds(1);

// Each look at a shared catalog is a query.
constexpr absl::Duration kSharedDamageLookPeriod = absl::Seconds(5);

}  // namespace

// A catalog that cannot be read shows in its own series, so errors are ignored.
DamageWatch::DamageWatch(Catalog& catalog) : catalog_(catalog) {
  AdoptSavedDamage(catalog_).IgnoreError();
  LogIfDamaged();
  const bool shared = catalog_.shared();
  looks_.Every(shared ? kSharedDamageLookPeriod : kDamageLookPeriod,
               [this, shared] {
                 if (shared && !logged_)
                   AdoptSavedDamage(catalog_).IgnoreError();
                 LogIfDamaged();
               });
}

DamageWatch::~DamageWatch() {
  looks_.Stop();
  LogIfDamaged();
}

void DamageWatch::LogIfDamaged() {
  const absl::Status damage = catalog_.damage().status();
  if (logged_ || damage.ok()) return;
  logged_ = true;
  Log(LogLevel::kError, "the server is not ready, and takes no writes: {}",
      MessageOf(damage));
}

}  // namespace tensorkeep
