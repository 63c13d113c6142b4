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

// A durable transaction for each step of a request with an idempotency key.
// A step adds to the response of those before it, and the last leaves the
// receipt.
template <typename Response, typename Request>
absl::StatusOr<Response> WriteInSteps(
    Store& store, std::string_view space, const Request& request, size_t steps,
    absl::FunctionRef<absl::Status(Transaction&, size_t step, Response&)>
        body) {
  const Digest fingerprint = Digest::Of(CanonicalBytes(request));
  Response response;
  bool repeat = false;
  for (size_t step = 0; step < steps && !repeat; ++step) {
    const Response before = response;
    TK_RETURN_IF_ERROR(
        store.catalog().Write(Lock::Of(space), [&](Transaction& txn) {
          Receipts receipts(txn, space, {request.idempotency_key()});
          TK_ASSIGN_OR_RETURN(repeat,
                              receipts.Replay(0, fingerprint, response));
          if (repeat) return absl::OkStatus();
          response = before;  // The transaction may have run before.
          TK_RETURN_IF_ERROR(body(txn, step, response));
          if (step + 1 == steps) receipts.Add(0, fingerprint, response);
          receipts.Save();
          return absl::OkStatus();
        }));
  }
  return response;
}

// The same, in one step.
template <typename Response, typename Request>
absl::StatusOr<Response> WriteOnce(
    Store& store, std::string_view space, const Request& request,
    absl::FunctionRef<absl::Status(Transaction&, Response&)> body) {
  return WriteInSteps<Response>(
      store, space, request, 1,
      [&](Transaction& txn, size_t /*step*/, Response& response) {
        return body(txn, response);
      });
}

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_VERSIONS_RECEIPTS_H_
