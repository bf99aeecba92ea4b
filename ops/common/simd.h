// Lets a CPU loop use AVX2 in a build that runs on any processor. The loop is compiled twice from
// one source, and nothing is fused or reordered, so both give the same numbers.
#pragma once

#include <ATen/Version.h>

namespace cudacourse::ops {

constexpr int kSimdBytes = 32;  // buffers are aligned to this, so that no access spans cache lines

#ifdef __x86_64__

// `flatten` inlines all that the loop calls, which then gets this target too.
template <class Loop>
[[gnu::target("avx2,f16c"), gnu::flatten]] void run_with_avx2(const Loop& loop) {
  loop();
}

// Follows torch's choice, and so ATEN_CPU_CAPABILITY.
inline bool has_avx2() {
  static const bool has = at::get_cpu_capability().starts_with("AVX");
  return has;
}

#else

inline bool has_avx2() {
  return false;
}

#endif

template <class Loop>
void with_simd(const Loop& loop) {
#ifdef __x86_64__
  if (has_avx2()) return run_with_avx2(loop);
#endif
  loop();
}

}  // namespace cudacourse::ops
