#include "tensorkeep/client/net/packets.h"

#include <poll.h>
#include "tensorkeep/base/error.h"

namespace tensorkeep::client {

bool PollForPacket(const File& socket, absl::Duration timeout) {
  pollfd answer{.fd = socket.fd(), .events = POLLIN};
  return poll(&answer, 1,
              static_cast<int>(absl::ToInt64Milliseconds(timeout))) > 0;
}

absl::StatusOr<Packet> AwaitPacket(Operation& operation, const File& socket) {
  for (const Stopwatch waiting; !PollForPacket(socket, kCheckInterval);) {
    TK_RETURN_IF_ERROR(operation.Check());
    if (waiting.elapsed() > operation.connection().options().stall_timeout) {
      return Error(Reason::kInterrupted, "the server's attach socket stalled");
    }
  }
  TK_ASSIGN_OR_RETURN(Packet packet, ReceivePacket(socket));
  if (packet.text.empty()) {
    return Error(Reason::kInterrupted, "the server did not honour its ticket");
  }
  return packet;
}

}  // namespace tensorkeep::client
