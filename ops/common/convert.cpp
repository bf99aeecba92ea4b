#include "ops/common/convert.h"

#include <algorithm>

#include "ops/common/halves.h"

namespace cudacourse::ops {

#ifdef __x86_64__
namespace {

CUDACOURSE_F16C void with_f16c(const c10::Half* from, int64_t count, float* to) {
  int64_t i = 0;
  for (; i + kEight <= count; i += kEight) _mm256_storeu_ps(to + i, load_eight(from + i));
  for (; i < count; ++i) to[i] = _cvtsh_ss(from[i].x);
}

CUDACOURSE_F16C void with_f16c(const float* from, int64_t count, c10::Half* to) {
  int64_t i = 0;
  for (; i + kEight <= count; i += kEight) store_eight(_mm256_loadu_ps(from + i), to + i);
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

template <class A>
void write_run(const A* values, int64_t count, void* out, DType dtype, int64_t offset,
               int64_t stride) {
  with_simd([&] {
    Types::all(dtype, [&]<class T>() {
      T* to = static_cast<T*>(out) + offset;
      if (stride == 1) return convert(values, count, to);
      for (int64_t i = 0; i < count; ++i) to[i * stride] = cast<T>(values[i]);
    });
  });
}

template void write_run(const bool*, int64_t, void*, DType, int64_t, int64_t);
template void write_run(const int64_t*, int64_t, void*, DType, int64_t, int64_t);
template void write_run(const float*, int64_t, void*, DType, int64_t, int64_t);
template void write_run(const double*, int64_t, void*, DType, int64_t, int64_t);
template class Converted<bool>;
template class Converted<int64_t>;
template class Converted<float>;
template class Converted<double>;

}  // namespace cudacourse::ops
