// The formulas of a gated activation, act(gate) * x, and of its gradients.
#pragma once

#include <numbers>

#include "kernels/common/exp.h"
#include "kernels/elementwise/formulas.h"

namespace cudacourse::kernels::elementwise {

enum class Activation : uint8_t { kSilu, kGelu, kGeluTanh, kRelu, kSigmoid };

// 1 / (1 + e^-x). For a 16-bit result, the GPU's approximate instructions are exact enough.
template <class T, class A>
CUDACOURSE_HOST_DEVICE A logistic(A x) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(T) == 2) {
    // 1 / (1 + exp(-x)), without the instructions that __expf and __fdividef spend on subnormals.
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(-x * std::numbers::log2e_v<float>));
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(1 + x));
    return x;
  }
#else
  // A loop of the library's exp would not vectorise.
  if constexpr (std::is_same_v<A, float>) {
    const float small = exp_nonpositive(-std::abs(x));
    return (x < 0 ? small : 1) / (1 + small);
  }
#endif
  return 1 / (1 + std::exp(-x));
}

// A function's value at a point, and its derivative there.
template <class A>
struct Activated {
  A value;
  A slope;
};

// The derivative is logistic(x) * (1 - logistic(x)), but that difference would cancel for large x.
template <class T, class A>
CUDACOURSE_HOST_DEVICE Activated<A> logistic_step(A x) {
  const A step = logistic<T>(x);
  return {step, step * logistic<T>(-x)};
}

// The standard normal distribution function, and its density, which is `peak` at 0. 1 + erf would
// cancel in the left tail, and a loop of it would not vectorise. So a tail is e^(-x^2 / 2) times a
// polynomial, which is fitted to a relative error of 1.4e-7.
CUDACOURSE_HOST_DEVICE Activated<float> normal_step(float x, float peak) {
  const float bell = exp_nonpositive(-x * x / 2);
  const float t = rough_ratio(1.0F, 1 + 0.3F * std::abs(x));
  float ratio = 0.0359351716F;
  for (const float next : {-0.158291057F, 0.208233765F, -0.055419912F, 0.129483531F, 0.0996329932F,
                           0.120799103F, 0.11962634F}) {
    ratio = ratio * t + next;
  }
  const float tail = bell * ratio * t;
  return {x < 0 ? tail : 1 - tail, peak * bell};
}

template <class T, class A>
CUDACOURSE_HOST_DEVICE Activated<A> activate(Activation activation, A x) {
  constexpr auto kRootHalf = static_cast<A>(std::numbers::sqrt2 / 2);
  constexpr auto kPeak = static_cast<A>(std::numbers::inv_sqrtpi * std::numbers::sqrt2 / 2);
  constexpr auto kCubic = static_cast<A>(0.044715);
  // All but the last two are x times a smooth step.
  const auto times_step = [x](A step, A slope) { return Activated<A>{x * step, step + x * slope}; };
  switch (activation) {
    case Activation::kSilu: {
      const auto [step, slope] = logistic_step<T>(x);
      return times_step(step, slope);
    }
    case Activation::kGelu:
      if constexpr (std::is_same_v<A, float>) {
        const auto [step, slope] = normal_step(x, kPeak);
        return times_step(step, slope);
      } else {
        return times_step(std::erfc(-kRootHalf * x) / 2, kPeak * std::exp(-x * x / 2));
      }
    case Activation::kGeluTanh: {
      // (1 + tanh(t)) / 2 is the logistic of 2 t.
      const auto [step, slope] = logistic_step<T>(4 * kPeak * x * (1 + kCubic * x * x));
      return times_step(step, slope * 4 * kPeak * (1 + 3 * kCubic * x * x));
    }
    case Activation::kRelu:
      return x <= 0 ? Activated<A>{0, 0} : Activated<A>{x, 1};
    default:
      return logistic_step<T>(x);
  }
}

struct Gated : Formula<2, /*kOnlyFloats=*/true> {
  Activation activation{};

  template <class T, class A>
  CUDACOURSE_HOST_DEVICE std::array<A, 1> of(std::array<A, 2> v) const {
    return {activate<T>(activation, v[0]).value * v[1]};
  }
};

// Takes the result's gradient, the gate and x. Gives the gradients of the gate and x.
struct GatedBackward : Formula<3, /*kOnlyFloats=*/true> {
  static constexpr int kResults = 2;
  static constexpr bool kIsGradient = true;

  Activation activation{};

  template <class T, class A>
  CUDACOURSE_HOST_DEVICE std::array<A, 2> of(std::array<A, 3> v) const {
    const Activated<A> gate = activate<T>(activation, v[1]);
    const bool is_unused = v[0] == 0;  // see chained()
    return {is_unused ? 0 : v[0] * v[2] * gate.slope, is_unused ? 0 : v[0] * gate.value};
  }
};

// In each branch the activation is a constant, so the loop in `f` has no switch left in it.
CUDACOURSE_NO_EXEC_CHECK
template <class Op, class F>
  requires std::is_same_v<decltype(Op::activation), Activation>
CUDACOURSE_HOST_DEVICE void specialise(const Op& op, F&& f) {
  using enum Activation;
  switch (op.activation) {
    case kSilu:
      return f(Op{{}, kSilu});
    case kGelu:
      return f(Op{{}, kGelu});
    case kGeluTanh:
      return f(Op{{}, kGeluTanh});
    case kRelu:
      return f(Op{{}, kRelu});
    default:
      return f(Op{{}, kSigmoid});
  }
}

}  // namespace cudacourse::kernels::elementwise
