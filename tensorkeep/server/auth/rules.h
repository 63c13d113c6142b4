// The rights that each method of the API requires of its caller.

#ifndef TENSORKEEP_SERVER_AUTH_RULES_H_
#define TENSORKEEP_SERVER_AUTH_RULES_H_

#include <map>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "google/protobuf/message.h"
#include "tensorkeep/rpc/credentials/token_file.h"
#include "tensorkeep/storage/store/store.h"

namespace tensorkeep {

// Checks one call against its caller's token. Each check fails with
// kPermissionDenied, in the same way whether or not the thing exists, or with
// the error of a malformed name. Not thread-safe.
class Access {
 public:
  Access(Store& store, const Token& token) : store_(store), token_(token) {}

  absl::Status OnNamespace(Right right, std::string_view space) const;
  absl::Status OnRef(Right right, std::string_view ref) const;
  absl::Status OnServer(Right right) const;

  // Requires `right` on the upload's namespace, and leave to move its tag. An
  // unknown id passes, for the handler to report: ids are random, so it cannot
  // become valid later.
  absl::Status OnUpload(Right right, const std::string& upload_id);

 private:
  Store& store_;
  const Token& token_;
  std::string allowed_upload_;
};

struct Rule {
  using Message = google::protobuf::Message;

  // Runs for each message of the request, before the handler sees it.
  absl::Status (*check)(Access&, const Message& request);

  // A list shows the namespaces on which the caller has this right.
  Right to_see = Right::kRead;

  // For a stream with no end: the check runs again for each response.
  bool endless = false;
};

// Keyed by the method's name.
using Rules = std::map<std::string, Rule>;

// With `trust_gpu_readers`, attaching on a GPU needs only read rights.
Rules ApiRules(bool trust_gpu_readers);

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_AUTH_RULES_H_
