// The arithmetic of each scan, which the CPU and the GPU share.
//
// Beside what common/functors.h asks for, a functor has extend(value, inputs), which is the Value
// with one more position, unless it finds positions. Its call operator takes the earlier Value
// first, and need not commute. A Value may be extended kGroup times in a row, and must then go
// through the call operator. There are two kinds:
//   A running total has result(before, own), the number that is written for those two together.
//   A stepper has a State, which resume(before) makes from the Value of the earlier positions.
//     step(state, inputs) moves it on by one position, and returns the Step for that.
#pragma once

#include <array>
#include <climits>

#include "kernels/reduce/reductions.h"

namespace cudacourse::kernels::scan {

// What a functor is, unless it says otherwise.
template <class A, int kCount = 1>
struct Functor {
  using Element = A;
  static constexpr int kInputs = kCount;
  static constexpr int kOutputs = 1;
  static constexpr int kGroup = INT_MAX;
  static constexpr bool kWidens = false;  // whether it computes in float64, whatever A is

  // The rest are for steppers. If Values can fail to combine, a line where they do is taken again.
  // Value{} must then forget what came before it.
  static constexpr bool kMayFail = false;
  static constexpr bool kFindsPositions = false;  // which are one more output, of int64
  static constexpr bool kLooksAhead = false;      // see gradients.h
  static constexpr int kUsualInitial = 0;         // where the caller gives none
};

template <class A, int kOutputs = 1>
struct Step {
  std::array<A, kOutputs> results;
  bool is_marked = false;  // as having failed, or as the position that has been found
};

template <class Op>
constexpr bool kIsStepper = requires { typename Op::State; };

template <class A>
struct RunningSum : Functor<A>, Sum<A> {
  static CUDACOURSE_HOST_DEVICE A extend(A sum, std::array<A, 1> inputs) {
    return Sum<A>{}(sum, inputs[0]);
  }
  static CUDACOURSE_HOST_DEVICE A result(A before, A own) { return Sum<A>{}(before, own); }
};

// Floats multiply as fraction * 2^exponent. So the product of some neighbours cannot overflow or
// underflow, which would spoil results that are themselves in range, and 0 times it is still 0.
template <class A>
struct RunningProduct : Functor<A> {
  static constexpr bool kWidens = true;
  static constexpr bool kIsSingle = sizeof(A) == 4;
  // A double has the range for a product of 4 floats as they come, or of many fractions below 2.
  static constexpr int kGroup = kIsSingle ? 4 : 256;

  struct Value {
    double fraction;
    int64_t exponent;
  };

  static CUDACOURSE_HOST_DEVICE Value identity() { return {1, 0}; }
  CUDACOURSE_HOST_DEVICE Value operator()(Value a, Value b) const {
    return normalised(a.fraction * b.fraction, a.exponent + b.exponent);
  }
  static CUDACOURSE_HOST_DEVICE Value extend(Value product, std::array<A, 1> inputs) {
    Value factor{inputs[0], 0};
    if constexpr (!kIsSingle) {
      const bool is_subnormal = std::abs(inputs[0]) < std::numeric_limits<A>::min();
      factor = normalised(inputs[0] * (is_subnormal ? 0x1p64 : 1), is_subnormal ? -64 : 0);
    }
    return {product.fraction * factor.fraction, product.exponent + factor.exponent};
  }
  // The scale comes in two halves, since 2^exponent itself may be out of range.
  static CUDACOURSE_HOST_DEVICE A result(Value before, Value own) {
    const int64_t exponent = before.exponent + (kIsSingle ? 0 : own.exponent);
    const int bits = static_cast<int>(std::clamp<int64_t>(exponent, -2000, 2000));
    return static_cast<A>(before.fraction * power_of_two(bits / 2) * own.fraction *
                          power_of_two(bits - bits / 2));
  }

 private:
  static constexpr int kBias = 1023, kFractionBits = 52;  // of a double

  // Brings the fraction between 1 and 2 in size, unless it is 0, infinite or NaN. It has no branch,
  // which would slow the shuffles around it.
  static CUDACOURSE_HOST_DEVICE Value normalised(double fraction, int64_t exponent) {
    const auto bits = std::bit_cast<int64_t>(fraction);
    const int biased = static_cast<int>(bits >> kFractionBits) & 0x7ff;
    const int shift = biased == 0 || biased == 0x7ff ? 0 : biased - kBias;
    return {std::bit_cast<double>(bits - (int64_t{shift} << kFractionBits)), exponent + shift};
  }
  static CUDACOURSE_HOST_DEVICE double power_of_two(int exponent) {
    return std::bit_cast<double>(int64_t{exponent + kBias} << kFractionBits);
  }
};

// Integers wrap.
template <>
struct RunningProduct<int64_t> : Functor<int64_t> {
  using Value = int64_t;

  static CUDACOURSE_HOST_DEVICE Value identity() { return 1; }
  CUDACOURSE_HOST_DEVICE Value operator()(Value a, Value b) const {
    return multiply_add<Value>(a, b, 0);
  }
  static CUDACOURSE_HOST_DEVICE Value extend(Value product, std::array<Value, 1> inputs) {
    return RunningProduct{}(product, inputs[0]);
  }
  static CUDACOURSE_HOST_DEVICE Value result(Value before, Value own) {
    return RunningProduct{}(before, own);
  }
};

template <class A>
struct RunningLogSumExp : Functor<A> {
  using Total = reduce::LogSumExp<A>;
  using Value = typename Total::Value;
  using State = Value;

