// Idempotency keys. A write leaves a receipt in its own transaction, so a
// repeat finds the first answer whether or not that answer ever arrived.

#ifndef TENSORKEEP_STORAGE_VERSIONS_RECEIPTS_H_
#define TENSORKEEP_STORAGE_VERSIONS_RECEIPTS_H_

#include <string>

#include <vector>
#include "google/protobuf/message_lite.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/catalog/tables/receipt_table.h"
#include "tensorkeep/storage/store/store.h"

namespace tensorkeep {

inline constexpr absl::Duration kReceiptLifetime = absl::Hours(1);

// Equal for equal messages of one type, within one build.
std::string CanonicalBytes(const google::protobuf::MessageLite& message);

// The receipts of some requests in one namespace, which has keys of its own.
// It must not outlive the transaction.
class Receipts {
 public:
  // `keys` has one for each request. They differ, unless they are empty, which
  // leaves no receipt.
  Receipts(Transaction& txn, std::string_view space,
           std::vector<std::string> keys);

  // If the request has a receipt, fills `response` from it and returns true.
  // `fingerprint` stands for the request: kKeyReused if it differs.
  absl::StatusOr<bool> Replay(size_t request, const Digest& fingerprint,
                              google::protobuf::MessageLite& response) const;

  // Call Save after the last.
  void Add(size_t request, const Digest& fingerprint,
           const google::protobuf::MessageLite& response,
           absl::Duration lifetime = kReceiptLifetime);
  void Save();

 private:
  Transaction& txn_;
  const std::string prefix_;
  const std::vector<std::string> keys_;
  const Pending<std::vector<std::optional<Receipt>>> found_;
  std::vector<Receipt> added_;
};

// One durable transaction for a request with an idempotency key.
template <typename Response, typename Request>
absl::StatusOr<Response> WriteOnce(
    Store& store, std::string_view space, const Request& request,
    absl::FunctionRef<absl::Status(Transaction&, Response&)> body) {
  const Digest fingerprint = Digest::Of(CanonicalBytes(request));
  Response response;
  absl::Status status =
      store.catalog().Write(Lock::Of(space), [&](Transaction& txn) {
        Receipts receipts(txn, space, {request.idempotency_key()});
        TK_ASSIGN_OR_RETURN(const bool repeat,
                            receipts.Replay(0, fingerprint, response));
        if (repeat) return absl::OkStatus();
        response.Clear();  // The transaction may have run before.
        TK_RETURN_IF_ERROR(body(txn, response));
        receipts.Add(0, fingerprint, response);
        receipts.Save();
        return absl::OkStatus();
      });
  if (!status.ok()) return status;
  return response;
}

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_VERSIONS_RECEIPTS_H_
