// gRPC's health protocol, grpc.health.v1.
//
// gRPC's own implementation starts threads that poll every connection of the
// process, and handing their events over to ours slows every call.

#ifndef TENSORKEEP_SERVER_GRPC_HEALTH_H_
#define TENSORKEEP_SERVER_GRPC_HEALTH_H_

#include <array>
#include <atomic>

#include "tensorkeep/server/core/server_call.h"
#include "tensorkeep/storage/catalog/damage_mark.h"

namespace tensorkeep {

// Returns the routes of Check and Watch. They report NOT_SERVING once `damage`
// is set, or `stopped`, which also ends the watches. The arguments must outlive
// the routes.
std::array<Route, 2> HealthRoutes(const std::atomic<bool>& stopped,
                                  const DamageMark& damage, Metrics& metrics);

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_GRPC_HEALTH_H_
