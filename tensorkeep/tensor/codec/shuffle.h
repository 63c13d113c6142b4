// The loops of the codec. All functions are pure, take pointers of any
// alignment, and use the widest vectors that pay on this CPU.

#ifndef TENSORKEEP_TENSOR_CODEC_SHUFFLE_H_
#define TENSORKEEP_TENSOR_CODEC_SHUFFLE_H_

#include <array>
#include <cstddef>

#include "tensorkeep/tensor/codec/codec.h"
#include "tensorkeep/tensor/codec/instructions.h"

namespace tensorkeep::codec {

// Plane i has byte i of every element.
using Planes = std::array<const char*, 8>;

// Lays the planes of `count` elements end to end in `out`.
void Split(Element element, const char* elements, size_t count, char* out);
void Join(Element element, const Planes& planes, size_t count, char* out);

// Sets a bit of `changed` for each element that differs from its base, and
// writes the differences, which are small if the change is, to `steps`. Returns
// how many there are. `steps` has room for `count`.
size_t Subtract(size_t width, const char* elements, const char* base,
                size_t count, char* changed, char* steps,
                Instructions instructions = Instructions::kFastest);

// The inverse, in place. `changed` has no bit set past the last element.
void Add(size_t width, std::string_view changed, const char* steps, char* base);

size_t CountBits(std::string_view bytes);

}  // namespace tensorkeep::codec

#endif  // TENSORKEEP_TENSOR_CODEC_SHUFFLE_H_
