#include "tests/client/proxy.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <stdexcept>
#include <string_view>

namespace tensorkeep::client {
namespace {

sockaddr_in Loopback(uint16_t port) {
  return {.sin_family = AF_INET,
          .sin_port = htons(port),
          .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

int NewSocket() {
  const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (fd < 0) throw std::runtime_error("cannot make a socket");
  const int on = 1;  // Accepted sockets inherit it.
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return fd;
}

}  // namespace

Proxy::Proxy(const std::string& server) : listener_(NewSocket()) {
  sockaddr_in own = Loopback(0);
  auto* generic = reinterpret_cast<sockaddr*>(&own);
  socklen_t size = sizeof own;
  if (bind(listener_, generic, size) != 0 || listen(listener_, 64) != 0 ||
      getsockname(listener_, generic, &size) != 0) {
    throw std::runtime_error("the proxy cannot listen");
  }
  address_ = "127.0.0.1:" + std::to_string(ntohs(own.sin_port));
  const int port = std::stoi(server.substr(server.rfind(':') + 1));
  acceptor_ = std::thread(&Proxy::Accept, this, port);
}

Proxy::~Proxy() {
  shutdown(listener_, SHUT_RDWR);
  acceptor_.join();
  close(listener_);
  CutAll();
  for (std::thread& pump : pumps_) pump.join();
  for (const Link& link : links_) std::ranges::for_each(link.sources, close);
}

void Proxy::Inject(const Fault& fault) {
  const std::lock_guard lock(mutex_);
  fault_ = fault;
  counted_ = 0;
  strikes_ = 0;
}

int Proxy::strikes() const {
  const std::lock_guard lock(mutex_);
  return strikes_;
}

uint64_t Proxy::bytes(Direction direction) const {
  const std::lock_guard lock(mutex_);
  return bytes_[direction];
}

void Proxy::Accept(uint16_t server_port) {
  const sockaddr_in target = Loopback(server_port);
  int client = -1;
  while ((client = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC)) >= 0) {
    const int server = NewSocket();
    if (connect(server, reinterpret_cast<const sockaddr*>(&target),
                sizeof target) != 0) {
      close(server);
      close(client);
      continue;
    }
    const std::lock_guard lock(mutex_);
    Link& link = links_.emplace_back(Link{{client, server}});
    for (const Direction direction : {kToServer, kToClient}) {
      pumps_.emplace_back(&Proxy::Pump, this, std::ref(link), direction);
    }
  }
}

void Proxy::Pump(Link& link, Direction direction) {
  const int from = link.sources[direction];
  const int to = link.sources[1 - direction];
  std::vector<char> buffer(65'536);
  ssize_t size = 0;
  while ((size = read(from, buffer.data(), buffer.size())) > 0) {
    if (!Admit(link, direction, std::span(buffer).first(size))) return;
    if (send(to, buffer.data(), size, MSG_NOSIGNAL) != size) break;
  }
  shutdown(to, SHUT_RDWR);
}

bool Proxy::Admit(const Link& link, Direction direction, std::span<char> data) {
  const std::lock_guard lock(mutex_);
  if (link.stalled[direction]) return false;
  bytes_[direction] += data.size();
  if (!fault_ || fault_->direction != direction) return true;
  counted_ += data.size();
  if (strikes_ == fault_->strikes || counted_ <= fault_->after_bytes) {
    return true;
  }
  if (fault_->kind == Fault::kReplace) {
    const size_t at =
        std::string_view(data.data(), data.size()).find(fault_->from);
    if (at == std::string_view::npos) return true;
    std::ranges::copy(fault_->to, data.subspan(at).begin());
  } else if (fault_->kind == Fault::kCut) {
    CutAll();
  } else {
    for (Link& open : links_) open.stalled[direction] = true;
  }
  ++strikes_;
  counted_ = 0;
  return fault_->kind == Fault::kReplace;
}

void Proxy::CutAll() {
  for (const Link& link : links_) {
    for (const int fd : link.sources) shutdown(fd, SHUT_RDWR);
  }
}

}  // namespace tensorkeep::client
