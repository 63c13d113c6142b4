#include "tensorkeep/storage/catalog/postgres/notifier.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <array>
#include <utility>
#include <vector>

namespace tensorkeep {
namespace {

// Past this, one notification says that any model may have changed.
constexpr size_t kMaxModelsNotified = 256;
// Changes that come within this time of a notification share the next.
constexpr absl::Duration kNotifyPause = absl::Milliseconds(10);
constexpr absl::Duration kReconnectPause = absl::Seconds(1);
// A silent session is tried this often, in case it is no longer the primary's.
constexpr int kSilenceMillis = 10'000;

}  // namespace

PostgresNotifier::PostgresNotifier(PostgresAddress address, ChangeFeed& feed,
                                   EngineCounters& counters)
    : address_(std::move(address)),
      feed_(feed),
      counters_(counters),
      wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd") {
  thread_.Start(absl::ZeroDuration(), [this] {
    if (const auto db = PostgresConnection::Open(address_); db.ok())
      Converse(**db);
    return kReconnectPause;
  });
}

PostgresNotifier::~PostgresNotifier() {
  stopping_ = true;
  Wake();
  thread_.Stop();
}

void PostgresNotifier::Send(const std::string& model) {
  const absl::MutexLock lock(&mutex_);
  if (unsent_.empty()) Wake();
  if (unsent_.size() >= kMaxModelsNotified) unsent_ = {""};
  if (!unsent_.contains("")) unsent_.insert(model);
}

void PostgresNotifier::Converse(PostgresConnection& db) {
  db.Script("SET synchronous_commit = off; LISTEN tensorkeep");
  feed_.Publish("");  // Whatever was sent before now is lost.
  while (!stopping_) {
    std::vector<std::string> models;
    if (const absl::MutexLock lock(&mutex_); !unsent_.empty()) {
      models.assign(unsent_.begin(), unsent_.end());
      unsent_.clear();
    }
    db.RunForEach("SELECT pg_notify('tensorkeep', ?1)", models, OneArg());
    db.Wait();
    counters_.catalog_statements += std::exchange(db.round_trips, 0);
    for (const std::string& model : db.TakeNotifications())
      feed_.Publish(model);
    if (!db.TakeError().ok()) return;
    if (!models.empty()) thread_.Sleep(kNotifyPause);

    std::array<pollfd, 2> ready = {
        {{db.socket(), POLLIN}, {wake_.fd(), POLLIN}}};
    if (poll(ready.data(), ready.size(), kSilenceMillis) == 0)
      db.Script("SELECT 1");
    eventfd_t count = 0;
    eventfd_read(wake_.fd(), &count);
  }
}

void PostgresNotifier::Wake() const { eventfd_write(wake_.fd(), 1); }

}  // namespace tensorkeep
