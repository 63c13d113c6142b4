// The trays of clients on the same host. OpenTrayRequest, in the API, explains
// them.

#ifndef TENSORKEEP_SERVER_MEMORY_TRAYS_H_
#define TENSORKEEP_SERVER_MEMORY_TRAYS_H_

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include "absl/synchronization/mutex.h"
#include "tensorkeep/rpc/tray.h"
#include "tensorkeep/server/memory/device_cache.h"
#include "tensorkeep/server/memory/ticket_desk.h"
#include "tensorkeep/v1/memory.pb.h"

namespace tensorkeep {

// The memory stays the client's, which may change it at any time. So it is
// never mapped: bytes are only copied in and out, and are checked after that.
// Thread-safe.
class ClientTray {
 public:
  ClientTray(File memory, std::shared_ptr<const File> socket)
      : memory_(std::move(memory)), socket_(std::move(socket)) {}
  ~ClientTray();

  // False if they do not fit, or cannot be written.
  bool Lay(uint64_t offset, std::string_view bytes) const;

  // A private copy. kInvalidRequest if the range is not on the tray.
  absl::StatusOr<Bytes> Take(uint64_t offset, size_t size) const;

  // Tells the client that it may use the room of one more message again.
  void Release() const;

 private:
  const File memory_;
  const std::shared_ptr<const File> socket_;
};

// Thread-safe.
class Trays {
 public:
  explicit Trays(TicketDesk& desk) : desk_(desk) {}

  // No tray is taken until this has said where clients connect.
  void SetAddress(std::string_view address);

  // Implements the API's OpenTray.
  absl::StatusOr<v1::OpenTrayResponse> Open(const v1::OpenTrayRequest& request);

  // Null if there is no such tray, or no longer.
  std::shared_ptr<const ClientTray> Find(const std::string& name);

 private:
  class Handshake;

  // Shared with the handshakes, which the desk may keep for longer.
  struct Table {
    absl::Mutex mutex;
    // By the hash of the name; null until the memory has come.
    std::map<Digest, std::shared_ptr<const ClientTray>> trays
        ABSL_GUARDED_BY(mutex);
    std::optional<std::string> port ABSL_GUARDED_BY(mutex);
  };

  TicketDesk& desk_;
  const std::string boot_id_ = BootId();
  // Each has two descriptors.
  const size_t max_trays_ = std::min<size_t>(DescriptorShare() / 2, 256);
  const std::shared_ptr<Table> table_ = std::make_shared<Table>();
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_MEMORY_TRAYS_H_
