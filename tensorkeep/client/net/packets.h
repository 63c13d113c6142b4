// Waiting for the server's packets on its Unix socket.

#ifndef TENSORKEEP_CLIENT_NET_PACKETS_H_
#define TENSORKEEP_CLIENT_NET_PACKETS_H_

#include "tensorkeep/client/net/operation.h"
#include "tensorkeep/rpc/handle_socket.h"

namespace tensorkeep::client {

// Whether a packet comes, or the socket closes, within `timeout`.
bool PollForPacket(const File& socket, absl::Duration timeout);

// Fails as Operation::Check does, or with kInterrupted if the server stalls or
// closes the socket.
absl::StatusOr<Packet> AwaitPacket(Operation& operation, const File& socket);

}  // namespace tensorkeep::client

#endif  // TENSORKEEP_CLIENT_NET_PACKETS_H_
