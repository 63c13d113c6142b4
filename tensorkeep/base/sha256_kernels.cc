// The names are those of FIPS 180-4, section 6.2.

#include "tensorkeep/base/sha256_kernels.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>
#endif

#include <bit>
#include <cstring>
#include <limits>
#include <utility>
#include <vector>

namespace tensorkeep {

#ifdef __x86_64__
namespace {

alignas(16) constexpr auto kRoundConstants = std::to_array<uint32_t>(
    {0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1,
     0x923f82a4, 0xab1c5ed5, 0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3,
     0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174, 0xe49b69c1, 0xefbe4786,
     0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
     0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147,
     0x06ca6351, 0x14292967, 0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13,
     0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85, 0xa2bfe8a1, 0xa81a664b,
     0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
     0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a,
     0x5b9cca4f, 0x682e6ff3, 0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208,
     0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2});

// The hardware does not foresee so many streams.
constexpr size_t kPrefetchBytes = 4 * kSha256BlockBytes;

// Each element of a vector belongs to another message. Vectors go by reference,
// since only the callers below are compiled for their registers.
template <typename Words, typename Octets>
class VectorLanes {
 public:
  static constexpr size_t kLanes = sizeof(Words) / sizeof(uint32_t);

  static void Compress(Sha256Lane* lanes, size_t blocks) {
    Words state[8];
    for (size_t i = 0; i < 8; ++i) {
      for (size_t lane = 0; lane < kLanes; ++lane)
        state[i][lane] = lanes[lane].state[i];
    }
    for (size_t block = 0; block < blocks; ++block) {
      Words w[16];
      Load(lanes, block * kSha256BlockBytes, w);
      Rounds(w, state);
    }
    for (size_t lane = 0; lane < kLanes; ++lane) {
      for (size_t i = 0; i < 8; ++i) lanes[lane].state[i] = state[i][lane];
      lanes[lane].next += blocks * kSha256BlockBytes;
    }
  }

 private:
  // w[t] gets word t of every lane's block.
  static void Load(const Sha256Lane* lanes, size_t offset, Words* w) {
#pragma GCC unroll 2
    for (size_t first = 0; first < 16; first += kLanes) {
#pragma GCC unroll 16
      for (size_t lane = 0; lane < kLanes; ++lane) {
        const char* block = lanes[lane].next + offset;
        __builtin_prefetch(block + kPrefetchBytes);
        ReadBigEndian(block + first * sizeof(uint32_t), w[first + lane],
                      std::make_index_sequence<sizeof(Words)>());
      }
      Transpose(w + first, std::make_index_sequence<kLanes>());
    }
  }

  template <size_t... kAt>
  static void ReadBigEndian(const char* from, Words& to,
                            std::index_sequence<kAt...> /*bytes*/) {
    Octets bytes;
    std::memcpy(&bytes, from, sizeof bytes);
    bytes = __builtin_shufflevector(bytes, bytes, (kAt ^ 3)...);
    std::memcpy(&to, &bytes, sizeof to);
  }

  // Interleaving the two halves of a square, log2(side) times, transposes it.
  template <size_t... kAt>
  static void Transpose(Words* rows, std::index_sequence<kAt...> /*lanes*/) {
    constexpr size_t kHalf = kLanes / 2;
    constexpr int kPasses = std::countr_zero(kLanes);
#pragma GCC unroll 4
    for (int pass = 0; pass < kPasses; ++pass) {
      const Words old[] = {rows[kAt]...};
#pragma GCC unroll 8
      for (size_t i = 0; i < kHalf; ++i) {
        rows[2 * i] = __builtin_shufflevector(old[i], old[i + kHalf],
                                              (kAt / 2 + kAt % 2 * kLanes)...);
        rows[2 * i + 1] = __builtin_shufflevector(
            old[i], old[i + kHalf], (kHalf + kAt / 2 + kAt % 2 * kLanes)...);
      }
    }
  }

  template <int kFirst, int kSecond, int kThird>
  static void AddBigSigma(const Words& x, Words& sum) {
    sum += (x >> kFirst | x << (32 - kFirst)) ^
           (x >> kSecond | x << (32 - kSecond)) ^
           (x >> kThird | x << (32 - kThird));
  }

  template <int kFirst, int kSecond, int kShift>
  static void AddSmallSigma(const Words& x, Words& sum) {
    sum += (x >> kFirst | x << (32 - kFirst)) ^
           (x >> kSecond | x << (32 - kSecond)) ^ x >> kShift;
  }

