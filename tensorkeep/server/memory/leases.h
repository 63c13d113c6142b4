// Lends resident weight sets to processes on the same host.

#ifndef TENSORKEEP_SERVER_MEMORY_LEASES_H_
#define TENSORKEEP_SERVER_MEMORY_LEASES_H_

#include <memory>

#include <atomic>
#include "tensorkeep/server/memory/residency.h"
#include "tensorkeep/server/memory/ticket_desk.h"

namespace tensorkeep {

// Attach returns a ticket, which the client trades for handles at the desk.
// That connection is the lease. Attached processes keep their memory when the
// server ends. Thread-safe.
class Leases {
 public:
  // `residency` must outlive `desk`. If that is closed, Attach fails with
  // kCannotAttach.
  Leases(Residency& residency, TicketDesk& desk)
      : residency_(residency), desk_(desk) {}

  // Implements the API's Attach.
  absl::StatusOr<v1::AttachResponse> Attach(const v1::AttachRequest& request,
                                            const CancelCheck& cancel_check);

 private:
  class Lease;

  struct Counts {
    std::atomic<size_t> all = 0;
    std::atomic<size_t> taken = 0;  // Those whose tickets were shown.
  };

  Residency& residency_;
  TicketDesk& desk_;
  const size_t max_leases_ = DescriptorShare();  // Tickets count too.
  const std::shared_ptr<Counts> counts_ = std::make_shared<Counts>();
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_MEMORY_LEASES_H_
