// The calls that would rebuild a tensor, which may wrap one another.

#ifndef TENSORKEEP_SERIALIZERS_PYTORCH_REBUILD_H_
#define TENSORKEEP_SERIALIZERS_PYTORCH_REBUILD_H_

#include <optional>
#include <span>
#include <string_view>
#include <vector>
#include "tensorkeep/serializers/pytorch/globals.h"
#include "tensorkeep/serializers/pytorch/pickle.h"

namespace tensorkeep::pytorch {

// The innermost call, and what the ones around it add. It points into the
// pickle.
struct Rebuild {
  static Rebuild Of(const Value& outermost);

  // Whether its arguments begin with a storage, an offset, a shape and strides.
  bool is_view() const;

  Maker maker = Maker::kOther;
  std::span<const Value* const> arguments;
  std::optional<std::string_view> device;
  std::optional<DType> device_dtype;
  const Value* attributes = nullptr;  // As the state of an object; may be null.
};

}  // namespace tensorkeep::pytorch

#endif  // TENSORKEEP_SERIALIZERS_PYTORCH_REBUILD_H_