  static void Rounds(Words* w, Words* state) {
    Words a = state[0], b = state[1], c = state[2], d = state[3];
    Words e = state[4], f = state[5], g = state[6], h = state[7];
#pragma GCC unroll 64
    for (size_t t = 0; t < 64; ++t) {
      Words& word = w[t % 16];
      if (t >= 16) {
        word += w[(t - 7) % 16];
        AddSmallSigma<7, 18, 3>(w[(t - 15) % 16], word);
        AddSmallSigma<17, 19, 10>(w[(t - 2) % 16], word);
      }
      Words sum = h + (word + kRoundConstants[t]) + (g ^ (e & (f ^ g)));
      AddBigSigma<6, 11, 25>(e, sum);
      h = g;
      g = f;
      f = e;
      e = d + sum;
      sum += (a & b) | (c & (a | b));
      AddBigSigma<2, 13, 22>(a, sum);
      d = c;
      c = b;
      b = a;
      a = sum;
    }
    const Words result[] = {a, b, c, d, e, f, g, h};
    for (size_t i = 0; i < 8; ++i) state[i] += result[i];
  }
};

[[gnu::target("avx512f,avx512bw"), gnu::flatten]] void CompressWithAvx512(
    Sha256Lane* lanes, size_t blocks) {
  using Words [[gnu::vector_size(64)]] = uint32_t;
  using Octets [[gnu::vector_size(64)]] = uint8_t;
  VectorLanes<Words, Octets>::Compress(lanes, blocks);
}

[[gnu::target("avx2"), gnu::flatten]] void CompressWithAvx2(Sha256Lane* lanes,
                                                            size_t blocks) {
  using Words [[gnu::vector_size(32)]] = uint32_t;
  using Octets [[gnu::vector_size(32)]] = uint8_t;
  VectorLanes<Words, Octets>::Compress(lanes, blocks);
}

// One message, in the registers of the SHA extensions. Their instructions can
// start more often than one chain of them allows, so two messages take turns.
class ExtensionLane {
 public:
  explicit ExtensionLane(const Sha256Lane& lane) {
    const auto at = [&](int i) { return static_cast<int>(lane.state[i]); };
    abef_ = _mm_set_epi32(at(0), at(1), at(4), at(5));
    cdgh_ = _mm_set_epi32(at(2), at(3), at(6), at(7));
  }

  // Rounds 4 * step to 4 * step + 3.
  [[gnu::target("sha,ssse3")]] void Step(const char* block, size_t step) {
    __m128i& words = w_[step % 4];
    if (step < 4) {
      std::memcpy(&words, block + step * sizeof words, sizeof words);
      words = _mm_shuffle_epi8(
          words, _mm_set_epi32(0x0c0d0e0f, 0x08090a0b, 0x04050607, 0x00010203));
    } else {
      const __m128i last = w_[(step + 3) % 4];
      words = _mm_add_epi32(_mm_sha256msg1_epu32(words, w_[(step + 1) % 4]),
                            _mm_alignr_epi8(last, w_[(step + 2) % 4], 4));
      words = _mm_sha256msg2_epu32(words, last);
    }
    __m128i sums;
    std::memcpy(&sums, &kRoundConstants[4 * step], sizeof sums);
    sums = _mm_add_epi32(sums, words);
    cdgh_ = _mm_sha256rnds2_epu32(cdgh_, abef_, sums);
    abef_ = _mm_sha256rnds2_epu32(abef_, cdgh_, _mm_srli_si128(sums, 8));
  }

  void AddState(const ExtensionLane& other) {
    abef_ = _mm_add_epi32(abef_, other.abef_);
    cdgh_ = _mm_add_epi32(cdgh_, other.cdgh_);
  }

  std::array<uint32_t, 8> state() const {
    const auto [f, e, b, a] = std::bit_cast<std::array<uint32_t, 4>>(abef_);
    const auto [h, g, d, c] = std::bit_cast<std::array<uint32_t, 4>>(cdgh_);
    return {a, b, c, d, e, f, g, h};
  }

 private:
  __m128i abef_;
  __m128i cdgh_;
  __m128i w_[4] = {};
};

[[gnu::target("sha,ssse3"), gnu::flatten]] void CompressWithExtensions(
    Sha256Lane* lanes, size_t blocks) {
  ExtensionLane first(lanes[0]);
  ExtensionLane second(lanes[1]);
  const size_t size = blocks * kSha256BlockBytes;
  for (size_t offset = 0; offset < size; offset += kSha256BlockBytes) {
    const ExtensionLane first_before = first;
    const ExtensionLane second_before = second;
#pragma GCC unroll 16
    for (size_t step = 0; step < 16; ++step) {
      first.Step(lanes[0].next + offset, step);
      second.Step(lanes[1].next + offset, step);
    }
    first.AddState(first_before);
    second.AddState(second_before);
  }
  lanes[0] = {first.state(), lanes[0].next + size};
  lanes[1] = {second.state(), lanes[1].next + size};
}

bool HasShaExtensions() {
  unsigned a = 0, b = 0, c = 0, d = 0;
  return __get_cpuid_count(7, 0, &a, &b, &c, &d) != 0 && (b & bit_SHA) != 0;
}

std::vector<Sha256Kernel> FindKernels() {
  constexpr double kNever = std::numeric_limits<double>::infinity();
  const bool extensions = HasShaExtensions();
  std::vector<Sha256Kernel> kernels;
  if (__builtin_cpu_supports("avx512bw"))
    kernels.push_back(
        {"AVX-512", 16, extensions ? 9.0 : 3.0, CompressWithAvx512});
  if (extensions)
    kernels.push_back({"SHA extensions", 2, 1.5, CompressWithExtensions});
  if (__builtin_cpu_supports("avx2"))
    kernels.push_back({"AVX2", 8, extensions ? kNever : 4.0, CompressWithAvx2});
  return kernels;
}

}  // namespace

std::span<const Sha256Kernel> Sha256Kernels() {
  static const auto* const kKernels = new std::vector(FindKernels());
  return *kKernels;
}
#else
std::span<const Sha256Kernel> Sha256Kernels() { return {}; }
#endif

}  // namespace tensorkeep
