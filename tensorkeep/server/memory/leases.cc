#include "tensorkeep/server/memory/leases.h"

#include <utility>
#include <vector>

#include "tensorkeep/base/error.h"
#include "tensorkeep/rpc/handle_socket.h"

namespace tensorkeep {

class Leases::Lease final : public TicketDesk::Claim {
 public:
  Lease(Placement placement, std::shared_ptr<Counts> counts)
      : placement_(std::move(placement)), counts_(std::move(counts)) {
    ++counts_->all;
  }
  ~Lease() override {
    if (taken_) --counts_->taken;
    --counts_->all;
  }

  Next Take(const std::shared_ptr<const File>& socket,
            Packet /*ticket*/) override {
    taken_ = true;
    ++counts_->taken;
    std::vector<int> handles;
    handles.reserve(placement_.images.size());
    for (const DeviceCache::CachePin& cache_pin : placement_.images)
      handles.push_back(cache_pin.image().handle().fd());
    return SendPacket(*socket, "ok", handles).ok() ? Next::kStay : Next::kEnd;
  }

 private:
  const Placement placement_;
  const std::shared_ptr<Counts> counts_;
  bool taken_ = false;
};

absl::StatusOr<v1::AttachResponse> Leases::Attach(
    const v1::AttachRequest& request, const CancelCheck& cancel_check) {
  if (!desk_.is_open()) {
    return Error(Reason::kCannotAttach,
                 "the server runs with --attach-socket off");
  }
  TK_ASSIGN_OR_RETURN(Placement placement,
                      residency_.Place({request.ref(),
                                        request.set(),
                                        request.device(),
                                        DeviceCache::Use::kLease,
                                        {request.saved_devices().begin(),
                                         request.saved_devices().end()}},
                                       cancel_check));
  v1::AttachResponse response;
  *response.mutable_version() = placement.version;
  response.set_socket(desk_.address());
  response.set_ticket(TicketDesk::NewTicket());
  for (const DeviceCache::CachePin& cache_pin : placement.images) {
    const Buffer& buffer = cache_pin.image().buffer();
    v1::Segment& segment = *response.add_segments();
    segment.set_device(buffer.device().name());
    segment.set_device_identity(buffer.device().identity());
    segment.set_size(buffer.size());
  }
  const std::vector<uint32_t> blob_images =
      std::exchange(placement.blob_images, {});
  response.mutable_blob_segments()->Add(blob_images.begin(), blob_images.end());
  response.mutable_notices()->Add(placement.notices.begin(),
                                  placement.notices.end());

  auto lease = std::make_unique<Lease>(std::move(placement), counts_);
  // Waiting for a lease could hang, since it may last as long as its process.
  // Waiting for a ticket is worthwhile: it is redeemed or expires in seconds.
  if (counts_->taken >= max_leases_) {
    return Error(Reason::kLimitExceeded,
                 "the server is at its limit of {} attachments; free attached "
                 "tensors, or load instead",
                 max_leases_);
  }
  if (counts_->all > max_leases_) {
    return Error(Reason::kOverloaded,
                 "the last of the server's {} attachments are on offer to "
                 "other processes; try again",
                 max_leases_);
  }
  desk_.Offer(response.ticket(), std::move(lease));
  return response;
}

}  // namespace tensorkeep
