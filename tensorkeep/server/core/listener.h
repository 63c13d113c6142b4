// Accepts connections, up to a limit. gRPC's own listener has no limit, and
// stops for good the first time that the process runs out of descriptors.

#ifndef TENSORKEEP_SERVER_CORE_LISTENER_H_
#define TENSORKEEP_SERVER_CORE_LISTENER_H_

#include <sys/types.h>

#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "tensorkeep/base/file.h"
#include "tensorkeep/server/core/logging.h"

namespace tensorkeep {

struct ListenOptions {
  std::string address;
  size_t max_connections = 0;
  absl::Duration stall_timeout;
};

// How many connections each of that many `ports` may have: `wanted`, unless the
// process may not open enough files.
size_t ConnectionLimit(int wanted, int ports);

// A connection past the limit is closed at once. Not thread-safe.
class Listener {
 public:
  // Takes ownership of a non-blocking `socket`, which counts until it is
  // closed. `listening` is the socket that accepted it.
  using Serve = std::function<void(int listening, int socket)>;

  // kIoError if the address is in use, or not one of this host's.
  static absl::StatusOr<std::unique_ptr<Listener>> Bind(
      const ListenOptions& options);

  // Waits for `serve` to return, and frees the address. Connections stay open.
  ~Listener();

  // The address, with the port that was chosen.
  const std::string& address() const { return address_; }

  // Calls `serve` for each connection, on one background thread. Call it once.
  void Start(Serve serve);

 private:
  explicit Listener(const ListenOptions& options);

  absl::Status BindUnix();
  absl::Status BindTcp();
  void Run(const Serve& serve);
  void AcceptFrom(const File& socket, const Serve& serve);
  bool HasRoom();

  std::string address_;
  const size_t limit_;
  const absl::Duration stall_timeout_;
  std::string unix_path_;  // The socket file to remove at the end.
  std::vector<File> sockets_;

  // The inode of each descriptor that was handed over. We are not told when one
  // is closed, but its inode then changes or disappears.
  absl::flat_hash_map<int, ino_t> served_;
  absl::Time counted_;
  LogThrottle warnings_;
  File stop_;  // An eventfd.
  std::thread thread_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_CORE_LISTENER_H_
