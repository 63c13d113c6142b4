#include "tensorkeep/server/monitor/monitor.h"

#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/server/core/options.h"
#include "tensorkeep/server/monitor/scrape.h"

namespace tensorkeep {

absl::StatusOr<std::unique_ptr<Monitor>> Monitor::Start(
    const std::string& listen, const Metrics& metrics) {
  std::unique_ptr<Monitor> monitor(new Monitor(metrics));
  if (listen.empty()) return monitor;
  Monitor* const self = monitor.get();
  auto http = HttpServer::Start(
      listen, {{"/healthz", [] { return HttpServer::Page{.text = "ok\n"}; }},
               {"/readyz", [self] { return self->Readiness(); }},
               {"/metrics", [self] { return self->Series(); }}});
  if (!http.ok()) {
    return Error(ReasonOf(http.status()),
                 "cannot serve metrics on {}: {}; --metrics-listen takes "
                 "another address",
                 Quote(listen), MessageOf(http.status()));
  }
  monitor->http_ = *std::move(http);
  monitor->address_ = WithPort(listen, monitor->http_->port());
  return monitor;
}

void Monitor::Watch(StoreSeries* series) {
  const absl::MutexLock lock(&mutex_);
  store_ = series;
  const absl::MutexLock probed_lock(&probed_mutex_);
  probed_ = series;
}

HttpServer::Page Monitor::Readiness() {
  if (const absl::MutexLock lock(&probed_mutex_); probed_ != nullptr) {
    if (const absl::Status damage = probed_->CatalogDamage(); !damage.ok()) {
      return {.status = 503, .text = MessageOf(damage) + "\n"};
    }
  }
  if (ready_) return {.text = "ok\n"};
  return {.status = 503, .text = "starting or stopping\n"};
}

HttpServer::Page Monitor::Series() {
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
