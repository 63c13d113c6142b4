// Nested Python containers and objects as dotted names.

#ifndef TENSORKEEP_SERIALIZERS_PYTORCH_FLATTEN_H_
#define TENSORKEEP_SERIALIZERS_PYTORCH_FLATTEN_H_

#include <set>
#include <string>
#include <string_view>
#include <vector>
#include "absl/status/statusor.h"
#include "tensorkeep/serializers/findings.h"
#include "tensorkeep/serializers/pytorch/pickle.h"

namespace tensorkeep::pytorch {

struct NamedTensor {
  std::string name;  // Not always distinct, nor one that a blob can have.
  const Value* call = nullptr;  // What makes it.
};

// It points into its pickle.
struct Flattened {
  std::vector<NamedTensor> tensors;  // The shallowest first.
  // The keys of their storages, and of those that a module marks as not saved.
  std::set<std::string_view> storages;
};

struct Naming {
  std::string_view name;   // Of the pickle's value, if it is a lone tensor.
  bool is_prefix = false;  // Whether all other names begin with it too.
};

// Plain values go to `findings`, the shallowest first. kDamagedFile for
// references that multiply, and for containers that hold themselves or nest too
// deep. Objects often refer back to their owners, so there a cycle is only cut.
absl::StatusOr<Flattened> Flatten(const Pickle& pickle, const Naming& naming,
                                  Findings& findings, Heap& heap);

}  // namespace tensorkeep::pytorch

#endif  // TENSORKEEP_SERIALIZERS_PYTORCH_FLATTEN_H_
