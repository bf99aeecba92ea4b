// The arithmetic of each scan, which the CPU and the GPU share.
//
// Beside what common/functors.h asks for, a functor has extend(value, inputs), which is the Value
// with one more position. Its call operator takes the earlier Value first, and need not commute.
// A Value may be extended kGroup times in a row, and must then go through the call operator.
// There are two kinds:
//   A running total has result(before, own), the number that is written for those two together.
//   A recurrence has next(y, inputs), the result at a position from the one before it.
#pragma once

#include <array>
#include <climits>
#include <variant>

#include "kernels/common/functors.h"

namespace cudacourse::kernels::scan {

template <class A>
struct RunningSum : Sum<A> {
  using Element = A;
  static constexpr int kInputs = 1;
  static constexpr int kGroup = INT_MAX;

  static CUDACOURSE_HOST_DEVICE A extend(A sum, std::array<A, 1> inputs) {
    return Sum<A>{}(sum, inputs[0]);
  }
  static CUDACOURSE_HOST_DEVICE A result(A before, A own) { return Sum<A>{}(before, own); }
};

// A step is the map y -> a * y + b, and two such maps in turn make another.
//
// The combined map can fail where the steps would not, since a product of many `a` may overflow,
// underflow, or grow until its terms cancel. Each failure leaves a `b` that is not finite, which
// tells the GPU to take that line step by step instead.
template <class A>
struct Recurrence {
  using Element = A;
  static constexpr int kInputs = 2;
  static constexpr int kGroup = INT_MAX;

  // The factor is a + low, where `low` keeps what rounding took from `a`: products of numbers just
  // under 1 all round the same way, so those errors would add up. `slack` is kMargin times what
  // underflow may have taken from the factor.
  struct Value {
    A b;
    A a;
    A low;
    A slack;
  };

  static CUDACOURSE_HOST_DEVICE Value identity() { return {0, 1, 0, 0}; }
  CUDACOURSE_HOST_DEVICE Value operator()(Value first, Value then) const {
    Value both = extend(first, {then.b, then.a});
    both.b = multiply_add(then.a + then.low, first.b, then.b);
    both.low = multiply_add(then.low, first.a, both.low);
    both.slack = multiply_add(then.slack, std::abs(first.a) + first.slack, both.slack);
    if (has_lost_digits(first.b, then, both.b)) both.b = Limits::quiet_NaN();
    return both;
  }
  static CUDACOURSE_HOST_DEVICE Value extend(Value first, std::array<A, 2> inputs) {
    const auto [b, a] = inputs;
    const A product = a * first.a;
    return {multiply_add(a, first.b, b), product,
            multiply_add(a, first.low, multiply_add(a, first.a, -product)),
            multiply_add(std::abs(a), first.slack, kMargin * Limits::denorm_min())};
  }
  // With two roundings, as in a loop of torch's operators.
  static CUDACOURSE_HOST_DEVICE A next(A y, std::array<A, 2> inputs) {
    return multiply_then_add(inputs[1], y, inputs[0]);
  }

 private:
  using Limits = std::numeric_limits<A>;

  static constexpr A kMargin = 0x1p12;

  // Whether the `result` of applying `map` to `y` may be off by more than 1 part in kMargin. A
  // factor's own rounding counts only once it has grown past kMargin, and no error counts that is
  // close to the least normal number.
  static CUDACOURSE_HOST_DEVICE bool has_lost_digits(A y, Value map, A result) {
    constexpr A kNegligible = 0x1p26 * Limits::min();
    const A rounding =
        multiply_add(std::abs(map.a), Limits::epsilon(), -kMargin * Limits::epsilon());
    const A doubt = std::fmax(rounding, map.slack) * std::abs(y);
    return doubt > multiply_add(std::abs(result), 1 / kMargin, kNegligible);
  }
};

// The recurrence of a derivative. Its a * y is 0 if either is, even where the other is NaN or
// infinite. So a result that no one asked about, or that a factor of 0 cuts off, spoils no
// gradient.
template <class A>
struct DerivativeRecurrence : Recurrence<A> {
  static CUDACOURSE_HOST_DEVICE A next(A y, std::array<A, 2> inputs) {
    return y == 0 || inputs[1] == 0 ? inputs[0] : Recurrence<A>::next(y, inputs);
  }
};

template <class Op>
constexpr bool kIsRecurrence = std::is_base_of_v<Recurrence<typename Op::Element>, Op>;

// The GPU's kernels are compiled for these.
using AnyFunctor =
    std::variant<RunningSum<int64_t>, RunningSum<float>, RunningSum<double>, Recurrence<float>,
                 Recurrence<double>, DerivativeRecurrence<float>, DerivativeRecurrence<double>>;

}  // namespace cudacourse::kernels::scan
