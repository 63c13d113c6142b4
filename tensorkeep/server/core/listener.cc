#include "tensorkeep/server/core/listener.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <system_error>
#include <utility>

#include "absl/time/clock.h"
#include "tensorkeep/base/error.h"

namespace tensorkeep {
namespace {

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr absl::Duration kPauseWithoutDescriptors = absl::Milliseconds(100);

// Recounting checks every connection, so a flood must not cause it each time.
constexpr absl::Duration kRecountPausePerConnection = absl::Microseconds(10);

// Returns 0 if the descriptor is closed.
ino_t InodeOf(int fd) {
  struct stat info{};
  return fstat(fd, &info) == 0 ? info.st_ino : 0;
}

void SetSocketOption(int socket, int level, int name, int value) {
  setsockopt(socket, level, name, &value, sizeof(value));
}

// Returns errno, or 0 once it has added a listening socket to `sockets`.
int ListenOn(const sockaddr& address, socklen_t size,
             std::vector<File>& sockets) {
  File file(socket(address.sa_family, SOCK_STREAM | kSocketFlags, 0), "socket");
  if (file.fd() < 0) return errno;
  SetSocketOption(file.fd(), SOL_SOCKET, SO_REUSEADDR, 1);
  if (address.sa_family == AF_INET6) {
    SetSocketOption(file.fd(), IPPROTO_IPV6, IPV6_V6ONLY, 0);
  }
  if (bind(file.fd(), &address, size) != 0 ||
      listen(file.fd(), SOMAXCONN) != 0) {
    return errno;
  }
  sockets.push_back(std::move(file));
  return 0;
}

// The port, in network order. IPv4 and IPv6 keep it at the same offset.
in_port_t& PortIn(sockaddr& address) {
  return reinterpret_cast<sockaddr_in&>(address).sin_port;
}

absl::Status CannotListen(std::string_view address, std::string_view why) {
  return Error(Reason::kIoError, "cannot listen on {}: {}", Quote(address),
               why);
}

absl::Status CannotListen(std::string_view address, int error) {
  if (error == EADDRINUSE) return CannotListen(address, "it is in use");
  return CannotListen(address, error == EADDRNOTAVAIL
                                   ? "it is not an address of this host"
                                   : std::generic_category().message(error));
}

// Whether the server that made this socket has gone.
bool IsAbandoned(const sockaddr_un& name) {
  struct stat info{};
  if (lstat(name.sun_path, &info) != 0 || !S_ISSOCK(info.st_mode)) return false;
  const File probe(socket(AF_UNIX, SOCK_STREAM | kSocketFlags, 0), "socket");
  return connect(probe.fd(), reinterpret_cast<const sockaddr*>(&name),
                 sizeof(name)) != 0 &&
         errno == ECONNREFUSED;
}

}  // namespace

// Connections may use half of the descriptors; packs and leases need the rest.
size_t ConnectionLimit(int wanted, int ports) {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  const rlim_t limit = std::min<rlim_t>(wanted, files.rlim_cur / 2 / ports);
  if (std::cmp_less(limit, wanted)) {
    Log(LogLevel::kWarning,
        "only {} files may be open, so --max-connections is {}", files.rlim_cur,
        limit);
  }
  return limit;
}

absl::StatusOr<std::unique_ptr<Listener>> Listener::Bind(
    const ListenOptions& options) {
  std::unique_ptr<Listener> listener(new Listener(options));
  if (listener->stop_.fd() < 0) return CannotListen(options.address, errno);
  TK_RETURN_IF_ERROR(options.address.starts_with("unix:")
                         ? listener->BindUnix()
                         : listener->BindTcp());
  return listener;
}

Listener::Listener(const ListenOptions& options)
    : address_(options.address),
      limit_(options.max_connections),
      stall_timeout_(options.stall_timeout),
      stop_(eventfd(0, EFD_CLOEXEC), "eventfd") {}

Listener::~Listener() {
  if (thread_.joinable()) {
    eventfd_write(stop_.fd(), 1);
    thread_.join();
  }
  if (!unix_path_.empty()) unlink(unix_path_.c_str());
}

absl::Status Listener::BindUnix() {
  std::string path = address_.substr(address_.starts_with("unix://") ? 7 : 5);
  sockaddr_un name{.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof(name.sun_path)) {
    return CannotListen(address_, "a socket's path has 1 to 107 bytes");
  }
  path.copy(name.sun_path, path.size());
  if (IsAbandoned(name)) unlink(path.c_str());
  const int error =
      ListenOn(reinterpret_cast<sockaddr&>(name), sizeof(name), sockets_);
  if (error != 0) return CannotListen(address_, error);
  unix_path_ = std::move(path);
  return absl::OkStatus();
}

absl::Status Listener::BindTcp() {
  const size_t colon = address_.rfind(':');
  std::string host = address_.substr(0, colon);
  if (host.starts_with('[')) host = host.substr(1, host.size() - 2);
  // Either wildcard listens on both IPv4 and IPv6, if the host has both.
  if (host == "0.0.0.0" || host == "::") {
    const File ipv6(socket(AF_INET6, SOCK_STREAM | kSocketFlags, 0), "socket");
    host = ipv6.fd() < 0 ? "0.0.0.0" : "::";
  }
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(
          host.c_str(), address_.substr(colon + 1).c_str(), &hints, &first)) {
    return CannotListen(address_, gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first,
                                                             freeaddrinfo);
  in_port_t port = PortIn(*first->ai_addr);
  std::vector<std::string_view> bound;  // A hosts file may have repeats.
  int error = 0;
  for (addrinfo* at = first; at != nullptr; at = at->ai_next) {
    PortIn(*at->ai_addr) = port;
    const std::string_view bytes(reinterpret_cast<char*>(at->ai_addr),
                                 at->ai_addrlen);
    if (std::ranges::find(bound, bytes) != bound.end()) continue;
    error = ListenOn(*at->ai_addr, at->ai_addrlen, sockets_);
    if (error == EADDRINUSE) return CannotListen(address_, error);
    if (error != 0) continue;  // Such as ::1, where IPv6 is off.
    getsockname(sockets_.back().fd(), at->ai_addr, &at->ai_addrlen);
    port = PortIn(*at->ai_addr);
    bound.push_back(bytes);
  }
  if (sockets_.empty()) return CannotListen(address_, error);
  address_ = fmt::format("{}:{}", address_.substr(0, colon), ntohs(port));
  return absl::OkStatus();
}

void Listener::Start(Serve serve) {
  thread_ = std::thread([this, serve = std::move(serve)] { Run(serve); });
}

void Listener::Run(const Serve& serve) {
  std::vector<pollfd> watched;
  watched.reserve(sockets_.size() + 1);
  for (const File& socket : sockets_) watched.push_back({socket.fd(), POLLIN});
  watched.push_back({stop_.fd(), POLLIN});
  while (watched.back().revents == 0) {
    if (poll(watched.data(), watched.size(), -1) < 0) {
      absl::SleepFor(kPauseWithoutDescriptors);
      continue;
    }
    for (size_t i = 0; i < sockets_.size(); ++i) {
      if (watched[i].revents != 0) AcceptFrom(sockets_[i], serve);
    }
  }
}

void Listener::AcceptFrom(const File& socket, const Serve& serve) {
  const int fd = accept4(socket.fd(), nullptr, nullptr, kSocketFlags);
  if (fd < 0) {
    if (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED) return;
    warnings_.Warn(MessageOf(ErrnoError("take a connection on", address_)));
    absl::SleepFor(kPauseWithoutDescriptors);
    return;
  }
  served_.erase(fd);
  // Drop a connection that a port check has reset, or gRPC would warn of it.
  if (pollfd state{fd, 0}; poll(&state, 1, 0) > 0) {
    close(fd);
    return;
  }
  if (!HasRoom()) {
    warnings_.Warn(fmt::format(
        "closed a new connection: {} are open (--max-connections)", limit_));
    close(fd);
    return;
  }
  served_[fd] = InodeOf(fd);
  if (unix_path_.empty()) {
    SetSocketOption(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    // gRPC ends even a cancelled call only once its last write has left, so the
    // kernel must break the connection of a peer that is frozen or gone.
    SetSocketOption(
        fd, IPPROTO_TCP, TCP_USER_TIMEOUT,
        static_cast<int>(std::clamp<int64_t>(
            absl::ToInt64Milliseconds(stall_timeout_), 1, INT_MAX)));
  }
  serve(socket.fd(), fd);
}

bool Listener::HasRoom() {
  if (served_.size() < limit_) return true;
  if (absl::AbsDuration(absl::Now() - counted_) >
      kRecountPausePerConnection * limit_) {
    absl::erase_if(served_, [](const auto& entry) {
      return InodeOf(entry.first) != entry.second;
    });
    counted_ = absl::Now();
  }
  return served_.size() < limit_;
}

}  // namespace tensorkeep
