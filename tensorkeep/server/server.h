// Puts the parts of the server together, and runs them.

#ifndef TENSORKEEP_SERVER_SERVER_H_
#define TENSORKEEP_SERVER_SERVER_H_

#include <functional>
#include <optional>
#include <string>
#include <variant>

#include "absl/status/status.h"
#include "tensorkeep/server/core/options.h"
#include "tensorkeep/storage/store/store.h"

namespace tensorkeep {

struct ServerOptions {
  std::string data_dir;
  bool recover = false;                           // In place of serving.
  std::string metrics_listen = "127.0.0.1:7451";  // Empty for none.
  TransportOptions transport;
  StoreOptions store;
  CacheOptions caches;
  // Empty for none; by default, a random name.
  std::optional<std::string> attach_socket;
  uint64_t decode_bytes = 2 * kGiB;
  MaintenanceOptions maintenance;
  LogOptions log;
  AuthOptions auth;
  absl::Duration drain_timeout = absl::Seconds(20);
  int parent_pid = 0;  // 0 to outlive the parent.
};

struct Addresses {
  std::string api;
  std::string metrics;  // Empty if metrics are off.
  std::string http;     // A URL; empty if HTTP is off.
};

// Opens the store, starts listening, and calls `serve`. When that returns,
// drains the calls and closes everything.
absl::Status RunServer(const ServerOptions& options,
                       const std::function<void(const Addresses&)>& serve);

// Parses the command line and the environment; see flags.cc. Returns the
// options or, after printing help or an error, an exit code.
std::variant<ServerOptions, int> ParseServerFlags(int argc,
                                                  const char* const* argv);

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_SERVER_H_
