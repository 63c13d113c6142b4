// Binds every method of the API to its handler.

#ifndef TENSORKEEP_SERVER_API_API_H_
#define TENSORKEEP_SERVER_API_API_H_

#include "tensorkeep/serializers/registry.h"
#include "tensorkeep/server/api/backups.h"
#include "tensorkeep/server/api/committer.h"
#include "tensorkeep/server/api/watches.h"
#include "tensorkeep/server/api/writes.h"
#include "tensorkeep/server/auth/gate.h"
#include "tensorkeep/server/core/method.h"
#include "tensorkeep/server/formats/version_files.h"
#include "tensorkeep/server/maintenance/maintenance.h"
#include "tensorkeep/server/memory/leases.h"
#include "tensorkeep/server/memory/pin_keeper.h"
#include "tensorkeep/server/memory/residency.h"

#include <tuple>
#include "tensorkeep/server/api/browser.h"
#include "tensorkeep/server/memory/trays.h"

namespace tensorkeep {

// What the handlers work with. Each of these must outlive them.
using Backends =
    std::tuple<Store&, const Registry&, Caches&, VersionOpener&, Residency&,
               PinKeeper&, Leases&, Trays&, DecodeMemory&, VersionFilesCache&,
               Writes&, Decoder&, Committer&, Maintenance&, Backups&, Watches&,
               FileHashKeeper&, Browser&>;

// Every handler checks its caller against `gate`. `backends` and `gate` must
// outlive the result.
Methods BindApi(const Backends& backends, const Gate& gate,
                bool trust_gpu_readers);

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_API_API_H_
