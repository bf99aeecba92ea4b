// A kernel's weights: their type, and how they reach it.
#pragma once

#include "kernels/common/functors.h"
#include "kernels/stencil/launchers.h"

namespace cudacourse::kernels::stencil {

// Zero times NaN is NaN, so a tap whose weight is zero must be skipped. That test would slow the
// kernels that arithmetic limits. So each is compiled twice: with plain weights, for when the host
// has seen that none is zero, and with these.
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
  if (pattern.may_have_zeros) return f.template operator()<MaybeZero<A>>();
  return f.template operator()<A>();
}

constexpr int kLongestArm = 2 * kLargestRadius + 1;

// The weights that were given on the host, as a kernel argument.
template <class A>
class HostWeights {
 public:
  HostWeights(const Stencil& s, Pattern pattern) : staged_(pattern.staged_taps(s)) {
    const A* weights = static_cast<const A*>(s.weights.data);
    if (pattern.star) {
      for (int64_t a = kX, stride = 1; a > kX - pattern.rank; stride *= s.axes[a--].window) {
        const A* arm = weights + s.taps() / 2 - pattern.radius * stride;
        for (int k = 0; k <= 2 * pattern.radius; ++k)
          values_[a * kLongestArm + k] = arm[k * stride];
      }
      return;
    }
    if (s.weights.on_host) std::copy_n(weights, s.weights.count, values_);
    if (s.column.count > 0 && s.column.on_host) {
      std::copy_n(static_cast<const A*>(s.column.data), s.column.count, values_ + s.weights.count);
    }
  }

  // How many weights `stage` copies.
  CUDACOURSE_HOST_DEVICE int staged() const { return staged_; }

  // Number i of the weights and then the column, from the arguments or global memory.
  __device__ A read(const Stencil& s, int i) const {
    const int first = s.weights.count;
    const Taps& taps = i < first ? s.weights : s.column;
    return taps.on_host ? values_[i] : static_cast<const A*>(taps.data)[i < first ? i : i - first];
  }

  // Brings them to shared memory. They are ready after the next barrier.
  __device__ void stage(const Stencil& s, A* shared) const {
#pragma unroll 1
    for (int i = threadIdx.x; i < staged_; i += blockDim.x) shared[i] = read(s, i);
  }

  // The taps of a star along an axis.
  __device__ const A* arm(int a) const { return values_ + a * kLongestArm; }

  // A star's weights come from the host, and stay in constant memory, where they take no registers.
  template <class Window, class W>
  __device__ const W* read_by(const A* shared) const {
    return reinterpret_cast<const W*>(Window::kStar ? values_ : shared);
  }

 private:
  A values_[kMostHostTaps]{};
  int staged_;
};

}  // namespace cudacourse::kernels::stencil
