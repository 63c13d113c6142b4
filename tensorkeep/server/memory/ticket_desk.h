// The server's Unix socket. A call of the API, whose rights are checked, gives
// out a ticket; a process on the same host then shows it here, where handles
// can pass.

#ifndef TENSORKEEP_SERVER_MEMORY_TICKET_DESK_H_
#define TENSORKEEP_SERVER_MEMORY_TICKET_DESK_H_

#include <list>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include "absl/synchronization/mutex.h"
#include "tensorkeep/base/digest.h"
#include "tensorkeep/rpc/handle_socket.h"

namespace tensorkeep {

// Thread-safe.
class TicketDesk {
 public:
  // What a ticket stands for. It lives until the ticket expires, or else as
  // long as the connection that showed it: the kernel closes that when the last
  // process that has it ends, however it ends.
  class Claim {
   public:
    enum class Next : uint8_t { kListen, kStay, kEnd };

    virtual ~Claim() = default;

    // Takes a packet, the first of which is the ticket. It must not block.
    virtual Next Take(const std::shared_ptr<const File>& socket,
                      Packet packet) = 0;
  };

  // `address` goes to ListenForHandles; if it is empty, the desk is closed.
  // kIoError if it cannot listen.
  static absl::StatusOr<std::unique_ptr<TicketDesk>> Start(
      const std::string& address);

  ~TicketDesk();

  bool is_open() const { return listener_.fd() >= 0; }
  const std::string& address() const { return listener_.path(); }

  // A secret, which Offer takes.
  static std::string NewTicket();
  void Offer(const std::string& ticket, std::unique_ptr<Claim> claim);

 private:
  struct Unclaimed {
    std::unique_ptr<Claim> claim;
    absl::Time deadline;
  };

  struct Visitor {
    std::shared_ptr<const File> socket;
    absl::Time deadline;  // By when its claim must be settled.
    std::unique_ptr<Claim> claim;
    bool settled = false;
  };

  TicketDesk() = default;

  void Serve();
  void Accept();
  bool Listen(Visitor& visitor);

  File listener_;
  File stop_;
  std::list<Visitor> visitors_;  // Used only by `thread_`.

  absl::Mutex mutex_;
  // By the hash of the ticket.
  std::map<Digest, Unclaimed> offers_ ABSL_GUARDED_BY(mutex_);
  std::thread thread_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_MEMORY_TICKET_DESK_H_
