#include "tensorkeep/base/digest.h"

#include <openssl/evp.h>
#include <sys/random.h>

#define XXH_STATIC_LINKING_ONLY  // Lets the streaming state live on the stack.
#include <xxhash.h>
#ifdef TENSORKEEP_XXH3_DISPATCH
#include <immintrin.h>
#include <xxh_x86dispatch.h>  // Redirects XXH3 to this CPU's widest vectors.
#endif

#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "tensorkeep/base/text.h"

namespace tensorkeep {
namespace {

constexpr std::string_view kPrefix = "sha256:";

// Carrying on would name data wrongly, which is worse than stopping.
[[noreturn]] void DieWithout(const char* facility) {
  std::perror(facility);
  std::abort();
}

// The dispatched code of xxHash 0.8.1 returns with the upper halves of the
// vector registers in use, which halves the speed of the SSE code that follows.
#ifdef TENSORKEEP_XXH3_DISPATCH
[[gnu::target("avx")]] void ZeroUpperHalves() { _mm256_zeroupper(); }
void LeaveWideVectors() {
  if (__builtin_cpu_supports("avx")) ZeroUpperHalves();
}
#else
void LeaveWideVectors() {}
#endif

}  // namespace

Digest Digest::Of(std::string_view data) {
  // Fetched once: OpenSSL 3 would otherwise look it up, locked, on every call.
  static const EVP_MD* const kSha256 = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  Digest digest;
  auto* out = reinterpret_cast<unsigned char*>(digest.bytes_.data());
  if (EVP_Digest(data.data(), data.size(), out, nullptr, kSha256, nullptr) !=
      1) {
    DieWithout("SHA-256");
  }
  return digest;
}

std::optional<Digest> Digest::FromBytes(std::string_view bytes) {
  if (bytes.size() != kBytes) return std::nullopt;
  Digest digest;
  bytes.copy(digest.bytes_.data(), kBytes);
  return digest;
}

std::optional<Digest> Digest::Parse(std::string_view text) {
  if (!text.starts_with(kPrefix)) return std::nullopt;
  return ParseHex(text.substr(kPrefix.size()));
}

std::optional<Digest> Digest::ParseHex(std::string_view hex) {
  return FromBytes(FromHex(hex).value_or(""));
}

std::string Digest::ToString() const {
  return std::string(kPrefix) + ToHex(bytes());
}

uint64_t Checksum(std::string_view data) {
  const uint64_t checksum = XXH3_64bits(data.data(), data.size());
  LeaveWideVectors();
  return checksum;
}

uint64_t Checksum(std::span<const std::string_view> fragments) {
  if (fragments.size() == 1) return Checksum(fragments.front());
  XXH3_state_t state;
  XXH3_INITSTATE(&state);
  XXH3_64bits_reset(&state);
  for (const std::string_view fragment : fragments) {
    XXH3_64bits_update(&state, fragment.data(), fragment.size());
  }
  LeaveWideVectors();
  return XXH3_64bits_digest(&state);
}

std::string RandomBytes(size_t count) {
  std::string bytes(count, '\0');
  for (size_t done = 0; done < count;) {
    const ssize_t got = getrandom(bytes.data() + done, count - done, 0);
    if (got < 0 && errno != EINTR) DieWithout("getrandom");
    if (got > 0) done += static_cast<size_t>(got);
  }
  return bytes;
}

}  // namespace tensorkeep
