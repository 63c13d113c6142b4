// The Python names that checkpoints often mention, and what each stands for.
// All functions are pure.

#ifndef TENSORKEEP_SERIALIZERS_PYTORCH_GLOBALS_H_
#define TENSORKEEP_SERIALIZERS_PYTORCH_GLOBALS_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "tensorkeep/tensor/dtype.h"

namespace tensorkeep::pytorch {

// What calling a name gives.
enum class Maker : uint8_t {
  kOther,     // An object of any class.
  kTrivia,    // A value that is neither a tensor nor metadata: a set, a device.
  kMapping,   // A dict.
  kFirst,     // Its first argument, as far as we care.
  kTensor,    // (storage, offset, shape, strides)
  kTensorV2,  // (..., requires_grad, hooks[, flags])
  kTensorV3,  // (..., requires_grad, hooks, dtype[, flags])
  kQuantized,     // (..., quantizer, requires_grad, hooks)
  kParameter,     // (tensor, requires_grad, hooks[, attributes])
  kDeviceTensor,  // (tensor, dtype, device, requires_grad)
  kSubclass,      // (maker, type, the maker's arguments, attributes)
  kWrapper,       // A tensor of a subclass that has only its attributes.
  kSparse,
  kMeta,
  kNumpyArray,
  kNumpyScalar,
};

Maker MakerNamed(std::string_view name);

// Of "torch.FloatStorage" or "torch.float32"; nullopt if no tensor here has it.
// One element of torch is one block of the dtype.
std::optional<DType> DTypeOfStorage(std::string_view name);
std::optional<DType> DTypeNamed(std::string_view name);

// Whether the name only stands for data, so that it does no harm for a pickle
// to call it.
bool IsHarmless(std::string_view name);

}  // namespace tensorkeep::pytorch

#endif  // TENSORKEEP_SERIALIZERS_PYTORCH_GLOBALS_H_
