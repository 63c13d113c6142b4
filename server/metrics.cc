#include "tensorkeep/server/metrics.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <exception>
#include <optional>
#include <utility>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "prometheus/counter.h"
#include "prometheus/exposer.h"
#include "prometheus/gauge.h"
#include "prometheus/histogram.h"
#include "prometheus/registry.h"
#include "tensorkeep/tensor/error.h"

namespace tensorkeep {
namespace {

using prometheus::Counter;
using prometheus::Family;
using prometheus::Gauge;
using prometheus::Histogram;
using prometheus::MetricFamily;
using prometheus::MetricType;

constexpr size_t kStatusCodeCount = 17;

// The store's figures take a scan, which may use this share of the time.
constexpr int kScanTimeDivisor = 100;
constexpr absl::Duration kFreeScanTime = absl::Milliseconds(20);

template <typename Builder>
auto& Register(Builder builder, const std::string& name,
               const std::string& help, prometheus::Registry& registry) {
  return builder.Name("tensorkeep_" + name).Help(help).Register(registry);
}

struct Families {
  std::shared_ptr<prometheus::Registry> registry =
      std::make_shared<prometheus::Registry>();
  Family<Counter>& calls = Register(prometheus::BuildCounter(), "calls_total",
                                    "Calls that have ended.", *registry);
  Family<Gauge>& active = Register(prometheus::BuildGauge(), "active_calls",
                                   "Calls in progress.", *registry);
  Family<Histogram>& duration =
      Register(prometheus::BuildHistogram(), "call_duration_seconds",
               "How long calls took.", *registry);
  Family<Counter>& received =
      Register(prometheus::BuildCounter(), "received_bytes_total",
               "Bytes of requests.", *registry);
  Family<Counter>& sent =
      Register(prometheus::BuildCounter(), "sent_bytes_total",
               "Bytes of answers.", *registry);
  Counter& collections =
      Register(prometheus::BuildCounter(), "collections_total",
               "Collections that have finished.", *registry)
          .Add({});
  Counter& freed = Register(prometheus::BuildCounter(), "freed_bytes_total",
                            "Bytes of packs that were removed.", *registry)
                       .Add({});
};

class MethodSeries final : public MethodMetrics {
 public:
  MethodSeries(Families& families, const std::string& name)
      : name_(name),
        calls_(families.calls),
        active_(families.active.Add({{"method", name}})),
        duration_(families.duration.Add(
            {{"method", name}},
            Histogram::BucketBoundaries{0.0001, 0.0003, 0.001, 0.003, 0.01,
                                        0.03, 0.1, 0.3, 1, 3, 10, 30, 100,
                                        300})),
        received_(families.received.Add({{"method", name}})),
        sent_(families.sent.Add({{"method", name}})) {
    CallsWith(
        absl::StatusCode::kOk);  // A rate needs its series from the start.
  }

  void Began() override { active_.Increment(); }
  void Received(uint64_t bytes) override {
    received_.Increment(static_cast<double>(bytes));
  }
  void Sent(uint64_t bytes) override {
    sent_.Increment(static_cast<double>(bytes));
  }

  void Ended(absl::StatusCode code, absl::Duration elapsed) override {
    active_.Decrement();
    CallsWith(code).Increment();
    duration_.Observe(absl::ToDoubleSeconds(elapsed));
  }

 private:
  Counter& CallsWith(absl::StatusCode code) {
    std::atomic<Counter*>& counter = by_code_.at(static_cast<size_t>(code));
    if (counter == nullptr) {
      counter = &calls_.Add(
          {{"method", name_}, {"code", absl::StatusCodeToString(code)}});
    }
    return *counter;
  }

  const std::string name_;
  Family<Counter>& calls_;
  std::array<std::atomic<Counter*>, kStatusCodeCount> by_code_{};
  Gauge& active_;
  Histogram& duration_;
  Counter& received_;
  Counter& sent_;
};

// The series that are read from their owners when Prometheus asks.
class StateCollector final : public prometheus::Collectable {
 public:
  explicit StateCollector(Metrics::Sources sources)
      : sources_(std::move(sources)) {}

