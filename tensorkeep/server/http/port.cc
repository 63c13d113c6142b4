#include "tensorkeep/server/http/port.h"

#include <sys/socket.h>

#include <algorithm>

#include "tensorkeep/base/error.h"
#include "tensorkeep/server/http/connection.h"

namespace tensorkeep::http {
namespace {

constexpr absl::Duration kMaxHeadTime = absl::Seconds(10);

}  // namespace

absl::StatusOr<std::unique_ptr<Port>> Port::Start(Options options,
                                                  Handler handler) {
  std::unique_ptr<Port> port(new Port(std::move(options), std::move(handler)));
  TK_ASSIGN_OR_RETURN(port->listener_, Listener::Bind(port->options_.listen));
  port->address_ = port->listener_->address();
  port->listener_->Start(
      [self = port.get()](int /*listening*/, int fd) { self->Accept(fd); });
  return port;
}

Port::~Port() {
  Close();
  const absl::MutexLock lock(&mutex_);
  for (const auto& [fd, busy] : busy_) shutdown(fd, SHUT_RDWR);
}

void Port::Close() {
  listener_.reset();
  const absl::MutexLock lock(&mutex_);
  closed_ = true;
  for (const auto& [fd, busy] : busy_) {
    if (!busy) shutdown(fd, SHUT_RD);
  }
}

void Port::Drain(absl::Duration timeout) {
  const auto none = [this]() ABSL_NO_THREAD_SAFETY_ANALYSIS {
    return busy_.empty();
  };
  const absl::MutexLock lock(&mutex_);
  mutex_.AwaitWithTimeout(absl::Condition(&none), timeout);
}

void Port::Accept(int fd) {
  const absl::MutexLock lock(&mutex_);
  busy_[fd] = false;
  threads_.Run([this, fd] { Serve(fd); });
}

void Port::Serve(int fd) {
  const File file(fd, "socket");
  const absl::Duration stall = options_.listen.stall_timeout;
  const Timeouts timeouts{std::min(stall, kMaxHeadTime), options_.idle_timeout,
                          stall};
  Socket socket(file);
  if (options_.certificates == nullptr ||
      socket.StartTls(*options_.certificates->current()->context, timeouts.head)
          .ok()) {
    ServeRequests(socket, timeouts, handler_,
                  [&](bool busy) { return SetBusy(fd, busy); });
  }
  // Before it is closed, after which the number may be another file's.
  const absl::MutexLock lock(&mutex_);
  busy_.erase(fd);
}

bool Port::SetBusy(int fd, bool busy) {
  const absl::MutexLock lock(&mutex_);
  busy_[fd] = busy;
  return !closed_;
}

}  // namespace tensorkeep::http
