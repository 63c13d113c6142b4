// SHA-256's compression function, for several messages at once. One message is
// a chain in which each step waits for the last, so only this keeps a core
// busy.

#ifndef TENSORKEEP_BASE_SHA256_KERNELS_H_
#define TENSORKEEP_BASE_SHA256_KERNELS_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace tensorkeep {

inline constexpr size_t kSha256BlockBytes = 64;
inline constexpr size_t kMaxSha256Lanes = 16;

// One message, as far as it has come.
struct Sha256Lane {
  std::array<uint32_t, 8> state{};
  const char* next = nullptr;  // Of any alignment.
};

struct Sha256Kernel {
  std::string_view name;
  size_t lanes = 0;
  // With less work than this many full lanes, the next kernel or OpenSSL is
  // faster.
  double lanes_to_pay = 0;
  // Takes `blocks` blocks from each of `lanes` messages, and advances them.
  void (*compress)(Sha256Lane*, size_t blocks) = nullptr;
};

// Those that this CPU can run, in the order in which to try them.
std::span<const Sha256Kernel> Sha256Kernels();

}  // namespace tensorkeep

#endif  // TENSORKEEP_BASE_SHA256_KERNELS_H_
