// What the elementwise operators compute, for the CPU and the GPU.
//
// A formula takes kInputs values in Acc<T>, where T is the result's type, and returns kResults.
#pragma once

#include <array>

#include "kernels/common/dtype.h"
#include "kernels/common/functors.h"
#include "kernels/common/number.h"

namespace cudacourse::kernels::elementwise {

// The defaults of a formula.
template <int kCount, bool kOnlyFloats = false>
struct Formula {
  static constexpr int kInputs = kCount;
  static constexpr int kResults = 1;
  static constexpr bool kIsGradient = false;  // then each result is stored in its output's dtype

  template <class T>
  static constexpr bool kGives = kIsFloat<T> || !kOnlyFloats;  // whether a result may be a T
};

// Calls f(op). A formula with a run-time option overloads this, to branch on it outside a loop.
CUDACOURSE_NO_EXEC_CHECK
template <class Op, class F>
CUDACOURSE_HOST_DEVICE void specialise(const Op& op, F&& f) {
  f(op);
}

template <class A>
CUDACOURSE_HOST_DEVICE A multiply(A a, A b) {
  if constexpr (std::is_integral_v<A>) {
    return multiply_add(a, b, A{0});
  } else {
    return a * b;
  }
}

// It only moves bits, so a signed integer stands for every dtype of its size.
struct Copy : Formula<1> {
  template <class T>
  static constexpr bool kGives = std::is_signed_v<T> && std::is_integral_v<T>;

  template <class T, class A>
  CUDACOURSE_HOST_DEVICE std::array<A, 1> of(std::array<A, 1> v) const {
    return v;
  }
};

struct Add : Formula<2> {
  Number alpha;

  template <class T, class A>
  CUDACOURSE_HOST_DEVICE std::array<A, 1> of(std::array<A, 2> v) const {
    return {plus_product(v[0], alpha.as<A>(), v[1])};
  }
};

struct Mul : Formula<2> {
  template <class T, class A>
  CUDACOURSE_HOST_DEVICE std::array<A, 1> of(std::array<A, 2> v) const {
    return {multiply(v[0], v[1])};
  }
};

struct Axpby : Formula<2> {
  Number a;
  Number b;

  template <class T, class A>
  CUDACOURSE_HOST_DEVICE std::array<A, 1> of(std::array<A, 2> v) const {
    return {plus_product(multiply(b.as<A>(), v[1]), a.as<A>(), v[0])};
  }
};

// The same, where the coefficients are the last two inputs.
struct AxpbyOfTensors : Formula<4> {
  template <class T, class A>
  CUDACOURSE_HOST_DEVICE std::array<A, 1> of(std::array<A, 4> v) const {
    return {plus_product(multiply(v[3], v[1]), v[2], v[0])};
  }
};

// A gradient times a derivative.
struct ChainRule : Formula<2, /*kOnlyFloats=*/true> {
  static constexpr bool kIsGradient = true;

  template <class T, class A>
  CUDACOURSE_HOST_DEVICE std::array<A, 1> of(std::array<A, 2> v) const {
    return {chained(v[0], v[1])};
  }
};

struct Muladd : Formula<3> {
  template <class T, class A>
  CUDACOURSE_HOST_DEVICE std::array<A, 1> of(std::array<A, 3> v) const {
    return {plus_product(v[2], v[0], v[1])};
  }
};

}  // namespace cudacourse::kernels::elementwise
