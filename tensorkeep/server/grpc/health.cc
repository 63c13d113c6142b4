#include "tensorkeep/server/grpc/health.h"

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "google/protobuf/wrappers.pb.h"
#include "tensorkeep/base/text.h"

namespace tensorkeep {
namespace {

using google::protobuf::Message;

// These have the same encoding as the protocol's messages.
using HealthRequest = google::protobuf::StringValue;
using HealthResponse = google::protobuf::UInt32Value;

constexpr uint32_t kServing = 1;
constexpr uint32_t kNotServing = 2;
constexpr uint32_t kServiceUnknown = 3;

bool IsKnownService(const std::string& name) {
  return name.empty() || name == kServiceName;
}

uint32_t ServingStatus(bool stopped, const DamageMark& damage) {
  return stopped || !damage.status().ok() ? kNotServing : kServing;
}

class HealthWatcher final : public Producer {
 public:
  HealthWatcher(const std::atomic<bool>& stopped, const DamageMark& damage,
                bool known)
      : stopped_(stopped), damage_(damage), known_(known) {}

  absl::StatusOr<Step> Next(Message& head,
                            std::vector<OutPiece>& /*pieces*/) override {
    const bool stopped = stopped_;
    const uint32_t status =
        known_ ? ServingStatus(stopped, damage_) : kServiceUnknown;
    if (std::exchange(told_, status) == status && !stopped) return Step::kIdle;
    static_cast<HealthResponse&>(head).set_value(status);
    return stopped ? Step::kLast : Step::kMore;
  }

 private:
  const std::atomic<bool>& stopped_;
  const DamageMark& damage_;
  const bool known_;
  uint32_t told_ = 0;
};

}  // namespace

std::array<Route, 2> HealthRoutes(const std::atomic<bool>& stopped,
                                  const DamageMark& damage, Metrics& metrics) {
  const auto route = [&](const char* name, decltype(Method::handler) handler) {
    return Route{name,
                 {Lane::kHealth, std::move(handler)},
                 &HealthRequest::default_instance(),
                 &HealthResponse::default_instance(),
                 metrics.ForMethod(name)};
  };
  const Method::Unary check = [&stopped, &damage](const Message& in,
                                                  Message& out, CallContext&) {
    const std::string& name = static_cast<const HealthRequest&>(in).value();
    if (!IsKnownService(name))
      return absl::NotFoundError("unknown service " + Quote(name));
    static_cast<HealthResponse&>(out).set_value(ServingStatus(stopped, damage));
    return absl::OkStatus();
  };
  const Method::Produce watch = [&stopped, &damage](const Message& in,
                                                    CallContext&) {
    return std::make_unique<HealthWatcher>(
        stopped, damage,
        IsKnownService(static_cast<const HealthRequest&>(in).value()));
  };
  return {route("Health.Check", check), route("Health.Watch", watch)};
}

}  // namespace tensorkeep
