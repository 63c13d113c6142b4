#include "tensorkeep/server/memory/trays.h"

#include <fcntl.h>
#include "tensorkeep/base/error.h"
#include "tensorkeep/tensor/shared_buffer.h"

namespace tensorkeep {

// A page that the client left out is made by the server's write, and counts
// against the server's memory for as long as it lasts.
ClientTray::~ClientTray() {
  fallocate(memory_.fd(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
            kTrayBytes);
}

bool ClientTray::Lay(uint64_t offset, std::string_view bytes) const {
  return offset + bytes.size() <= kTrayBytes &&
         memory_.WriteAt(offset, bytes).ok();
}

absl::StatusOr<Bytes> ClientTray::Take(uint64_t offset, size_t size) const {
  TK_ASSIGN_OR_RETURN(const Buffer copy, HostDevice().Allocate(size));
  if (memory_.ReadAt(offset, copy.span()).value_or(0) == size)
    return copy.bytes();
  return Error(Reason::kInvalidRequest,
               "the tray has no {} bytes to read at offset {}", size, offset);
}

// A client that leaves these unread only holds itself up.
void ClientTray::Release() const {
  SendPacket(*socket_, "taken").IgnoreError();
}

// The proof shows the client that this socket is its server's, before it parts
// with its memory.
class Trays::Handshake final : public TicketDesk::Claim {
 public:
  Handshake(std::shared_ptr<Table> table, const Digest& key, std::string proof)
      : table_(std::move(table)), key_(key), proof_(std::move(proof)) {}
  ~Handshake() override {
    const absl::MutexLock lock(&table_->mutex);
    table_->trays.erase(key_);
  }

  Next Take(const std::shared_ptr<const File>& socket, Packet packet) override {
    if (!proof_.empty())
      return SendPacket(*socket, std::exchange(proof_, {})).ok() ? Next::kListen
                                                                 : Next::kEnd;
    if (packet.handles.size() != 1 ||
        !IsWritableMemory(packet.handles.front(), kTrayBytes))
      return Next::kEnd;
    const absl::MutexLock lock(&table_->mutex);
    table_->trays[key_] = std::make_shared<const ClientTray>(
        std::move(packet.handles.front()), socket);
    return SendPacket(*socket, "ok").ok() ? Next::kStay : Next::kEnd;
  }

 private:
  const std::shared_ptr<Table> table_;
  const Digest key_;
  std::string proof_;  // Until it is sent.
};

void Trays::SetAddress(std::string_view address) {
  const absl::MutexLock lock(&table_->mutex);
  table_->port =
      address.starts_with("unix") ? "" : address.substr(address.rfind(':') + 1);
}

absl::StatusOr<v1::OpenTrayResponse> Trays::Open(
    const v1::OpenTrayRequest& request) {
  v1::OpenTrayResponse response;
  if (!desk_.is_open() || boot_id_.empty() || request.boot_id() != boot_id_)
    return response;
  const std::string name = TicketDesk::NewTicket();
  const Digest key = Digest::Of(name);
  {
    const absl::MutexLock lock(&table_->mutex);
    if (request.port() != table_->port || table_->trays.size() >= max_trays_)
      return response;
    table_->trays[key] = nullptr;
  }
  response.set_socket(desk_.address());
  response.set_tray(name);
  response.set_proof(TicketDesk::NewTicket());
  desk_.Offer(name, std::make_unique<Handshake>(table_, key, response.proof()));
  return response;
}

std::shared_ptr<const ClientTray> Trays::Find(const std::string& name) {
  if (name.empty()) return nullptr;
  const Digest key = Digest::Of(name);
  const absl::MutexLock lock(&table_->mutex);
  const auto found = table_->trays.find(key);
  return found == table_->trays.end() ? nullptr : found->second;
}

}  // namespace tensorkeep
