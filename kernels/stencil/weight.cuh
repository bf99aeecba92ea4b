// The two types that a kernel can give its weights.
//
// Zero times NaN is NaN, so a tap whose weight is zero must be skipped. That test would slow the
// kernels that arithmetic limits. So each is compiled twice: with plain weights, for when the host
// has seen that none is zero, and with these.
#pragma once

#include "kernels/common/functors.h"
#include "kernels/stencil/launchers.h"

namespace cudacourse::kernels::stencil {

template <class A>
struct MaybeZero {
  A value;
};

using kernels::multiply_add;

// Each is one predicated instruction. From C++, the compiler makes branches, and spills registers.
__device__ inline float multiply_add(MaybeZero<float> weight, float cell, float sum) {
  asm("{ .reg .pred p; setp.neu.f32 p, %1, 0.0; @p fma.rn.f32 %0, %1, %2, %0; }"
      : "+f"(sum)
      : "f"(weight.value), "f"(cell));
  return sum;
}

__device__ inline double multiply_add(MaybeZero<double> weight, double cell, double sum) {
  asm("{ .reg .pred p; setp.neu.f64 p, %1, 0.0; @p fma.rn.f64 %0, %1, %2, %0; }"
      : "+d"(sum)
      : "d"(weight.value), "d"(cell));
  return sum;
}

// Calls `f.operator()<W>()` with the type for this pattern's weights.
template <class A, class F>
auto with_weight_type(Pattern pattern, F&& f) {
  if constexpr (kIsFloat<A>) {
    if (pattern.skips_zeros) return f.template operator()<MaybeZero<A>>();
  }
  return f.template operator()<A>();
}

}  // namespace cudacourse::kernels::stencil
