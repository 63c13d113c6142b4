// What both ends know of a tray. OpenTrayRequest, in the API, explains it.

#ifndef TENSORKEEP_RPC_TRAY_H_
#define TENSORKEEP_RPC_TRAY_H_

#include <string>
#include "tensorkeep/base/limits.h"

namespace tensorkeep {

inline constexpr size_t kTrayBytes = 8 * kMiB;

// The same for all processes of one running kernel; empty if it is not known.
std::string BootId();

}  // namespace tensorkeep

#endif  // TENSORKEEP_RPC_TRAY_H_
