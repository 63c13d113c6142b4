// Idempotency keys. A write leaves a receipt in its own transaction, so a
// repeat finds the first answer whether or not that answer ever arrived.

#ifndef TENSORKEEP_STORAGE_VERSIONS_RECEIPTS_H_
#define TENSORKEEP_STORAGE_VERSIONS_RECEIPTS_H_

#include <string>

#include "google/protobuf/message_lite.h"
#include "tensorkeep/storage/store/store.h"

namespace tensorkeep {

inline constexpr absl::Duration kReceiptLifetime = absl::Hours(1);

// Equal for equal messages of one type, within one build.
std::string CanonicalBytes(const google::protobuf::MessageLite& message);

// Runs `body`, which fills `response`, unless `key` has a receipt; then that
// fills it. `fingerprint` stands for the request: kKeyReused if it differs. An
// empty key leaves no receipt. Each namespace has keys of its own.
absl::Status Once(Transaction& txn, std::string_view space,
                  const std::string& key, const Digest& fingerprint,
                  google::protobuf::MessageLite& response,
                  absl::FunctionRef<absl::Status()> body,
                  absl::Duration lifetime = kReceiptLifetime);

// One durable transaction for a request with an idempotency key.
template <typename Response, typename Request>
absl::StatusOr<Response> WriteOnce(
    Store& store, std::string_view space, const Request& request,
    absl::FunctionRef<absl::Status(Transaction&, Response&)> body) {
  const Digest fingerprint = Digest::Of(CanonicalBytes(request));
  Response response;
  absl::Status status =
      store.catalog().Write(Lock::All(), [&](Transaction& txn) {
        return Once(txn, space, request.idempotency_key(), fingerprint,
                    response, [&] { return body(txn, response); });
      });
  if (!status.ok()) return status;
  return response;
}

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_VERSIONS_RECEIPTS_H_
