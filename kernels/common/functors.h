// The arithmetic that CPU and GPU kernels share. Integers wrap, as they do in torch.
#pragma once

#include <cmath>
#include <limits>
#include <type_traits>

#include "kernels/common/portable.h"

namespace cudacourse::kernels {

template <class A>
CUDACOURSE_HOST_DEVICE bool is_nan(A value) {
  if constexpr (std::is_floating_point_v<A>) {
    return std::isnan(value);
  } else {
    return false;
  }
}

template <class A>
CUDACOURSE_HOST_DEVICE bool is_finite(A value) {
  return std::abs(value) < std::numeric_limits<A>::infinity();
}

// A reduction functor has a Value type, its identity, and an associative call operator.
template <class A>
struct Sum {
  using Value = A;
  static CUDACOURSE_HOST_DEVICE A identity() { return A{0}; }
  CUDACOURSE_HOST_DEVICE A operator()(A a, A b) const {
    if constexpr (std::is_same_v<A, bool>) {
      return a || b;
    } else if constexpr (std::is_same_v<A, int64_t>) {
      return static_cast<A>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
    } else {
      return a + b;
    }
  }
};

// The greater of two, or the lesser. A NaN beats every number.
template <class A, bool kGreater>
struct Extreme {
  using Value = A;
  static CUDACOURSE_HOST_DEVICE A identity() {
    using Limits = std::numeric_limits<A>;
    if constexpr (Limits::has_infinity) {
      return kGreater ? -Limits::infinity() : Limits::infinity();
    } else {
      return kGreater ? Limits::min() : Limits::max();
    }
  }
  CUDACOURSE_HOST_DEVICE A operator()(A a, A b) const {
#if __CUDA_ARCH__ >= 800
    if constexpr (std::is_same_v<A, float>) {
      if (kGreater) asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
      if (!kGreater) asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
      return a;
    }
#endif
    const A better = (kGreater ? a > b : a < b) ? a : b;
    return is_nan(a) ? a : better;
  }
};

template <class A>
using Max = Extreme<A, true>;
template <class A>
using Min = Extreme<A, false>;

// The nearest finite number, or NaN for NaN.
template <class A>
CUDACOURSE_HOST_DEVICE A kept_finite(A value) {
  constexpr A kMost = std::numeric_limits<A>::max();
  return Max<A>{}(Min<A>{}(value, kMost), -kMost);
}

// A gradient times a derivative. A gradient of 0 gives 0, even times an infinity or NaN.
template <class A>
CUDACOURSE_HOST_DEVICE A chained(A gradient, A slope) {
  return gradient == 0 ? 0 : gradient * slope;
}

// a / b, where an error of an ulp or two does not matter.
template <class A>
CUDACOURSE_HOST_DEVICE A rough_ratio(A a, A b) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<A, float>) return __fdividef(a, b);
#endif
  return a / b;
}

// a * b + c, with one rounding.
template <class A>
CUDACOURSE_HOST_DEVICE A multiply_add(A a, A b, A c) {
  if constexpr (std::is_integral_v<A>) {
    using Bits = std::make_unsigned_t<A>;
    return static_cast<A>(static_cast<Bits>(a) * static_cast<Bits>(b) + static_cast<Bits>(c));
  } else {
    return std::fma(a, b, c);
  }
}

// a * b + c, with two roundings. The compiler must not fuse them.
template <class A>
CUDACOURSE_HOST_DEVICE A multiply_then_add(A a, A b, A c) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<A, float>) {
    return __fadd_rn(__fmul_rn(a, b), c);
  } else {
    return __dadd_rn(__dmul_rn(a, b), c);
  }
#else
  return a * b + c;
#endif
}

// c + a * b. The GPU always rounds once. The CPU rounds twice, as not every one can fuse quickly.
template <class A>
CUDACOURSE_HOST_DEVICE A plus_product(A c, A a, A b) {
#ifndef __CUDA_ARCH__
  if constexpr (!std::is_integral_v<A>) return c + a * b;
#endif
  return multiply_add(a, b, c);
}

}  // namespace cudacourse::kernels
