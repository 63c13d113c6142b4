// Bytes that are like the weights of a model, and like their next checkpoint.

#ifndef TENSORKEEP_TESTS_TENSOR_WEIGHTS_H_
#define TENSORKEEP_TESTS_TENSOR_WEIGHTS_H_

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

}  // namespace tensorkeep

#endif  // TENSORKEEP_TESTS_TENSOR_WEIGHTS_H_
