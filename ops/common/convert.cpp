#include "ops/common/convert.h"

#include <algorithm>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace cudacourse::ops {

#ifdef __x86_64__
namespace {

constexpr int64_t kLanes = 8;

// Every processor with AVX2 has F16C.
[[gnu::target("f16c")]] void with_f16c(const c10::Half* from, int64_t count, float* to) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const __m128i halves = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + i));
    _mm256_storeu_ps(to + i, _mm256_cvtph_ps(halves));
  }
  for (; i < count; ++i) to[i] = _cvtsh_ss(from[i].x);
}

[[gnu::target("f16c")]] void with_f16c(const float* from, int64_t count, c10::Half* to) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const __m128i halves = _mm256_cvtps_ph(_mm256_loadu_ps(from + i), _MM_FROUND_TO_NEAREST_INT);
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to + i), halves);
  }
  for (; i < count; ++i) to[i].x = _cvtss_sh(from[i], _MM_FROUND_TO_NEAREST_INT);
}

}  // namespace
#endif

void convert(const c10::Half* from, int64_t count, float* to) {
#ifdef __x86_64__
  if (has_avx2()) return with_f16c(from, count, to);
#endif
  std::copy_n(from, count, to);
}

void convert(const float* from, int64_t count, c10::Half* to) {
#ifdef __x86_64__
  if (has_avx2()) return with_f16c(from, count, to);
#endif
  std::copy_n(from, count, to);
}

template <class A>
void Converted<A>::copy(kernels::Input in, int64_t offset, int64_t stride, int64_t count) {
  with_simd([&] {
    Types::all(in.dtype, [&]<class T>() {
      convert_strided(static_cast<const T*>(in.data) + offset, stride, count, buffer_.data());
    });
  });
}

template class Converted<bool>;
template class Converted<int64_t>;
template class Converted<float>;
template class Converted<double>;

}  // namespace cudacourse::ops
