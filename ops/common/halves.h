// Eight half-precision elements at a time, since compilers do not put x86's conversions in a loop.
// Call these only if has_avx2(): every such processor has F16C.
#pragma once

#ifdef __x86_64__

#include <c10/util/BFloat16.h>
#include <c10/util/Half.h>
#include <immintrin.h>

#define CUDACOURSE_F16C [[gnu::target("avx2,f16c"), gnu::flatten]]

namespace cudacourse::ops {

constexpr int kEight = 8;

CUDACOURSE_F16C inline __m256 load_eight(const c10::Half* from) {
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
}

CUDACOURSE_F16C inline __m256 load_eight(const c10::BFloat16* from) {
  const __m128i bits = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
  return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(bits), 16));
}

CUDACOURSE_F16C inline void store_eight(__m256 values, c10::Half* to) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to),
                   _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

}  // namespace cudacourse::ops

#endif
