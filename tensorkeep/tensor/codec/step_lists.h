// Codes lists of steps: the differences of elements from their base, as Zigzag
// gives them. docs/internals/storage-format.md defines both forms. A read that
// meets anything malformed fails `frame`. All functions are thread-safe.

#ifndef TENSORKEEP_TENSOR_CODEC_STEP_LISTS_H_
#define TENSORKEEP_TENSOR_CODEC_STEP_LISTS_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "tensorkeep/base/record.h"

namespace tensorkeep::codec {

// A dense list has a step for each element. Only a step's size is
// entropy-coded, since its low bits are noise.
void WriteDense(std::span<const uint32_t> steps, std::string& frame);
// Fills the start of `room`, and returns how many steps there are.
size_t ReadDense(RecordReader& frame, std::span<uint32_t> room);

// A sparse list has only the steps of the elements that changed, and their
// rising `places` among `size` elements. Most take one symbol, for both.
void WriteSparse(std::span<const uint32_t> steps,
                 std::span<const uint32_t> places, size_t size,
                 std::string& frame);

struct SparseCounts {
  size_t elements = 0;
  size_t steps = 0;
};

// Fills the start of `room` with the steps, of which some may be 0. For each,
// it sets the bit of its place in `changed`, which is clear, counting from the
// bit `first`. There may be as many elements as `room` has steps, which is
// kMaxFloats at most.
SparseCounts ReadSparse(RecordReader& frame, std::span<uint32_t> room,
                        uint64_t* changed, size_t first);

}  // namespace tensorkeep::codec

#endif  // TENSORKEEP_TENSOR_CODEC_STEP_LISTS_H_
