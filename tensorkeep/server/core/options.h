// The settings of the server's parts. docs/reference/server.md explains each.

#ifndef TENSORKEEP_SERVER_CORE_OPTIONS_H_
#define TENSORKEEP_SERVER_CORE_OPTIONS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "tensorkeep/base/limits.h"

namespace tensorkeep {

// Paths of PEM files. With no certificate, connections are plaintext.
struct TlsOptions {
  std::string cert_file;
  std::string key_file;
  // If set, every client must present a certificate.
  std::string client_ca_file;
};

struct TransportOptions {
  std::string listen = "127.0.0.1:7450";
  std::string http_listen;  // Empty for none.
  std::vector<std::string> http_hosts;
  TlsOptions tls;
  int max_connections = 4096;
  absl::Duration idle_timeout = absl::Minutes(10);
  int max_streams = 128;
  absl::Duration stall_timeout = absl::Seconds(60);
};

struct CacheOptions {
  uint64_t host_bytes = 2 * kGiB;

  // Keyed by name, such as "cuda:1". The empty name stands for all other GPUs.
  std::map<std::string, uint64_t> gpu_bytes;
};

struct MaintenanceOptions {
  absl::Duration collect_interval = absl::Minutes(1);
  absl::Duration journal_interval = absl::Seconds(1);

  // From the start of one pass to the next. Infinite turns the scrub off.
  absl::Duration scrub_interval = absl::Hours(7 * 24);
  uint64_t scrub_bytes_per_second = 32 * kMiB;
};

struct LogOptions {
  std::optional<bool> json;  // By default, true unless stderr is a terminal.
  std::string level = "info";
};

struct AuthOptions {
  std::string tokens_file;  // If empty, every caller may do everything.
  bool allow_unauthenticated = false;  // Even beyond loopback.
  bool trust_gpu_readers = false;  // Read rights then allow attaching on a GPU.
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_CORE_OPTIONS_H_
