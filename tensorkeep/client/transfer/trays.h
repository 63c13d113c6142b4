// Getting a tray, and taking turns on it with the server.

#ifndef TENSORKEEP_CLIENT_TRANSFER_TRAYS_H_
#define TENSORKEEP_CLIENT_TRANSFER_TRAYS_H_

#include <memory>
#include <optional>
#include "tensorkeep/client/net/operation.h"
#include "tensorkeep/rpc/tray.h"

namespace tensorkeep::client {

// A spare tray, or a new one if that pays. Null if the bytes should go through
// the socket. Give it back to the connection's pool.
std::unique_ptr<Tray> TakeTray(Operation& operation);

// Whether TakeTray gives one just now.
bool CanUseTray(Operation& operation);

// Deals out a tray to the messages of one Write stream, a slot each.
class TraySlots {
 public:
  static constexpr size_t kSlotBytes = 2 * kMiB;

  explicit TraySlots(Operation& operation)
      : pool_(operation.connection().trays()), tray_(TakeTray(operation)) {}
  ~TraySlots();

  // Null if there is none.
  const Tray* tray() const { return tray_.get(); }

  // The offset of the next message's slot. Nullopt if the server does not free
  // one soon: the message then goes through the socket, which finds out why.
  std::optional<size_t> Next();

  // Call it once the stream has succeeded.
  void Finish();

 private:
  bool AwaitRelease(absl::Duration timeout);

  TrayPool& pool_;
  std::unique_ptr<Tray> tray_;
  uint64_t dealt_ = 0;
  uint64_t released_ = 0;
};

}  // namespace tensorkeep::client

#endif  // TENSORKEEP_CLIENT_TRANSFER_TRAYS_H_
