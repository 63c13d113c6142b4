// Bytes that are like the weights of a model, and like their next checkpoint.

#ifndef TENSORKEEP_TESTS_TENSOR_WEIGHTS_H_
#define TENSORKEEP_TESTS_TENSOR_WEIGHTS_H_

#include <algorithm>
#include <bit>
#include <cstdint>
#include <random>
#include <string>

namespace tensorkeep {

// Of bfloat16, and the same with every standard library.
inline std::string Weights(size_t bytes, uint32_t seed) {
  std::mt19937 random(seed);
  std::string out(bytes, '\0');
  for (size_t at = 0; at + 1 < bytes; at += 2) {
    const uint32_t bits = random();
    const int exponent = 124 - std::countr_zero(bits >> 8 | 0x8000);
    const uint32_t value = (bits & 0x80) << 8 | exponent << 7 | (bits & 0x7f);
    out[at] = static_cast<char>(value);
    out[at + 1] = static_cast<char>(value >> 8);
  }
  return out;
}

// Moves about that many of a hundred elements by one step.
inline std::string Tuned(std::string weights, uint32_t percent, uint32_t seed) {
  std::mt19937 random(seed);
  for (size_t at = 0; at < weights.size(); at += 2) {
    const uint32_t bits = random();
    if (bits % 100 >= percent) continue;
    weights[at] = static_cast<char>(weights[at] + (bits >> 31 == 0 ? 1 : -1));
  }
  return weights;
}

// Moves all by about the same amount, as training does, and rounds at random.
// It uses integers alone, so that every machine gives the same.
inline std::string Trained(std::string weights, uint32_t seed) {
  std::mt19937 random(seed);
  for (size_t at = 0; at + 1 < weights.size(); at += 2) {
    const auto value = static_cast<uint16_t>(static_cast<uint8_t>(weights[at]) |
                                             weights[at + 1] << 8);
    const uint32_t bits = random();
    const int smallness = std::clamp(124 - (value >> 7 & 0xff), 0, 16);
    const uint32_t steps =
        (((bits >> 16 & 0x7ff) << smallness) + (bits & 0xffff)) >> 16;
    const uint32_t moved = bits >> 31 == 0 ? value + steps : value - steps;
    weights[at] = static_cast<char>(moved);
    weights[at + 1] = static_cast<char>(moved >> 8);
  }
  return weights;
}

}  // namespace tensorkeep

#endif  // TENSORKEEP_TESTS_TENSOR_WEIGHTS_H_
