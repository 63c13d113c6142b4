// Plain loops, compiled a second time for wider vectors. GCC needs -O3 to use
// them.

#ifndef TENSORKEEP_BASE_VECTORIZED_H_
#define TENSORKEEP_BASE_VECTORIZED_H_

namespace tensorkeep {

#ifdef __x86_64__
inline bool HasAvx2() {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
}

// Such loops would gain nothing from AVX-512, since memory is their limit.
template <typename Loop>
[[gnu::target("avx2,bmi,bmi2,popcnt"), gnu::flatten]] auto WithAvx2(Loop loop) {
  return loop();
}
#endif

// Runs `loop` as compiled for this CPU.
template <typename Loop>
auto RunVectorized(Loop loop) {
#ifdef __x86_64__
  if (HasAvx2()) return WithAvx2(loop);
#endif
  return loop();
}

}  // namespace tensorkeep

#endif  // TENSORKEEP_BASE_VECTORIZED_H_
