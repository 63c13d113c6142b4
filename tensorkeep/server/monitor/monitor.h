// The port for Prometheus and for probes: /metrics, /healthz and /readyz.

#ifndef TENSORKEEP_SERVER_MONITOR_MONITOR_H_
#define TENSORKEEP_SERVER_MONITOR_MONITOR_H_

#include <atomic>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "tensorkeep/server/core/metrics.h"
#include "tensorkeep/server/http/port.h"
#include "tensorkeep/server/monitor/store_series.h"

namespace tensorkeep {

// Thread-safe. It runs from before the store opens until after it closes, so
// that probes are answered meanwhile. They wait for no scrape or disk.
class Monitor {
 public:
  // Listens on `listen`, unless that is empty. kInvalidRequest; kIoError.
  static absl::StatusOr<std::unique_ptr<Monitor>> Start(
      const std::string& listen, const Metrics& metrics);

  // The address, with the port that was chosen; empty if it does not listen.
  const std::string& address() const { return address_; }

  void SetReady(bool ready) { ready_ = ready; }

  // Makes scrapes include `series`, which may be null, and readiness depend on
  // its catalog. Once this returns, nothing uses the previous one.
  void Watch(StoreSeries* series);

 private:
  struct Page {
    int status = 200;
    std::string text;
    const char* type = "text/plain; charset=utf-8";
  };

  explicit Monitor(const Metrics& metrics) : metrics_(metrics) {}

  Page PageFor(const http::Request& request);
  Page Readiness();
  Page Series();

  const Metrics& metrics_;
  const absl::Time started_ = absl::Now();
  std::string address_;
  std::atomic<bool> ready_ = false;
  absl::Mutex mutex_;
  StoreSeries* store_ ABSL_GUARDED_BY(mutex_) = nullptr;
  // The same, for probes: a scrape may hold `mutex_` for a second.
  absl::Mutex probed_mutex_;
  const StoreSeries* probed_ ABSL_GUARDED_BY(probed_mutex_) = nullptr;
  std::unique_ptr<http::Port> port_;  // Last, since its threads use the rest.
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_MONITOR_MONITOR_H_
