// Scratch memory for the codec, since faulting in fresh pages would cost as
// much as the coding does.

#ifndef TENSORKEEP_TENSOR_CODEC_SCRATCH_H_
#define TENSORKEEP_TENSOR_CODEC_SCRATCH_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "tensorkeep/base/limits.h"

namespace tensorkeep::codec {

enum class Room : uint8_t { kPlanes, kSteps, kChanged };

// This thread's room for that use, until it asks for it again.
inline char* RoomFor(Room use, size_t bytes) {
  thread_local std::array<std::vector<char>, 3> rooms;
  std::vector<char>& room = rooms.at(static_cast<size_t>(use));
  room.resize(std::max({room.size(), bytes, size_t{1}}));
  return room.data();
}

// The most elements that have exponents in one frame.
inline constexpr size_t kMaxFloats = kMaxChunkBytes / 2;

// This thread's own T. It is never cleared, so only the pages that are used
// take memory.
template <typename T>
T& OfThisThread() {
  thread_local const std::unique_ptr<T> room =
      std::make_unique_for_overwrite<T>();
  return *room;
}

}  // namespace tensorkeep::codec

#endif  // TENSORKEEP_TENSOR_CODEC_SCRATCH_H_
