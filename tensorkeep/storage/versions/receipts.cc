#include "tensorkeep/storage/versions/receipts.h"

#include <optional>
#include <tuple>

#include <algorithm>
#include <utility>
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/storage/catalog/tables/receipt_table.h"

namespace tensorkeep {

namespace {

bool IsValidKey(const std::string& key) {
  return key.size() <= kMaxWordBytes && Printable(key) == key;
}

// Empty if no request has a key.
std::vector<std::string> NamesOfReceipts(const std::string& prefix,
                                         const std::vector<std::string>& keys) {
  std::vector<std::string> names;
  if (std::ranges::all_of(keys, &std::string::empty)) return names;
  for (const std::string& key : keys)
    names.push_back(IsValidKey(key) ? prefix + key : prefix);
  return names;
}

}  // namespace

std::string CanonicalBytes(const google::protobuf::MessageLite& message) {
  std::string bytes(message.GetTypeName());
  {
    google::protobuf::io::StringOutputStream stream(&bytes);
    google::protobuf::io::CodedOutputStream coded(&stream);
    coded.SetSerializationDeterministic(true);
    std::ignore = message.SerializeToCodedStream(&coded);
  }
  return bytes;
}

Receipts::Receipts(Transaction& txn, std::string_view space,
                   std::vector<std::string> keys)
    : txn_(txn),
      prefix_(std::string(space) + '/'),
      keys_(std::move(keys)),
      found_(AskForReceipts(txn, NamesOfReceipts(prefix_, keys_))) {}

absl::StatusOr<bool> Receipts::Replay(
    size_t request, const Digest& fingerprint,
    google::protobuf::MessageLite& response) const {
  const std::string& key = keys_[request];
  if (key.empty()) return false;
  if (!IsValidKey(key)) {
    return Error(Reason::kInvalidRequest,
                 "idempotency key {} must be printable, and at most {} bytes",
                 Quote(key), kMaxWordBytes);
  }
  const std::optional<Receipt>& receipt = (*found_)[request];
  if (!receipt) return false;
  if (receipt->fingerprint == fingerprint &&
      response.ParseFromString(receipt->response))
    return true;
  return Error(Reason::kKeyReused,
               "idempotency key {} was used for a different request",
               Quote(key));
}

void Receipts::Add(size_t request, const Digest& fingerprint,
                   const google::protobuf::MessageLite& response,
                   absl::Duration lifetime) {
  if (keys_[request].empty()) return;
  added_.push_back({prefix_ + keys_[request], fingerprint,
                    response.SerializeAsString(), After(txn_.now(), lifetime)});
}

void Receipts::Save() { InsertReceipts(txn_, std::exchange(added_, {})); }

}  // namespace tensorkeep
