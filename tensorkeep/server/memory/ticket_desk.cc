#include "tensorkeep/server/memory/ticket_desk.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>
#include <algorithm>
#include <utility>
#include <vector>
#include "tensorkeep/base/error.h"
#include "tensorkeep/server/memory/device_cache.h"

namespace tensorkeep {
namespace {

constexpr size_t kTicketBytes = 16;
constexpr absl::Duration kTicketLifetime = absl::Seconds(10);
constexpr int kExpiryCheckMillis = 500;

constexpr size_t kMaxUnsettledVisitors = 256;

}  // namespace

absl::StatusOr<std::unique_ptr<TicketDesk>> TicketDesk::Start(
    const std::string& address) {
  std::unique_ptr<TicketDesk> desk(new TicketDesk);
  if (address.empty()) return desk;
  desk->stop_ = File(eventfd(0, EFD_CLOEXEC), "an event");
  if (desk->stop_.fd() < 0) return ErrnoError("listen on", address);
  TK_ASSIGN_OR_RETURN(desk->listener_, ListenForHandles(address));
  desk->thread_ = std::thread(&TicketDesk::Serve, desk.get());
  return desk;
}

TicketDesk::~TicketDesk() {
  if (!thread_.joinable()) return;
  eventfd_write(stop_.fd(), 1);
  thread_.join();
  if (!address().starts_with('@')) unlink(address().c_str());
}

std::string TicketDesk::NewTicket() { return ToHex(RandomBytes(kTicketBytes)); }

void TicketDesk::Offer(const std::string& ticket,
                       std::unique_ptr<Claim> claim) {
  const absl::MutexLock lock(&mutex_);
  offers_[Digest::Of(ticket)] = {std::move(claim),
                                 absl::Now() + kTicketLifetime};
}

void TicketDesk::Serve() {
  while (true) {
    std::vector<pollfd> watched = {{stop_.fd(), POLLIN},
                                   {listener_.fd(), POLLIN}};
    for (const Visitor& visitor : visitors_) {
      // poll reports a hang-up even if no event is requested.
      watched.push_back({.fd = visitor.socket->fd()});
      if (!visitor.settled) watched.back().events = POLLIN;
    }
    if (poll(watched.data(), watched.size(), kExpiryCheckMillis) < 0) continue;
    if (watched[0].revents != 0) return;

    auto events = watched.begin() + 2;
    for (auto visitor = visitors_.begin(); visitor != visitors_.end();
         ++events) {
      const bool stays =
          events->revents == 0
              ? visitor->settled || absl::Now() < visitor->deadline
              : !visitor->settled && Listen(*visitor);
      visitor = stays ? std::next(visitor) : visitors_.erase(visitor);
    }
    if (watched[1].revents != 0) Accept();
    const absl::MutexLock lock(&mutex_);
    std::erase_if(offers_, [now = absl::Now()](const auto& offer) {
      return offer.second.deadline < now;
    });
  }
}

void TicketDesk::Accept() {
  File socket(
      accept4(listener_.fd(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK),
      address());
  if (socket.fd() < 0) {
    // Out of descriptors, most likely: the visitor stays in the backlog.
    absl::SleepFor(absl::Milliseconds(10));
    return;
  }
  if (std::cmp_greater_equal(
          std::ranges::count(visitors_, false, &Visitor::settled),
          std::min(kMaxUnsettledVisitors, DescriptorShare()))) {
    visitors_.erase(std::ranges::find(visitors_, false, &Visitor::settled));
  }
  visitors_.push_back({std::make_shared<const File>(std::move(socket)),
                       absl::Now() + kTicketLifetime});
}

// Returns whether the visitor stays.
bool TicketDesk::Listen(Visitor& visitor) {
  absl::StatusOr<Packet> packet = ReceivePacket(*visitor.socket);
  if (!packet.ok() || packet->text.empty()) return false;
  if (visitor.claim == nullptr) {
    const absl::MutexLock lock(&mutex_);
    auto offer = offers_.extract(Digest::Of(packet->text));
    if (offer.empty()) return false;
    visitor.claim = std::move(offer.mapped().claim);
  }
  const Claim::Next next =
      visitor.claim->Take(visitor.socket, *std::move(packet));
  visitor.settled = next == Claim::Next::kStay;
  return next != Claim::Next::kEnd;
}

}  // namespace tensorkeep
