// What a lasting rule is for: a model, or "namespace/".

#ifndef TENSORKEEP_STORAGE_VERSIONS_RULE_TARGET_H_
#define TENSORKEEP_STORAGE_VERSIONS_RULE_TARGET_H_

#include <string>

#include "absl/status/status.h"
#include "tensorkeep/storage/catalog/transaction.h"
#include "tensorkeep/storage/model/scope.h"

namespace tensorkeep {

// A bare name is a model of the namespace "default". Whoever gives the name of
// a namespace most likely forgot its slash, and would think it had a rule. So
// this fails with kInvalidName if `text` is a namespace in use within `scope`.
absl::Status RefuseAmbiguousTarget(Transaction& txn, const std::string& text,
                                   const Scope& scope);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_VERSIONS_RULE_TARGET_H_
