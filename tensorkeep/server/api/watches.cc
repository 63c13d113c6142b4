#include "tensorkeep/server/api/watches.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "tensorkeep/base/backoff.h"
#include "tensorkeep/base/digest.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/versions/events.h"

namespace tensorkeep {
namespace {

constexpr absl::Duration kHeartbeat = absl::Seconds(5);
constexpr absl::Duration kWatchPollPeriod = absl::Seconds(10);
constexpr absl::Duration kRoundPause = absl::Milliseconds(50);

// An answer counts as one event more than it has.
constexpr uint64_t kMaxSharedEvents = 16'384;

// How long what was read from the catalog can be taken as the latest.
struct Freshness {
  absl::Duration left() const { return lifetime - age.elapsed(); }
  bool HoldsIn(uint64_t model_round) const {
    return round == model_round && left() > absl::ZeroDuration();
  }

  uint64_t round = 0;
  Stopwatch age;
  absl::Duration lifetime;
};

}  // namespace

struct Watches::Answer {
  Freshness freshness;
  v1::WatchResponse news;
};

class Watches::Stream final : public Producer {
 public:
  Stream(Watches& all, std::string model, const v1::WatchRequest& request,
         const WakeCall& wake)
      : all_(all), model_(std::move(model)), wake_(wake) {
    // Not CopyFrom, which would keep unknown fields for the whole watch.
    request_.set_ref(request.ref());
    request_.set_cursor(request.cursor());
    request_.set_once(request.once());
    all_.Add(model_, wake_);
  }
  ~Stream() override { all_.Remove(model_, wake_); }

  absl::StatusOr<Step> Next(google::protobuf::Message& head,
                            std::vector<OutPiece>& /*pieces*/) override {
    TK_RETURN_IF_ERROR(CheckRunning(all_.stopped_));
    auto& out = static_cast<v1::WatchResponse&>(head);
    const uint64_t round = all_.RoundOf(model_);
    if (!freshness_.HoldsIn(round)) {
      // The first message shares no read, so it has every earlier write.
      TK_ASSIGN_OR_RETURN(const auto answer,
                          silence_ ? all_.SharedAnswer(request_, round)
                                   : all_.ReadAnswer(request_, round));
      Remember(*answer);
      if (answer->news.cursor() != request_.cursor()) {
        out = answer->news;
        request_.set_cursor(out.cursor());
        silence_.emplace();
        return request_.once() ? Step::kLast : Step::kMore;
      }
    }
    if (UntilHeartbeat() > absl::ZeroDuration()) return Step::kIdle;
    out.set_cursor(request_.cursor());
    if (current_) *out.mutable_current() = *current_;
    silence_.emplace();
    return Step::kMore;
  }

  absl::Duration idle_time() const override {
    return std::min(UntilHeartbeat(), freshness_.left());
  }

 private:
  void Remember(const Answer& answer) {
    // A full page may have another behind it.
    const bool full = answer.news.events_size() >= kEventsPerAnswer;
    freshness_ = full ? Freshness() : answer.freshness;
    current_.reset();
    if (answer.news.has_current()) current_ = answer.news.current();
  }

  absl::Duration UntilHeartbeat() const {
    return silence_ ? kHeartbeat - silence_->elapsed() : absl::ZeroDuration();
  }

  Watches& all_;
  const std::string model_;
  const WakeCall& wake_;
  v1::WatchRequest request_;
  Freshness freshness_;
  std::optional<v1::Version> current_;
  std::optional<Stopwatch> silence_;  // Since the last message, if any.
};

Watches::Watches(Store& store) : store_(store), inbox_(store.catalog().feed()) {
  waker_.Start(absl::ZeroDuration(), [this] {
    WakeStreams(inbox_.Take(absl::InfiniteDuration()));
    return stopped_ ? absl::InfiniteDuration() : kRoundPause;
  });
}

Watches::~Watches() { Stop(); }

ProducerOr Watches::Open(const v1::WatchRequest& request,
                         const WakeCall& wake) {
  TK_ASSIGN_OR_RETURN(Ref ref, Ref::Parse(request.ref()));
  return std::make_unique<Stream>(*this, std::move(ref.model), request, wake);
}

void Watches::Stop() {
  stopped_ = true;
  WakeStreams({ChangeInbox::kAny});
  inbox_.Add(ChangeInbox::kAny);  // Ends the wait of `waker_`.
}

void Watches::Add(const std::string& model, const WakeCall& wake) {
  const absl::MutexLock lock(&mutex_);
  Watched& watched = watched_[model];
  // Changes were not followed while nobody watched, so no old answer holds.
  if (watched.streams.empty()) watched.round = ++last_round_;
  watched.streams.insert(&wake);
}

void Watches::Remove(const std::string& model, const WakeCall& wake) {
  const absl::MutexLock lock(&mutex_);
  const auto found = watched_.find(model);
  found->second.streams.erase(&wake);
  if (found->second.streams.empty()) watched_.erase(found);
}

uint64_t Watches::RoundOf(const std::string& model) {
  const absl::MutexLock lock(&mutex_);
  return watched_.at(model).round;
}

void Watches::WakeStreams(const ChangeInbox::Models& changed) {
  const absl::MutexLock lock(&mutex_);
  const auto wake = [round = ++last_round_](Watched& watched) {
    watched.round = round;
    for (const WakeCall* stream : watched.streams) (*stream)();
  };
  if (changed.contains(ChangeInbox::kAny)) {
    for (auto& [model, watched] : watched_) wake(watched);
    return;
  }
  for (const std::string& model : changed) {
    if (const auto found = watched_.find(model); found != watched_.end())
      wake(found->second);
  }
}

absl::StatusOr<std::shared_ptr<const Watches::Answer>> Watches::SharedAnswer(
    const v1::WatchRequest& request, uint64_t round) {
  const absl::MutexLock reading(
      &reading_[Checksum(request.ref()) % reading_.size()]);
  if (const absl::MutexLock lock(&mutex_);
      const auto* found = answers_.Find({request.ref(), request.cursor()})) {
    if ((*found)->freshness.HoldsIn(round)) return *found;
  }
  return ReadAnswer(request, round);
}

absl::StatusOr<std::shared_ptr<const Watches::Answer>> Watches::ReadAnswer(
    const v1::WatchRequest& request, uint64_t round) {
  auto answer = std::make_shared<Answer>();
  absl::Duration holds_for;
  TK_ASSIGN_OR_RETURN(answer->news, EventsSince(store_, request, &holds_for));
  answer->freshness = {.round = round,
                       .lifetime = std::min(holds_for, kWatchPollPeriod)};
  const absl::MutexLock lock(&mutex_);
  answers_.Put({request.ref(), request.cursor()}, answer,
               1 + answer->news.events_size());
  answers_.Trim(kMaxSharedEvents);
  return answer;
}

}  // namespace tensorkeep
