#include <cstdlib>
#include <mutex>
#include "tensorkeep/base/limits.h"
#include "tensorkeep/client/client.h"

namespace tensorkeep::client {

// When a program frees a large block, glibc raises its thresholds for mmap and
// for trimming to suit, for blocks of up to 32 MiB. Unlike mallopt, this is
// safe beside other threads, and yields to any threshold that the user has set.
void TuneMallocForTransfers() {
  static std::once_flag once;
  std::call_once(once, [] {
    // NOLINTBEGIN(cppcoreguidelines-no-malloc): it is malloc that has to see
    // it.
    void* volatile block = std::malloc(31 * kMiB);
    std::free(block);
    // NOLINTEND(cppcoreguidelines-no-malloc)
  });
}

}  // namespace tensorkeep::client
