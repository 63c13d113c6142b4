#include "tensorkeep/server/monitor/monitor.h"

#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/server/http/same_site.h"
#include "tensorkeep/server/monitor/scrape.h"

namespace tensorkeep {
namespace {

constexpr size_t kMaxMonitorConnections = 256;
constexpr absl::Duration kMaxSilence = absl::Seconds(10);

}  // namespace

absl::StatusOr<std::unique_ptr<Monitor>> Monitor::Start(
    const std::string& listen, const Metrics& metrics) {
  std::unique_ptr<Monitor> monitor(new Monitor(metrics));
  if (listen.empty()) return monitor;
  const auto answer = [self = monitor.get()](http::Exchange& exchange) {
    const Page page = self->PageFor(exchange.request());
    exchange
        .Respond(page.status,
                 {{"Content-Type", page.type}, {"Allow", "GET, HEAD"}},
                 page.text)
        .IgnoreError();
  };
  const std::string host = listen.substr(0, listen.rfind(':'));
  absl::StatusOr<std::unique_ptr<http::Port>> port =
      http::IsIpAddress(host)
          ? http::Port::Start(
                {{listen, kMaxMonitorConnections, kMaxSilence}, kMaxSilence},
                answer)
          : Error(Reason::kInvalidRequest, "{} is not an IP address",
                  Quote(host));
  if (!port.ok()) {
    return Error(
        ReasonOf(port.status()),
        "cannot serve metrics: {}; --metrics-listen takes another address",
        MessageOf(port.status()));
  }
  monitor->port_ = *std::move(port);
  monitor->address_ = monitor->port_->address();
  return monitor;
}

Monitor::Page Monitor::PageFor(const http::Request& request) {
  const std::string path = Join(request.path, "/");
  if (path != "healthz" && path != "metrics" && path != "readyz")
    return {404, "not found; try /healthz /metrics /readyz\n"};
  if (request.method != "GET" && request.method != "HEAD")
    return {405, "use GET\n"};
  if (path == "metrics") return Series();
  return path == "readyz" ? Readiness() : Page{.text = "ok\n"};
}

void Monitor::Watch(StoreSeries* series) {
  const absl::MutexLock lock(&mutex_);
  store_ = series;
  const absl::MutexLock probed_lock(&probed_mutex_);
  probed_ = series;
}

Monitor::Page Monitor::Readiness() {
  if (const absl::MutexLock lock(&probed_mutex_); probed_ != nullptr) {
    if (const absl::Status damage = probed_->CatalogDamage(); !damage.ok()) {
      return {.status = 503, .text = MessageOf(damage) + "\n"};
    }
  }
  if (ready_) return {.text = "ok\n"};
  return {.status = 503, .text = "starting or stopping\n"};
}

Monitor::Page Monitor::Series() {
  Scrape scrape;
  scrape.Add("tensorkeep_build_info", "The server's version.", 1,
             {{"version", TENSORKEEP_VERSION}});
  scrape.Add("tensorkeep_ready", "1 while /readyz gives 200.",
             Readiness().status == 200);
  AddProcessSeries(started_, scrape);
  if (const absl::ReaderMutexLock lock(&mutex_); store_ != nullptr) {
    store_->AddTo(scrape);
  }
  return {.text = scrape.Text() + metrics_.Text(),
          .type = "text/plain; version=0.0.4; charset=utf-8"};
}

}  // namespace tensorkeep
