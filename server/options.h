// How a server is set up. docs/server.md explains each setting.

#ifndef TENSORKEEP_SERVER_OPTIONS_H_
#define TENSORKEEP_SERVER_OPTIONS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "absl/time/time.h"
#include "tensorkeep/storage/store.h"
#include "tensorkeep/tensor/limits.h"

namespace tensorkeep {

struct TransportOptions {
  std::string listen = "127.0.0.1:7450";
  int max_streams = 128;
  absl::Duration stall_timeout = absl::Seconds(60);
};

struct CacheOptions {
  uint64_t host_bytes = 2 * kGiB;

  // By name, such as "cuda:1"; under the empty name, for every other GPU.
  std::map<std::string, uint64_t> gpu_bytes;
};

struct ServerOptions {
  std::string data_dir;
  std::string metrics_listen = "127.0.0.1:7451";  // Empty for none.
  TransportOptions transport;
  StoreOptions store;
  CacheOptions caches;
  std::optional<std::string>
      attach_socket;  // Empty for none; by default, a random name.
  uint64_t decode_bytes = 2 * kGiB;
  absl::Duration collect_interval = absl::Minutes(1);
  absl::Duration drain_timeout = absl::Seconds(20);
  int parent_pid = 0;  // 0 to outlive the parent.
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_OPTIONS_H_
