// A TCP proxy on loopback that breaks connections on purpose.

#ifndef TENSORKEEP_TESTS_CLIENT_PROXY_H_
#define TENSORKEEP_TESTS_CLIENT_PROXY_H_

#include <array>
#include <cstdint>
#include <list>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

namespace tensorkeep::client {

enum Direction : uint8_t { kToServer, kToClient };

struct Fault {
  enum Kind : uint8_t {
    kCut,      // Closes the connections that are open.
    kStall,    // Stops reading from them, in this direction, for good.
    kReplace,  // Changes `from` to `to`, of the same length, in one read.
  };

  Kind kind;
  Direction direction;
  uint64_t after_bytes = 0;  // Counted from Inject, and from each strike.
  int strikes = 1;
  std::string from;
  std::string to;
};

// Thread-safe.
class Proxy {
 public:
  // `server` is "127.0.0.1:PORT".
  explicit Proxy(const std::string& server);
  ~Proxy();

  const std::string& address() const { return address_; }

  void Inject(const Fault& fault);
  int strikes() const;
  uint64_t bytes(Direction direction) const;

 private:
  struct Link {
    std::array<int, 2> sources;  // By direction.
    std::array<bool, 2> stalled{};
  };

  void Accept(uint16_t server_port);
  void Pump(Link& link, Direction direction);

  // Applies the fault to what was just read. False if it must not pass.
  bool Admit(const Link& link, Direction direction, std::span<char> data);
  void CutAll();

  int listener_;
  std::string address_;
  std::thread acceptor_;
  std::vector<std::thread> pumps_;

  mutable std::mutex mutex_;
  std::list<Link> links_;
  std::optional<Fault> fault_;
  uint64_t counted_ = 0;
  int strikes_ = 0;
  std::array<uint64_t, 2> bytes_{};
};

}  // namespace tensorkeep::client

#endif  // TENSORKEEP_TESTS_CLIENT_PROXY_H_
