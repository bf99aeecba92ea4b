// Converts neighbouring elements on the CPU.
#pragma once

#include "ops/common/dtype.h"
#include "ops/common/simd.h"

namespace cudacourse::ops {

template <class From, class To>
void convert(const From* from, int64_t count, To* to) {
  for (int64_t i = 0; i < count; ++i) to[i] = cast<To>(from[i]);
}

// x86 has instructions for float16, which compilers do not put in a loop. So kernels convert
// float16 through a buffer, and other types as they go.
void convert(const c10::Half* from, int64_t count, float* to);
void convert(const float* from, int64_t count, c10::Half* to);

template <class T>
constexpr bool kWantsBuffer = std::is_same_v<T, c10::Half>;

template <class From, class To>
void convert_strided(const From* from, int64_t stride, int64_t count, To* to) {
  if (stride == 1) return convert(from, count, to);
  for (int64_t i = 0; i < count; ++i) to[i] = cast<To>(from[i * stride]);
}

// Up to kRun elements of any dtype and stride, side by side as A. They are copied only if need be.
constexpr int64_t kRun = 1024;

template <class A>
class Converted {  // NOLINT(*-member-init): only what is read has been written
 public:
  const A* read(kernels::Input in, int64_t offset, int64_t stride, int64_t count) {
    if (stride == 1 && in.dtype == kOwn) return static_cast<const A*>(in.data) + offset;
    copy(in, offset, stride, count);
    return buffer_.data();
  }

 private:
  static constexpr auto kOwn = std::is_same_v<A, float>     ? std::optional(DType::kFloat32)
                               : std::is_same_v<A, double>  ? std::optional(DType::kFloat64)
                               : std::is_same_v<A, int64_t> ? std::optional(DType::kInt64)
                                                            : std::nullopt;

  void copy(kernels::Input in, int64_t offset, int64_t stride, int64_t count);

  alignas(kSimdBytes) std::array<A, kRun> buffer_;
};

}  // namespace cudacourse::ops
