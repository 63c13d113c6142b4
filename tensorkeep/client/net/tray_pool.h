// A client's trays. OpenTrayRequest, in the API, explains them.

#ifndef TENSORKEEP_CLIENT_NET_TRAY_POOL_H_
#define TENSORKEEP_CLIENT_NET_TRAY_POOL_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>
#include "absl/synchronization/mutex.h"
#include "tensorkeep/base/backoff.h"
#include "tensorkeep/tensor/shared_buffer.h"

namespace tensorkeep::client {

struct Tray {
  std::string name;
  File socket;
  Buffer memory;
};

// Keeps trays between calls, and says when another is worth making.
// Thread-safe.
class TrayPool {
 public:
  // Call it as each transfer begins. Making a tray costs as much as sending a
  // few times its size, so none is made until that much has been moved.
  void Expect(uint64_t bytes);

  // Null if none is spare that the server still has.
  std::unique_ptr<Tray> Take();
  // Only after a call that succeeded: the server may go on with any other.
  void Return(std::unique_ptr<Tray> tray);

  bool ShouldMake() const;
  // No tray is given for a while.
  void NoteRefusal();

 private:
  mutable absl::Mutex mutex_;
  uint64_t expected_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::optional<Stopwatch> refused_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::unique_ptr<Tray>> spares_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensorkeep::client

#endif  // TENSORKEEP_CLIENT_NET_TRAY_POOL_H_
