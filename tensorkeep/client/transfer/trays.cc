#include "tensorkeep/client/transfer/trays.h"

#include <utility>
#include "tensorkeep/base/error.h"
#include "tensorkeep/client/net/call.h"
#include "tensorkeep/client/net/packets.h"
#include "tensorkeep/v1/memory.pb.h"

namespace tensorkeep::client {
namespace {

constexpr size_t kTraySlots = kTrayBytes / TraySlots::kSlotBytes;

absl::StatusOr<std::unique_ptr<Tray>> MakeTray(Operation& operation) {
  v1::OpenTrayRequest request;
  request.set_boot_id(BootId());
  request.set_port(operation.connection().replicas().first().port);
  v1::OpenTrayResponse offer;
  TK_RETURN_IF_ERROR(Call(operation, "OpenTray", request, offer));
  if (offer.tray().empty()) return nullptr;

  TK_ASSIGN_OR_RETURN(File socket, ConnectForHandles(offer.socket()));
  TK_RETURN_IF_ERROR(SendPacket(socket, offer.tray()));
  TK_ASSIGN_OR_RETURN(const Packet proof, AwaitPacket(operation, socket));
  if (proof.text != offer.proof()) return nullptr;
  TK_ASSIGN_OR_RETURN(const SharedBuffer memory,
                      MakeWritableMemory(kTrayBytes));
  const int handle = memory.handle.fd();
  TK_RETURN_IF_ERROR(SendPacket(socket, "tray", {&handle, 1}));
  TK_RETURN_IF_ERROR(AwaitPacket(operation, socket).status());
  return std::make_unique<Tray>(
      Tray{offer.tray(), std::move(socket), memory.buffer});
}

}  // namespace

std::unique_ptr<Tray> TakeTray(Operation& operation) {
  const Replicas& replicas = operation.connection().replicas();
  // A tray is one server's, and the lanes go to different replicas.
  if (replicas.count() > 1 || MayUseProxy(replicas.first())) return nullptr;
  TrayPool& pool = operation.connection().trays();
  std::unique_ptr<Tray> tray = pool.Take();
  if (tray != nullptr || !pool.ShouldMake()) return tray;
  absl::StatusOr<std::unique_ptr<Tray>> made = MakeTray(operation);
  if (made.ok() && *made != nullptr) return *std::move(made);
  if (!WasCutShort(made.status())) pool.NoteRefusal();
  return nullptr;
}

bool CanUseTray(Operation& operation) {
  std::unique_ptr<Tray> tray = TakeTray(operation);
  if (tray == nullptr) return false;
  operation.connection().trays().Return(std::move(tray));
  return true;
}

// A stream that never got at its tray may have been led to another server, as
// a balancer does. The retry then goes through the socket.
TraySlots::~TraySlots() {
  if (tray_ != nullptr && dealt_ > 0 && released_ == 0 &&
      !AwaitRelease(absl::ZeroDuration()))
    pool_.NoteRefusal();
}

std::optional<size_t> TraySlots::Next() {
  if (tray_ == nullptr ||
      (dealt_ - released_ == kTraySlots && !AwaitRelease(kCheckInterval)))
    return std::nullopt;
  return dealt_++ % kTraySlots * kSlotBytes;
}

void TraySlots::Finish() {
  while (released_ < dealt_) {
    if (!AwaitRelease(absl::ZeroDuration())) return;
  }
  pool_.Return(std::move(tray_));
}

bool TraySlots::AwaitRelease(absl::Duration timeout) {
  if (!PollForPacket(tray_->socket, timeout)) return false;
  const absl::StatusOr<Packet> packet = ReceivePacket(tray_->socket);
  if (!packet.ok() || packet->text.empty()) return false;
  ++released_;
  return true;
}

}  // namespace tensorkeep::client