  static CUDACOURSE_HOST_DEVICE Value identity() { return Total::identity(); }
  CUDACOURSE_HOST_DEVICE Value operator()(Value a, Value b) const { return Total{}(a, b); }
  // Beside a peak that is kept finite, -inf has a term of 0, and +inf one of +inf.
  static CUDACOURSE_HOST_DEVICE Value extend(Value total, std::array<A, 1> x) {
    const A peak = kept_finite(x[0]);
    return Total{}(total, {peak, Max<A>{}(x[0] - peak, -1)});
  }
  static CUDACOURSE_HOST_DEVICE State resume(Value before) { return before; }
  static CUDACOURSE_HOST_DEVICE Step<A> step(State& total, std::array<A, 1> x) {
    total = extend(total, x);
    return {{total.peak + log_sum(total.excess)}};
  }

 private:
  // There is one for each element, so on the GPU float32 takes a short cut that is off by 3 ulps at
  // most: the hardware's logarithm, or near 1 the series of 2 atanh(excess / (2 + excess)).
  static CUDACOURSE_HOST_DEVICE A log_sum(A excess) {
#ifdef __CUDA_ARCH__
    if constexpr (std::is_same_v<A, float>) {
      const float s = rough_ratio(excess, 2 + excess);
      float series = 2.0F / 15;
      for (const float odd : {13.0F, 11.0F, 9.0F, 7.0F, 5.0F, 3.0F, 1.0F})
        series = series * (s * s) + 2 / odd;
      const float far = __logf(1 + excess);
      return std::abs(excess) < 1 ? s * series : far;
    }
#endif
    return Total::log_sum(excess);
  }
};

// The greatest or least element so far, and its position. As in torch, the later of two equal ones
// wins, and a NaN beats every number.
template <class A, bool kGreater>
struct RunningExtreme : Functor<A> {
  static constexpr bool kFindsPositions = true;

  // A float comes with a spare one, since every bit of a Value must be defined.
  struct Value {
    std::array<A, std::is_same_v<A, float> ? 2 : 1> best;
    int64_t position;
  };
  using State = A;

  static CUDACOURSE_HOST_DEVICE Value identity() {
    return {{Extreme<A, kGreater>::identity()}, -1};
  }
  CUDACOURSE_HOST_DEVICE Value operator()(Value first, Value then) const {
    return then.position >= 0 && wins(then.best[0], first.best[0]) ? then : first;
  }
  static CUDACOURSE_HOST_DEVICE A resume(Value before) { return before.best[0]; }
  static CUDACOURSE_HOST_DEVICE Step<A> step(A& best, std::array<A, 1> x) {
    const bool is_new = wins(x[0], best);
    best = is_new ? x[0] : best;
    return {{best}, is_new};
  }

 private:
  static CUDACOURSE_HOST_DEVICE bool wins(A later, A earlier) {
    return (kGreater ? later >= earlier : later <= earlier) || is_nan(later);
  }
};

template <class A>
using RunningMax = RunningExtreme<A, true>;
template <class A>
using RunningMin = RunningExtreme<A, false>;

// A step is the map y -> a * y + b, and two such maps in turn make another.
//
// The combined map can fail where the steps would not, since a product of many `a` may overflow,
// underflow, or grow until its terms cancel. Each failure leaves a `b` that is not finite, which
// tells the GPU to take that line step by step instead.
template <class A>
struct Recurrence : Functor<A, 2> {
  static constexpr bool kMayFail = true;

  // The factor is a + low, where `low` keeps what rounding took from `a`: products of numbers just
  // under 1 all round the same way, so those errors would add up. `slack` is kMargin times what
  // underflow may have taken from the factor.
  struct Value {
    A b;
    A a;
    A low;
    A slack;
  };
  using State = A;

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
  static CUDACOURSE_HOST_DEVICE A resume(Value before) { return before.b; }
  // With two roundings, as in a loop of torch's operators.
  static CUDACOURSE_HOST_DEVICE Step<A> step(A& y, std::array<A, 2> inputs) {
    y = multiply_then_add(inputs[1], y, inputs[0]);
    return {{y}, !is_finite(y)};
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
  static CUDACOURSE_HOST_DEVICE Step<A> step(A& y, std::array<A, 2> inputs) {
    if (y == 0 || inputs[1] == 0) y = inputs[1] = 0;
    return Recurrence<A>::step(y, inputs);
  }
};

template <class Op>
constexpr bool kIsRecurrence = std::is_base_of_v<Recurrence<typename Op::Element>, Op>;

// A stepper's State where a segment starts.
template <class Op>
CUDACOURSE_HOST_DEVICE typename Op::State first_state(typename Op::Element initial) {
  if constexpr (kIsRecurrence<Op>) {
    return initial;
  } else {
    return Op::resume(Op::identity());
  }
}

}  // namespace cudacourse::kernels::scan
