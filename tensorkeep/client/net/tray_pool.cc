#include "tensorkeep/client/net/tray_pool.h"

#include <poll.h>
#include <utility>
#include "tensorkeep/client/options.h"
#include "tensorkeep/rpc/tray.h"

namespace tensorkeep::client {
namespace {

constexpr uint64_t kBytesBeforeFirstTray = 4 * kTrayBytes;
constexpr absl::Duration kPauseAfterRefusal = absl::Minutes(1);

bool IsClosed(const File& socket) {
  pollfd state{.fd = socket.fd()};
  return poll(&state, 1, 0) != 0;
}

}  // namespace

void TrayPool::Expect(uint64_t bytes) {
  const absl::MutexLock lock(&mutex_);
  expected_bytes_ += bytes;
}

std::unique_ptr<Tray> TrayPool::Take() {
  const absl::MutexLock lock(&mutex_);
  while (!spares_.empty()) {
    std::unique_ptr<Tray> tray = std::move(spares_.back());
    spares_.pop_back();
    if (!IsClosed(tray->socket)) return tray;
  }
  return nullptr;
}

void TrayPool::Return(std::unique_ptr<Tray> tray) {
  const absl::MutexLock lock(&mutex_);
  if (tray != nullptr && spares_.size() < kMaxStreams)
    spares_.push_back(std::move(tray));
}

bool TrayPool::ShouldMake() const {
  const absl::MutexLock lock(&mutex_);
  return expected_bytes_ >= kBytesBeforeFirstTray &&
         (!refused_ || refused_->elapsed() > kPauseAfterRefusal);
}

void TrayPool::NoteRefusal() {
  const absl::MutexLock lock(&mutex_);
  refused_.emplace();
  spares_.clear();
}

}  // namespace tensorkeep::client
