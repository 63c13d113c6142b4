// The server's command line and environment variables.

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <string>
#include <utility>

#include "CLI/App.hpp"
#include "CLI/Config.hpp"
#include "CLI/Formatter.hpp"
#include "absl/strings/ascii.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/server/server.h"

namespace tensorkeep {
namespace {

constexpr int kUsageExitCode = 2;

// Returns a parser that gives true for `yes` and false for `no`.
auto Either(std::string_view yes, std::string_view no) {
  return [=](std::string_view text) -> absl::StatusOr<bool> {
    if (text == yes || text == no) return text == yes;
    return Error(Reason::kInvalidRequest, "{} is not {} or {}", Quote(text),
                 yes, no);
  };
}

absl::StatusOr<std::string> ParsePath(std::string_view text) {
  if (text.empty()) {
    return Error(Reason::kInvalidRequest, "the path is empty");
  }
  return std::string(text);
}

// The storage engine validates the URL. It may hold a password: never quote it.
absl::StatusOr<std::string> ParseUrl(std::string_view text) {
  if (Trim(text).empty())
    return Error(Reason::kInvalidRequest, "the URL is empty");
  return std::string(Trim(text));
}

// A host is required, since the libraries take a bare port for all interfaces.
absl::StatusOr<std::string> ParseAddress(std::string_view text) {
  const size_t colon = text.rfind(':');
  if (colon == 0 || colon == std::string_view::npos ||
      ParseUint(text.substr(colon + 1)).value_or(65536) > 65535) {
    return Error(Reason::kInvalidRequest, "{} is not HOST:PORT", Quote(text));
  }
  return std::string(text);
}

absl::StatusOr<std::string> ParseApiAddress(std::string_view text) {
  return text.starts_with("unix:") ? std::string(text) : ParseAddress(text);
}

absl::StatusOr<std::string> ParseHttpAddress(std::string_view text) {
  return text == "off" ? std::string() : ParseAddress(text);
}

absl::StatusOr<std::vector<std::string>> ParseHosts(std::string_view text) {
  std::vector<std::string> hosts;
  for (const std::string_view host : Split(text, ',')) {
    if (host.find_first_of(":/*") != std::string_view::npos) {
      return Error(Reason::kInvalidRequest, "{} is not the bare name of a host",
                   Quote(host));
    }
    hosts.push_back(AsciiLower(Trim(host)));
  }
  return hosts;
}

absl::StatusOr<std::string> ParseMetricsAddress(std::string_view text) {
  if (text == "off") return "";
  // The monitor resolves no names.
  if (text.starts_with("localhost:")) {
    return ParseAddress(
        fmt::format("127.0.0.1{}", text.substr(text.find(':'))));
  }
  return ParseAddress(text);
}

absl::StatusOr<std::string> ParseAttachSocket(std::string_view text) {
  if (text == "off") return std::string();
  if (text.empty()) return Error(Reason::kInvalidRequest, "the path is empty");
  // Clients are told this path, and their working folders differ from ours.
  return text.starts_with('@') ? std::string(text)
                               : std::filesystem::absolute(text).string();
}

absl::StatusOr<std::map<std::string, uint64_t>> ParseGpuSizes(
    std::string_view text) {
  std::map<std::string, uint64_t> sizes;
  for (std::string_view item : Split(text, ',')) {
    std::string name;
    if (const size_t equals = item.find('=');
        equals != std::string_view::npos) {
      const std::optional<uint64_t> ordinal =
          item.starts_with("cuda:") ? ParseUint(item.substr(5, equals - 5))
                                    : std::nullopt;
      if (!ordinal)
        return Error(Reason::kInvalidRequest, "{} is not SIZE or cuda:N=SIZE",
                     Quote(item));
      name = fmt::format("cuda:{}", *ordinal);
      item.remove_prefix(equals + 1);
    }
    TK_ASSIGN_OR_RETURN(sizes[name], ParseBytes(item));
  }
  return sizes;
}

absl::StatusOr<absl::Duration> ParsePeriod(std::string_view text) {
  TK_ASSIGN_OR_RETURN(const absl::Duration period, ParseDuration(text));
  if (period >= absl::Milliseconds(1)) return period;
  return Error(Reason::kInvalidRequest, "{} must be at least 1ms", Quote(text));
}

absl::StatusOr<int> ParseCount(std::string_view text) {
  const uint64_t count = ParseUint(text).value_or(0);
  if (count >= 1 && count <= 1'000'000) return count;
  return Error(Reason::kInvalidRequest, "{} is not a number from 1 to 1000000",
               Quote(text));
}

absl::StatusOr<int> ParsePid(std::string_view text) {
  const uint64_t pid = ParseUint(text).value_or(0);
  if (pid >= 1 && std::in_range<int>(pid)) return pid;
  return Error(Reason::kInvalidRequest, "{} is not a process id", Quote(text));
}

absl::StatusOr<uint64_t> ParseRate(std::string_view text) {
  TK_ASSIGN_OR_RETURN(const uint64_t rate, ParseBytes(text));
  if (rate > 0) return rate;
  return Error(Reason::kInvalidRequest, "it must be above zero");
}

absl::StatusOr<absl::Duration> ParsePeriodOrOff(std::string_view text) {
  return text == "off" ? absl::InfiniteDuration() : ParsePeriod(text);
}

absl::StatusOr<std::string> ParseLogLevel(std::string_view text) {
  if (text == "debug" || text == "info" || text == "warning" || text == "error")
    return std::string(text);
  return Error(Reason::kInvalidRequest,
               "{} is not debug, info, warning or error", Quote(text));
}

// Adds the flag --NAME, and the environment variable TENSORKEEP_NAME.
template <typename T, typename Parse>
CLI::Option* AddFlag(CLI::App& app, const std::string& name,
                     const std::string& type, const std::string& help, T& value,
                     Parse parse) {
  std::string variable = "TENSORKEEP_" + absl::AsciiStrToUpper(name);
  std::ranges::replace(variable, '-', '_');
  const auto set = [&value, parse, name](const std::string& text) {
    const auto parsed = parse(text);
    if (!parsed.ok()) {
      throw CLI::ValidationError("--" + name, MessageOf(parsed.status()));
    }
    value = *parsed;
  };
  return app.add_option_function<std::string>("--" + name, set, help)
      ->type_name(type)
      ->envname(variable)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
}

void AddSize(CLI::App& app, const char* name, const char* help,
             uint64_t& value) {
  AddFlag(app, name, "SIZE", help, value, ParseBytes)
      ->default_str(FormatBytes(value));
}

void AddCount(CLI::App& app, const char* name, const char* help, int& value) {
  AddFlag(app, name, "N", help, value, ParseCount)
      ->default_str(std::to_string(value));
}

void AddTime(CLI::App& app, const char* name, const char* help,
             absl::Duration& value,
             absl::StatusOr<absl::Duration> (*parse)(std::string_view)) {
  AddFlag(app, name, "TIME", help, value, parse)
      ->default_str(absl::FormatDuration(value));
}

void AddNetworkFlags(CLI::App& app, ServerOptions& o) {
  app.option_defaults()->group("Network");
  AddFlag(app, "listen", "HOST:PORT", "For gRPC; port 0 picks one",
          o.transport.listen, ParseApiAddress)
      ->default_str(o.transport.listen);
  AddFlag(app, "http-listen", "HOST:PORT",
          "For Hugging Face's clients, or 'off'", o.transport.http_listen,
          ParseHttpAddress)
      ->default_str("off");
  AddFlag(app, "http-hosts", "NAME,...",
          "Its domain names, if there are no tokens", o.transport.http_hosts,
          ParseHosts);
  AddFlag(app, "metrics-listen", "HOST:PORT",
          "For metrics and probes, or 'off'", o.metrics_listen,
          ParseMetricsAddress)
      ->default_str(o.metrics_listen);
  AddFlag(app, "attach-socket", "PATH", "For sharing memory, or 'off'",
          o.attach_socket, ParseAttachSocket)
      ->default_str("an abstract name");
  AddCount(app, "max-connections", "Connections at once",
           o.transport.max_connections);
  AddTime(app, "idle-timeout", "When a connection with no calls is closed",
          o.transport.idle_timeout, ParsePeriod);
  AddCount(app, "max-streams", "Streaming calls at once",
           o.transport.max_streams);
  AddTime(app, "stall-timeout", "How long a call may wait for its peer",
          o.transport.stall_timeout, ParsePeriod);
}

void AddSecurityFlags(CLI::App& app, ServerOptions& o) {
  app.option_defaults()->group("Security");
  TlsOptions& tls = o.transport.tls;
  AddFlag(app, "tokens", "FILE", "From `tensorkeep token create`",
          o.auth.tokens_file, ParsePath);
  CLI::Option* cert =
      AddFlag(app, "tls-cert", "FILE", "The server's certificate chain",
              tls.cert_file, ParsePath);
  CLI::Option* key = AddFlag(app, "tls-key", "FILE", "Its private key",
                             tls.key_file, ParsePath);
  cert->needs(key);
  key->needs(cert);
  AddFlag(app, "tls-client-ca", "FILE",
          "Require client certificates from these authorities",
          tls.client_ca_file, ParsePath)
      ->needs(cert);
  app.add_flag("--allow-unauthenticated", o.auth.allow_unauthenticated,
               "Listen beyond loopback with no tokens or client certificates")
      ->envname("TENSORKEEP_ALLOW_UNAUTHENTICATED");
  app.add_flag("--trust-gpu-readers", o.auth.trust_gpu_readers,
               "Let read rights attach on a GPU, where the shared weights "
               "can be changed")
      ->envname("TENSORKEEP_TRUST_GPU_READERS");
}

void AddMemoryFlags(CLI::App& app, ServerOptions& o) {
  app.option_defaults()->group("Memory");
  AddSize(app, "cache-size", "Host memory for tensors, pinned ones included",
          o.caches.host_bytes);
  AddFlag(app, "gpu-cache-size", "SIZE",
          "The same for each GPU, as in 8GiB or 8GiB,cuda:1=20GiB",
          o.caches.gpu_bytes, ParseGpuSizes)
      ->default_str("80% of it");
  AddSize(app, "decode-memory", "Memory for all decoding and commits at once",
          o.decode_bytes);
}

void AddStoreFlags(CLI::App& app, ServerOptions& o) {
  app.option_defaults()->group("Storage");
  AddFlag(app, "data-dir", "DIR", "Where everything is stored", o.data_dir,
          ParsePath)
      ->required();
  app.add_flag("--recover", o.recover,
               "Rebuild a lost or damaged catalog from the packs, and exit");
  AddFlag(app, "default-quota", "SIZE",
          "For each namespace with none of its own", o.store.default_quota,
          ParseBytes)
      ->default_str("none");
  AddFlag(app, "disk-reserve", "SIZE", "Free space that writes leave",
          o.store.disk_reserve, ParseBytes)
      ->default_str("5% of the disk, up to 1 GiB");
  AddTime(app, "grace", "How long a deleted version can be restored",
          o.store.grace, ParseDuration);
  AddTime(app, "tag-grace", "How long retention spares what a tag has left",
          o.store.tag_grace, ParseDuration);
  AddTime(app, "upload-lease", "How long an idle upload is kept",
          o.store.upload_lease, ParsePeriod);
  AddTime(app, "collect-interval", "Between collections",
          o.maintenance.collect_interval, ParsePeriod);
  AddTime(app, "journal-interval", "Between copies of new changes to the packs",
          o.maintenance.journal_interval, ParsePeriod);
  AddFlag(app, "compression", "on|off", "Whether they compress new versions",
          o.store.compress, Either("on", "off"))
      ->default_str("on");
  AddTime(app, "scrub-interval", "Between checks of all stored bytes, or 'off'",
          o.maintenance.scrub_interval, ParsePeriodOrOff);
  AddFlag(app, "scrub-rate", "SIZE", "The most that they read in a second",
          o.maintenance.scrub_bytes_per_second, ParseRate)
      ->default_str(FormatBytes(o.maintenance.scrub_bytes_per_second));
}

void AddEngineFlags(CLI::App& app, StoreOptions& o) {
  app.option_defaults()->group("Scaling out");
  AddFlag(app, "catalog", "URL", "postgresql://..., in place of SQLite",
          o.postgres.url, ParseUrl);
  AddCount(app, "catalog-connections", "To PostgreSQL, for calls",
           o.postgres.connections);
  AddFlag(app, "packs", "URL", "s3://BUCKET/PREFIX, in place of the disk",
          o.s3.url, ParseUrl);
  AddFlag(app, "s3-addressing", "STYLE", "path or virtual", o.s3.path_style,
          Either("path", "virtual"))
      ->default_str("virtual at Amazon");
  app.add_flag("--s3-instance-metadata", o.s3.use_instance_metadata,
               "Ask EC2's metadata service for keys, if nothing else has any")
      ->envname("TENSORKEEP_S3_INSTANCE_METADATA");
  AddSize(app, "disk-cache-size", "For chunks from S3, in the data folder",
          o.disk_cache_bytes);
}

void AddProcessFlags(CLI::App& app, ServerOptions& o) {
  app.option_defaults()->group("Process");
  AddFlag(app, "log-format", "FORMAT", "json or text", o.log.json,
          Either("json", "text"))
      ->default_str("text on a terminal");
  AddFlag(app, "log-level", "LEVEL", "debug, info, warning or error",
          o.log.level, ParseLogLevel)
      ->default_str(o.log.level);
  AddTime(app, "drain-timeout", "How long calls may go on after SIGTERM",
          o.drain_timeout, ParseDuration);
  AddFlag(app, "parent-pid", "PID", "Stop once this is not the parent process",
          o.parent_pid, ParsePid);
}

}  // namespace

std::variant<ServerOptions, int> ParseServerFlags(int argc,
                                                  const char* const* argv) {
  ServerOptions o;
  CLI::App app("Stores tensors and models, and serves them over gRPC.",
               "tensorkeep-server");
  app.set_version_flag("--version", "tensorkeep-server " TENSORKEEP_VERSION);
  AddStoreFlags(app, o);
  AddEngineFlags(app, o.store);
  AddNetworkFlags(app, o);
  AddSecurityFlags(app, o);
  AddMemoryFlags(app, o);
  AddProcessFlags(app, o);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    fmt::print(stderr, "tensorkeep-server: {}\n", Printable(error.what()));
    return kUsageExitCode;
  }
  return o;
}

}  // namespace tensorkeep
