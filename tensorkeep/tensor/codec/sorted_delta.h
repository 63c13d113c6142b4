// A delta of floats, sorted by the exponents of its base.
//
// Training moves all weights by similar amounts. A small weight then moves by
// many steps of its last bit, and a large one seldom by any. So the elements
// fall into *classes* by their base's exponent, and each class is coded alone.
// docs/internals/storage-format.md defines it. All functions are thread-safe.

#ifndef TENSORKEEP_TENSOR_CODEC_SORTED_DELTA_H_
#define TENSORKEEP_TENSOR_CODEC_SORTED_DELTA_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "tensorkeep/base/record.h"
#include "tensorkeep/tensor/codec/codec.h"
#include "tensorkeep/tensor/codec/instructions.h"

namespace tensorkeep::codec {

// Whether it is laid out as bfloat16, float16 or float32 is.
bool HasExponent(Element element);

// `changed` and `steps` are what Subtract gave for `base`, which is one or more
// whole elements that have exponents, of up to kMaxChunkBytes. `steps` has room
// for one more.
void WriteSorted(Element element, std::string_view base,
                 std::string_view changed, const char* steps,
                 std::string& frame,
                 Instructions instructions = Instructions::kFastest);

// Applies it to the base in `elements`. If it is malformed, that fails `frame`,
// and leaves them with any values.
void ApplySorted(Element element, RecordReader& frame, std::span<char> elements,
                 Instructions instructions = Instructions::kFastest);

}  // namespace tensorkeep::codec

#endif  // TENSORKEEP_TENSOR_CODEC_SORTED_DELTA_H_
