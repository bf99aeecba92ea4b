// The gradient of a scan is one scan in the other direction. These are steppers like those of
// functors.h. Their inputs are the gradient g of the scan's result, its input x, and its result y.
//
// One that looks ahead gets the y of its next position instead, which is the one before in time. At
// the end of a segment it gets `initial`.
#pragma once

#include "kernels/scan/functors.h"

namespace cudacourse::kernels::scan {

// For y[t] = a[t] * y[t - 1] + b[t], where the second input is `a`. The State is what later
// positions send back to y[t], and g[t] plus that is the gradient of b[t]. Times y[t - 1] it is
// that of a[t]. Times a[t] it goes on to y[t - 1], or at the end of a segment to `initial`.
template <class A>
struct RecurrenceGradient : Functor<A, 3> {
  static constexpr int kOutputs = 3;  // the gradients of b, a and initial
  static constexpr bool kMayFail = true;
  static constexpr bool kLooksAhead = true;

  using Maps = Recurrence<A>;
  using Value = typename Maps::Value;
  using State = A;

  static CUDACOURSE_HOST_DEVICE Value identity() { return Maps::identity(); }
  CUDACOURSE_HOST_DEVICE Value operator()(Value first, Value then) const {
    return Maps{}(first, then);
  }
  static CUDACOURSE_HOST_DEVICE Value extend(Value first, std::array<A, 3> inputs) {
    return Maps::extend(first, {inputs[0] * inputs[1], inputs[1]});
  }
  static CUDACOURSE_HOST_DEVICE A resume(Value before) { return before.b; }
  static CUDACOURSE_HOST_DEVICE Step<A, 3> step(A& sent, std::array<A, 3> inputs) {
    const auto [g, a, earlier] = inputs;
    const A of_b = g + sent;
    sent = a == 0 ? 0 : chained(of_b, a);  // see DerivativeRecurrence
    return {{of_b, chained(of_b, earlier), sent}, !is_finite(of_b)};
  }
};

// A running product is that recurrence with a = x, b = 0 and an initial 1. So its gradient needs no
// division, and is right at zeros.
//
// It multiplies what comes before an element by what comes after. That fails if one of the two has
// left the range of its type where the product might not have. See exact_product.h.
template <class A>
struct ProductGradient : Functor<A, 3> {
  static constexpr bool kWidens = true;
  static constexpr bool kMayFail = true;
  static constexpr bool kLooksAhead = true;
  static constexpr int kUsualInitial = 1;

  // The map sent -> a * sent + b.
  struct Value {
    double b;
    double a;
  };
  using State = double;

  static CUDACOURSE_HOST_DEVICE Value identity() { return {0, 1}; }
  CUDACOURSE_HOST_DEVICE Value operator()(Value first, Value then) const {
    return {multiply_add(then.a, first.b, then.b), then.a * first.a};
  }
  static CUDACOURSE_HOST_DEVICE Value extend(Value first, std::array<A, 3> inputs) {
    const double x = inputs[1];
    return {x * (first.b + inputs[0]), x * first.a};
  }
  static CUDACOURSE_HOST_DEVICE double resume(Value before) { return before.b; }
  static CUDACOURSE_HOST_DEVICE Step<A> step(double& sent, std::array<A, 3> inputs) {
    const auto [g, x, earlier] = inputs;
    const double later = g + sent;
    sent = x * later;
    const bool has_failed = hides(earlier, later) || hides(later, earlier);
    return {{static_cast<A>(later * earlier)}, has_failed};
  }

 private:
  // No error counts that is close to the least normal number.
  template <class Factor, class Other>
  static CUDACOURSE_HOST_DEVICE bool hides(Factor factor, Other other) {
    const bool underflows = std::abs(factor) < std::numeric_limits<Factor>::min();
    return !is_finite(factor) || (underflows && std::abs(other) > Other{0x1p26});
  }
};

// For logcumsumexp, element t gets the sum of g[s] * e^(x[t] - y[s]) over s >= t. That sum is kept
// relative to its least y, so no exponent is positive.
template <class A>
struct LogSumExpGradient : Functor<A, 3> {
  struct Value {
    A least;
    A sum;  // of g * e^(least - y)
  };
  using State = Value;

  static CUDACOURSE_HOST_DEVICE Value identity() { return {std::numeric_limits<A>::max(), 0}; }
  CUDACOURSE_HOST_DEVICE Value operator()(Value a, Value b) const {
    const A least = std::fmin(a.least, b.least);
    return {least, chained(a.sum, exp_nonpositive(least - a.least)) +
                       chained(b.sum, exp_nonpositive(least - b.least))};
  }
  static CUDACOURSE_HOST_DEVICE Value extend(Value later, std::array<A, 3> inputs) {
    return LogSumExpGradient{}(later, {kept_finite(inputs[2]), inputs[0]});
  }
  static CUDACOURSE_HOST_DEVICE State resume(Value before) { return before; }
  static CUDACOURSE_HOST_DEVICE Step<A> step(State& later, std::array<A, 3> inputs) {
    later = extend(later, inputs);
    return {{chained(later.sum, exp_nonpositive(inputs[1] - later.least))}};
  }
};

// For cummax and cummin, an element that became the extreme gets each g until the next one did.
template <class A>
struct ExtremeGradient : Functor<A, 3> {
  struct Value {
    A sum;       // of the g that no element has taken yet
    A is_taken;  // 1 if some element has taken those before, and else 0
  };
  using State = A;

  static CUDACOURSE_HOST_DEVICE Value identity() { return {}; }
  CUDACOURSE_HOST_DEVICE Value operator()(Value first, Value then) const {
    return then.is_taken != 0 ? then : Value{first.sum + then.sum, first.is_taken};
  }
  static CUDACOURSE_HOST_DEVICE Value extend(Value first, std::array<A, 3> inputs) {
    return takes(inputs) ? Value{0, 1} : Value{first.sum + inputs[0], first.is_taken};
  }
  static CUDACOURSE_HOST_DEVICE A resume(Value before) { return before.sum; }
  static CUDACOURSE_HOST_DEVICE Step<A> step(A& waiting, std::array<A, 3> inputs) {
    const A sum = waiting + inputs[0];
    waiting = takes(inputs) ? 0 : sum;
    return {{takes(inputs) ? sum : 0}};
  }

 private:
  static CUDACOURSE_HOST_DEVICE bool takes(std::array<A, 3> inputs) {
    return inputs[1] == inputs[2] || is_nan(inputs[1]);
  }
};

template <class Op>
constexpr bool kIsProductGradient = std::is_same_v<Op, ProductGradient<typename Op::Element>>;

}  // namespace cudacourse::kernels::scan
