#include "tensorkeep/server/server.h"

#include <vector>

#include "absl/cleanup/cleanup.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/server/api/api.h"
#include "tensorkeep/server/grpc/credentials.h"
#include "tensorkeep/server/grpc/front_end.h"
#include "tensorkeep/server/http/port.h"
#include "tensorkeep/server/hub/router.h"
#include "tensorkeep/server/monitor/damage_watch.h"
#include "tensorkeep/server/monitor/monitor.h"
#include "tensorkeep/server/pages/endpoints.h"

namespace tensorkeep {
namespace {

std::vector<std::string> DecodedFormats(const Registry& registry) {
  std::vector<std::string> names;
  for (const FormatInfo& format : registry.Formats()) {
    if (format.can_decode) names.emplace_back(format.name);
  }
  return names;
}

absl::StatusOr<std::unique_ptr<http::Port>> StartHttp(
    const TransportOptions& transport, const Certificates* certificates,
    const hub::Router& router) {
  return http::Port::Start(
      {{transport.http_listen, static_cast<size_t>(transport.max_connections),
        transport.stall_timeout},
       transport.idle_timeout,
       certificates},
      std::bind_front(&hub::Router::Serve, &router));
}

}  // namespace

absl::Status RunServer(const ServerOptions& options,
                       const std::function<void(const Addresses&)>& serve) {
  TransportOptions transport = options.transport;
  const bool has_http = !transport.http_listen.empty();
  TK_RETURN_IF_ERROR(
      CheckExposure(transport.listen, transport.tls, options.auth));
  if (has_http) {
    TK_RETURN_IF_ERROR(
        CheckExposure(transport.http_listen, transport.tls, options.auth));
  }
  transport.max_connections = static_cast<int>(
      ConnectionLimit(transport.max_connections, /*ports=*/has_http ? 2 : 1));
  const Registry& registry = Registry::Default();
  const auto metrics = Metrics::Create(DecodedFormats(registry));
  TK_ASSIGN_OR_RETURN(const auto monitor,
                      Monitor::Start(options.metrics_listen, *metrics));
  // These files are checked first, since opening the store may migrate it.
  TK_ASSIGN_OR_RETURN(const auto certificates,
                      Certificates::Load(transport.tls, *metrics));
  const auto credentials = GrpcCredentials(certificates.get());
  TK_ASSIGN_OR_RETURN(const auto gate,
                      Gate::Open(options.auth.tokens_file, *metrics));
  StoreOptions store_options = options.store;
  store_options.on_sync = std::bind_front(&Metrics::Synced, metrics.get());
  TK_ASSIGN_OR_RETURN(
      const auto store,
      Store::OpenFolder(options.data_dir, std::move(store_options)));
  DamageWatch damage_watch(store->catalog());
  Caches caches(options.caches);
  StoreSeries series(*store, caches, options.maintenance.scrub_interval);
  monitor->Watch(&series);
  const absl::Cleanup unwatch = [&] { monitor->Watch(nullptr); };
  VersionOpener opener(*store, caches);
  Residency residency(*store, caches, opener);
  PinKeeper pins(*store, residency);
  TK_ASSIGN_OR_RETURN(const auto desk,
                      TicketDesk::Start(options.attach_socket.value_or(
                          "@tensorkeep-" + ToHex(RandomBytes(8)))));
  Leases leases(residency, *desk);
  Trays trays(*desk);
  DecodeMemory memory(options.decode_bytes);
  Decoder decoder(registry, memory, *metrics);
  VersionFilesCache views(registry, memory);
  Writes writes(*store, decoder, memory, residency, trays);
  FileHashKeeper hashes(*store, opener, views, /*eager=*/has_http);
  Committer committer(*store, registry, decoder, memory, residency, hashes);
  Maintenance maintenance(*store, residency, *metrics, options.maintenance);
  Backups backups(*store, options.data_dir);
  Watches watches(*store);
  Browser browser(opener, memory);
  const Backends backends(*store, registry, caches, opener, residency, pins,
                          leases, trays, memory, views, writes, decoder,
                          committer, maintenance, backups, watches, hashes,
                          browser);
  const Methods methods =
      BindApi(backends, *gate, options.auth.trust_gpu_readers);
  TK_ASSIGN_OR_RETURN(const std::vector<Route> routes,
                      MakeRoutes(methods, *metrics));

  Admission admission(transport.max_streams);
  TK_ASSIGN_OR_RETURN(
      const auto front_end,
      GrpcFrontEnd::Start(transport, credentials, routes, admission,
                          store->catalog().damage(), *metrics));
  trays.SetAddress(front_end->address());
  std::optional<hub::Router> router;
  std::unique_ptr<http::Port> http_port;
  if (has_http) {
    router.emplace(hub::Services{backends, methods, *gate}, pages::Endpoints(),
                   transport.http_hosts, admission, *metrics);
    TK_ASSIGN_OR_RETURN(http_port,
                        StartHttp(transport, certificates.get(), *router));
  }
  maintenance.Start();
  monitor->SetReady(true);
  serve({front_end->address(), monitor->address(),
         has_http
             ? (certificates ? "https://" : "http://") + http_port->address()
             : ""});
  monitor->SetReady(false);
  watches.Stop();
  maintenance.Stop();
  const Stopwatch draining;
  if (has_http) http_port->Close();
  front_end->Drain(options.drain_timeout);
  if (has_http) http_port->Drain(options.drain_timeout - draining.elapsed());
  return absl::OkStatus();
}

}  // namespace tensorkeep
