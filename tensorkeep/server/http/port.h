// Serves HTTP on one address.

#ifndef TENSORKEEP_SERVER_HTTP_PORT_H_
#define TENSORKEEP_SERVER_HTTP_PORT_H_

#include <memory>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "tensorkeep/base/executor.h"
#include "tensorkeep/server/core/certificates.h"
#include "tensorkeep/server/core/listener.h"
#include "tensorkeep/server/http/exchange.h"

namespace tensorkeep::http {

// Each connection has a thread while it is open, so neither a slow handler nor
// a silent peer holds up another. Not thread-safe.
class Port {
 public:
  struct Options {
    ListenOptions listen;
    absl::Duration idle_timeout;
    const Certificates* certificates = nullptr;  // Null for plain HTTP.
  };

  // Fails as Listener::Bind does.
  static absl::StatusOr<std::unique_ptr<Port>> Start(Options options,
                                                     Handler handler);

  // Cuts the connections, and waits for their handlers.
  ~Port();

  // The address, with the port that was chosen.
  const std::string& address() const { return address_; }

  // Takes no more requests, and lets those under way go on.
  void Close();

  // Call Close first. Returns once those have ended, or after `timeout`.
  void Drain(absl::Duration timeout);

 private:
  Port(Options options, Handler handler)
      : options_(std::move(options)), handler_(std::move(handler)) {}

  void Accept(int fd);
  void Serve(int fd);
  bool SetBusy(int fd, bool busy);

  const Options options_;
  const Handler handler_;
  std::string address_;
  absl::Mutex mutex_;
  // The open sockets, and whether each is within a request.
  absl::flat_hash_map<int, bool> busy_ ABSL_GUARDED_BY(mutex_);
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
  Executor threads_{options_.listen.max_connections};
  std::unique_ptr<Listener> listener_;
};

}  // namespace tensorkeep::http

#endif  // TENSORKEEP_SERVER_HTTP_PORT_H_
