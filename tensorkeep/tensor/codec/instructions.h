// Which of the CPU's instructions the codec may use.

#ifndef TENSORKEEP_TENSOR_CODEC_INSTRUCTIONS_H_
#define TENSORKEEP_TENSOR_CODEC_INSTRUCTIONS_H_

#include <array>
#include <cstdint>

namespace tensorkeep::codec {

// Each is a limit, and a CPU that lacks one uses the one before. All give the
// same bytes, and tests compare them.
enum class Instructions : uint8_t { kPortable, kAvx2, kFastest };

inline constexpr std::array kAllInstructions = {
    Instructions::kPortable, Instructions::kAvx2, Instructions::kFastest};

}  // namespace tensorkeep::codec

#endif  // TENSORKEEP_TENSOR_CODEC_INSTRUCTIONS_H_