  std::vector<MetricFamily> Collect() const override {
    std::vector<MetricFamily> out;
    std::vector<prometheus::ClientMetric::Label> labels;
    const auto add = [&](const std::string& name, const char* help,
                         uint64_t value) {
      prometheus::ClientMetric metric{.label = labels};
      metric.counter.value = metric.gauge.value = static_cast<double>(value);
      auto family =
          std::ranges::find(out, "tensorkeep_" + name, &MetricFamily::name);
      if (family == out.end()) {
        family =
            out.insert(family, {"tensorkeep_" + name, help,
                                name.ends_with("_total") ? MetricType::Counter
                                                         : MetricType::Gauge});
      }
      family->metric.push_back(std::move(metric));
    };
    if (const std::optional<v1::StoreStats> store = StoreStats()) {
      add("versions", "Live versions.", store->version_count());
      add("logical_bytes", "The sum of the sizes of live versions.",
          store->logical_size());
      add("stored_bytes", "Bytes of chunks, each counted once.",
          store->stored_size());
      add("pack_bytes", "Bytes of packs.", store->pack_size());
      add("open_uploads", "Uploads that are neither committed nor expired.",
          store->open_upload_count());
      add("damaged_chunks", "Chunks that are marked as damaged.",
          store->damaged_chunk_count());
      add("collection_held", "1 while collection waits for the operator.",
          store->collection_held().empty() ? 0 : 1);
    }
    for (const v1::CacheStats& cache : sources_.caches()) {
      labels = {{"device", cache.device()}};
      add("cache_budget_bytes", "What the cache may hold.",
          cache.budget_size());
      add("cache_used_bytes", "What the cache holds.", cache.used_size());
      add("cache_pinned_bytes", "What pins hold in the cache.",
          cache.pinned_size());
      add("cache_hits_total", "Chunks served from the cache.",
          cache.hit_count());
      add("cache_misses_total", "Chunks loaded into the cache.",
          cache.miss_count());
      add("cache_attached_bytes", "What attached processes hold in the cache.",
          cache.attached_size());
      add("cache_leases", "Attachments to what the cache holds.",
          cache.lease_count());
    }
    return out;
  }

 private:
  std::optional<v1::StoreStats> StoreStats() const {
    const absl::MutexLock lock(&mutex_);
    if (const absl::Time start = absl::Now(); start >= next_scan_) {
      const absl::StatusOr<v1::StoreStats> stats = sources_.store();
      store_ = stats.ok() ? std::optional(*stats) : std::nullopt;
      next_scan_ =
          start + (absl::Now() - start - kFreeScanTime) * kScanTimeDivisor;
    }
    return store_;
  }

  const Metrics::Sources sources_;
  mutable absl::Mutex mutex_;
  mutable std::optional<v1::StoreStats> store_ ABSL_GUARDED_BY(mutex_);
  mutable absl::Time next_scan_ ABSL_GUARDED_BY(mutex_);
};

class PrometheusMetrics final : public Metrics {
 public:
  explicit PrometheusMetrics(Sources sources)
      : state_(std::make_shared<StateCollector>(std::move(sources))) {}

  absl::Status Listen(const std::string& address) {
    try {
      exposer_.emplace(address);
    } catch (const std::exception&) {
      return Error(Reason::kIoError,
                   "cannot serve metrics on {}: it is in use, or not an "
                   "address of this host",
                   Quote(address));
    }
    exposer_->RegisterCollectable(families_.registry);
    exposer_->RegisterCollectable(state_);
    address_ = WithPort(address, exposer_->GetListeningPorts().front());
    return absl::OkStatus();
  }

  std::string address() const override { return address_; }

  std::unique_ptr<MethodMetrics> ForMethod(const std::string& name) override {
    return std::make_unique<MethodSeries>(families_, name);
  }

  void Collected(const v1::CollectResponse& report) override {
    families_.collections.Increment();
    families_.freed.Increment(static_cast<double>(report.freed_size()));
  }

 private:
  Families families_;
  std::shared_ptr<StateCollector> state_;
  std::string address_;
  std::optional<prometheus::Exposer> exposer_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Metrics>> Metrics::Start(
    const std::string& listen, Sources sources) {
  auto metrics = std::make_unique<PrometheusMetrics>(std::move(sources));
  if (!listen.empty()) TK_RETURN_IF_ERROR(metrics->Listen(listen));
  return metrics;
}

std::string WithPort(const std::string& address, int port) {
  return fmt::format("{}:{}", address.substr(0, address.rfind(':')), port);
}

}  // namespace tensorkeep
