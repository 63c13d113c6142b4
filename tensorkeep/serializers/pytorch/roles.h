// What each value of a pickle is to someone who looks for tensors. All
// functions are pure.

#ifndef TENSORKEEP_SERIALIZERS_PYTORCH_ROLES_H_
#define TENSORKEEP_SERIALIZERS_PYTORCH_ROLES_H_

#include <cstdint>
#include <optional>
#include <string>
#include "tensorkeep/serializers/pytorch/pickle.h"

namespace tensorkeep::pytorch {

enum class Role : uint8_t {
  kPlain,
  kContainer,  // A list, tuple or dict.
  kTensor,     // One of torch's, or a NumPy array.
  kWrapper,    // A tensor of a subclass, which has its values in attributes.
  kModule,     // A torch.nn.Module.
  kScriptModule,
  kObject,  // Of any other class.
};

// The value within, for one that only wraps another: an enum, a torch.Size, a
// node of OmegaConf. Any other as it is.
const Value& Unwrapped(const Value& value);

Role RoleOf(const Value& value);

// As Python's str() gives it, for a scalar, a path or a few numbers.
std::optional<std::string> TextOf(const Value& value);

}  // namespace tensorkeep::pytorch

#endif  // TENSORKEEP_SERIALIZERS_PYTORCH_ROLES_H_
