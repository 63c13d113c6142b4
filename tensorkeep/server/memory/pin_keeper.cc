#include "tensorkeep/server/memory/pin_keeper.h"

#include <algorithm>
#include <set>
#include <utility>

#include "tensorkeep/base/backoff.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/server/core/logging.h"
#include "tensorkeep/storage/versions/expiry.h"
#include "tensorkeep/storage/versions/pins.h"
#include "tensorkeep/storage/versions/versions.h"

namespace tensorkeep {
namespace {

constexpr absl::Duration kPinPollPeriod = absl::Seconds(10);
constexpr absl::Duration kCatalogRetryPeriod = absl::Seconds(1);

// A change to any model may be a new pin. So that many writes do not cause many
// reads, this long passes between two.
constexpr absl::Duration kFollowPause = absl::Milliseconds(100);

// How often to look, in memory only, for a pin that must be loaded again.
constexpr absl::Duration kLoadCheckPeriod = absl::Milliseconds(250);

// Finding no room is cheap, so retry soon. Finding damage may take a full read.
constexpr absl::Duration kRoomRetryPeriod = absl::Seconds(2);
constexpr absl::Duration kLoadRetryPeriod = absl::Minutes(1);

bool IsSound(const Placement& placement) {
  return std::ranges::none_of(placement.images,
                              [](const DeviceCache::CachePin& cache_pin) {
                                return cache_pin.image().retired();
                              });
}

// The name to store for a device. A UUID is kept, since numbers can change.
std::string RecordedName(const std::string& device) {
  if (device.empty()) return HostDevice().name();
  const absl::StatusOr<Device*> found = FindDevice(device);
  return found.ok() && (*found)->identity() != device ? (*found)->name()
                                                      : device;
}

// Refuses a bad pin early, before loading it evicts anything.
absl::Status CheckBeforeLoading(Store& store, const v1::PinRequest& request,
                                const Ref& ref) {
  if (!request.follow()) {
    TK_ASSIGN_OR_RETURN(const VersionRow version,
                        ResolveVersion(store, request.ref()));
    return CheckExpiry(version, "pin", request.if_expiring());
  }
  if (ref.names_a_version()) {
    return Error(Reason::kInvalidRequest,
                 "{} never moves; follow a tag or a model",
                 Quote(request.ref()));
  }
  if (request.if_expiring() == v1::IF_EXPIRING_END_TTL) {
    return Error(Reason::kInvalidRequest,
                 "a pin that follows ends no time to live; pin one version, "
                 "or leave out --end-ttl");
  }
  return absl::OkStatus();
}

}  // namespace

PinKeeper::PinKeeper(Store& store, Residency& residency)
    : store_(store), residency_(residency), inbox_(store.catalog().feed()) {
  watcher_.Start(absl::ZeroDuration(), [this] {
    AwaitChange(quiet_time_ - kFollowPause);
    if (stopping_) return absl::InfiniteDuration();
    quiet_time_ = FollowCatalog();
    return kFollowPause;
  });
}

PinKeeper::~PinKeeper() {
  stopping_ = true;
  inbox_.Add(ChangeInbox::kAny);  // Ends the wait of `watcher_`.
  watcher_.Stop();
}

absl::StatusOr<v1::PinResponse> PinKeeper::Pin(
    const v1::PinRequest& request, const CancelCheck& cancel_check) {
  TK_ASSIGN_OR_RETURN(const Ref ref, Ref::Parse(request.ref()));
  TK_RETURN_IF_ERROR(CheckBeforeLoading(store_, request, ref));
  TK_ASSIGN_OR_RETURN(
      Placement placement,
      residency_.Place({request.ref(), request.set(), request.device(),
                        DeviceCache::Use::kUserPin},
                       cancel_check));
  v1::PinInfo pin;
  pin.set_ref(placement.version.ref());
  pin.set_set(request.follow() ? request.set() : placement.set);
  pin.set_device(RecordedName(request.device()));
  pin.set_size(placement.bytes);
  if (request.follow()) pin.set_follows(ref.ToString());
  TK_ASSIGN_OR_RETURN(v1::PinResponse response, AddPin(store_, request, pin));
  response.mutable_notices()->Add(placement.notices.begin(),
                                  placement.notices.end());
  Keep(pin, std::move(placement));
  DropEnded().IgnoreError();  // It may have been unpinned already.
  inbox_.Add(ref.model);      // `watcher_` must learn when it expires.
  return response;
}

absl::StatusOr<v1::UnpinResponse> PinKeeper::Unpin(
    const v1::UnpinRequest& request) {
  v1::UnpinRequest spelled = request;
  const Device* device = nullptr;
  if (!request.device().empty() && request.device() != kAsSaved) {
    // A pin on a GPU that has gone can be removed too.
    const absl::StatusOr<Device*> found = FindDevice(request.device());
    if (ReasonOf(found.status()) == Reason::kInvalidRequest)
      return found.status();
    device = found.value_or(nullptr);
    if (device != nullptr) spelled.set_device(device->name());
  }
  const std::string alias = device != nullptr ? device->identity() : "";
  TK_ASSIGN_OR_RETURN(v1::UnpinResponse response,
                      RemovePins(store_, spelled, alias));
  DropEnded().IgnoreError();  // `watcher_` will try again.
  if (request.device().empty() || device != nullptr) {
    residency_.Evict(request.ref(), device);
  }
  if (response.pins().empty()) {
    TK_RETURN_IF_ERROR(RefuseIfStillPinned(spelled, alias));
  }
  return response;
}

absl::StatusOr<std::vector<v1::PinInfo>> PinKeeper::List() {
  TK_ASSIGN_OR_RETURN(std::vector<v1::PinInfo> pins, ListPins(store_));
  const absl::MutexLock lock(&mutex_);
  for (v1::PinInfo& pin : pins) {
    const auto state = states_.find(KeyOf(pin));
    if (pin.ref().empty()) {
      pin.set_problem("it names no version");
    } else if (state == states_.end()) {
      pin.set_problem(kLoading);
    } else if (const std::optional<Placement>& placed =
                   state->second.placement) {
      pin.set_size(placed->bytes);
    } else {
      pin.set_problem(state->second.problem);
    }
  }
  return pins;
}

absl::StatusOr<std::vector<v1::PinInfo>> PinKeeper::DropEnded() {
  // Read under the lock, so that an old list cannot undo a new pin.
  const absl::MutexLock lock(&mutex_);
  TK_ASSIGN_OR_RETURN(std::vector<v1::PinInfo> pins, ListPins(store_));
  std::set<Key> keys;
  for (const v1::PinInfo& pin : pins) keys.insert(KeyOf(pin));
  std::erase_if(states_, [&](const auto& state) {
    const std::optional<Placement>& placed = state.second.placement;
    return !keys.contains(state.first) || (placed && !IsSound(*placed));
  });
  return pins;
}

PinKeeper::Key PinKeeper::KeyOf(const v1::PinInfo& pin) {
  return {pin.follows(), pin.ref(), pin.set(), pin.device()};
}

absl::Duration PinKeeper::FollowCatalog() {
  const absl::StatusOr<std::vector<v1::PinInfo>> pins = DropEnded();
  if (!pins.ok()) return kCatalogRetryPeriod;
  for (const v1::PinInfo& pin : *pins) {
    if (Claim(pin)) loaders_.Run([this, pin] { Load(pin); });
  }
  return std::min(UntilFirstExpiry(*pins), kPinPollPeriod);
}

absl::Duration PinKeeper::UntilFirstExpiry(
    const std::vector<v1::PinInfo>& pins) {
  absl::Duration first = absl::InfiniteDuration();
  std::set<std::string> lasting;
  for (const v1::PinInfo& pin : pins) {
    const absl::StatusOr<Ref> ref = Ref::Parse(pin.ref());
    if (!ref.ok()) continue;  // It follows a ref that names no version.
    const auto time_left = [&](Transaction& txn) {
      const absl::StatusOr<VersionRow> version = FindVersion(txn, *ref);
      return version.ok() ? TimeLeft(txn, *version) : absl::ZeroDuration();
    };
    const absl::Duration left =
        lasting_refs_.contains(pin.ref())
            ? absl::InfiniteDuration()
            : store_.catalog().Query(time_left).value_or(kCatalogRetryPeriod);
    if (left == absl::InfiniteDuration()) lasting.insert(pin.ref());
    first = std::min(first, left);
  }
  lasting_refs_ = std::move(lasting);
  return first;
}

void PinKeeper::AwaitChange(absl::Duration timeout) {
  for (const Stopwatch waited; waited.elapsed() < timeout;) {
    const absl::Duration step =
        std::min(kLoadCheckPeriod, timeout - waited.elapsed());
    if (!inbox_.Take(step).empty() || HasLoadDue()) return;
  }
}

bool PinKeeper::HasLoadDue() {
  const absl::Time now = absl::Now();
  const absl::MutexLock lock(&mutex_);
  return std::ranges::any_of(states_, [&](const auto& entry) {
    const State& state = entry.second;
    return state.placement ? !IsSound(*state.placement) : state.next_try <= now;
  });
}

// Returns true if the pin is due to be loaded, which the caller must then do.
bool PinKeeper::Claim(const v1::PinInfo& pin) {
  if (pin.ref().empty()) return false;
  const absl::MutexLock lock(&mutex_);
  State& state = states_[KeyOf(pin)];
  if (state.placement || state.next_try > absl::Now()) return false;
  state.next_try = absl::InfiniteFuture();
  return true;
}

void PinKeeper::Load(const v1::PinInfo& pin) {
  const CancelCheck still_wanted = [&, key = KeyOf(pin)] {
    const absl::MutexLock lock(&mutex_);
    return states_.contains(key) && !stopping_
               ? absl::OkStatus()
               : Error(Reason::kCancelled, "the pin has ended");
  };
  auto placement = residency_.Place(
      {pin.ref(), pin.set(), pin.device(), DeviceCache::Use::kUserPin},
      still_wanted);
  if (ReasonOf(placement.status()) != Reason::kCancelled)
    Keep(pin, std::move(placement));
}

absl::Status PinKeeper::RefuseIfStillPinned(const v1::UnpinRequest& request,
                                            const std::string& alias) {
  TK_ASSIGN_OR_RETURN(const VersionRow version,
                      ResolveVersion(store_, request.ref()));
  TK_ASSIGN_OR_RETURN(const std::vector<v1::PinInfo> pins, ListPins(store_));
  for (const v1::PinInfo& pin : pins) {
    const bool there = request.device().empty() ||
                       pin.device() == request.device() ||
                       pin.device() == alias || pin.device() == kAsSaved;
    if (!there || pin.ref() != version.ref()) continue;
    return Error(
        Reason::kInvalidRequest,
        "{} is held by the pin of {} on {}; unpin that", Quote(pin.ref()),
        Quote(pin.follows().empty() ? pin.ref() : pin.follows()), pin.device());
  }
  return absl::OkStatus();
}

void PinKeeper::Keep(const v1::PinInfo& pin,
                     absl::StatusOr<Placement> placement) {
  const absl::MutexLock lock(&mutex_);
  State& state = states_[KeyOf(pin)];
  if (placement.ok()) {
    Log(LogLevel::kInfo, "holding {} on {}", Quote(pin.ref()), pin.device());
    for (const std::string& notice : placement->notices)
      Log(LogLevel::kWarning, "{}: {}", Quote(pin.ref()), Printable(notice));
    state.placement.emplace(*std::move(placement));
    return;
  }
  const std::string problem = MessageOf(placement.status());
  if (std::exchange(state.problem, problem) != problem) {
    Log(LogLevel::kWarning, "cannot pin {}: {}", Quote(pin.ref()),
        Printable(problem));
  }
  state.next_try = absl::Now() + (absl::IsResourceExhausted(placement.status())
                                      ? kRoomRetryPeriod
                                      : kLoadRetryPeriod);
}

}  // namespace tensorkeep
