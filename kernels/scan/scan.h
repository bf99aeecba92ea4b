// Scans: the functors that the CPU and the GPU share, the problem description and the launcher.
#pragma once

#include <array>
#include <cstddef>

#include "kernels/common/dtype.h"
#include "kernels/common/functors.h"
#include "kernels/common/indices.h"
#include "kernels/common/layout.h"
#include "kernels/common/stream.h"

namespace cudacourse::kernels::scan {

// Beside what functors.h asks for, a scan's functor has:
//   extend(value, inputs)  the Value with one more position
//   next(y, inputs)        the result at a position, from the one before it
// Its call operator takes the earlier Value first, and need not commute.
template <class A>
struct RunningSum : Sum<A> {
  using Element = A;
  static constexpr int kInputs = 1;
  static constexpr bool kHasSegments = true;

  static CUDACOURSE_HOST_DEVICE A extend(A sum, std::array<A, 1> inputs) {
    return next(sum, inputs);
  }
  static CUDACOURSE_HOST_DEVICE A next(A y, std::array<A, 1> inputs) {
    return Sum<A>{}(y, inputs[0]);
  }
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
  static constexpr bool kHasSegments = false;

  // The factor is a + low. Products of numbers just under 1 all round the same way, so over a long
  // stretch those errors would add up. `slack` is kMargin times what underflow may have taken from
  // it.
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

// The recurrence of a derivative. A 0 stays 0 even where `a` is NaN or infinite, so results that no
// one asked about do not spoil the gradients of the others.
template <class A>
struct DerivativeRecurrence : Recurrence<A> {
  static CUDACOURSE_HOST_DEVICE A next(A y, std::array<A, 2> inputs) {
    return Recurrence<A>::next(y, {inputs[0], y == 0 ? 0 : inputs[1]});
  }
};

struct Scan {
  // The places in the layouts. kX is the `b` of a Recurrence, and kFactor its `a`.
  static constexpr int kX = 0;
  static constexpr int kFactor = 1;
  static constexpr int kOut = 2;
  static constexpr int kInitial = 3;
  using Offsets = Layout<4>::Offsets;

  std::array<Input, 2> in;
  Input initial;  // may be null
  void* out = nullptr;
  DType out_dtype{};
  bool exclusive = false;

  // A reverse scan starts at the last element of each line, and has negative strides.
  Layout<4> lines;
  int64_t length = 1;
  Offsets strides{};
  bool reverse = false;

  Indices offsets;  // segments start at these indices of each line

  // How many steps of the scan come before the boundary at offset `i`. It may lie outside the line.
  CUDACOURSE_HOST_DEVICE int64_t boundary(int64_t i) const {
    const int64_t offset = offsets[i];
    return reverse && within(offset, length + 1) ? length - offset : offset;
  }
};

// The launcher, for each functor above.
template <class Op>
struct GpuScan {
  static size_t scratch_bytes(const Scan& scan);
  static cudaError_t run(const Scan& scan, void* scratch, cudaStream_t stream);
};

}  // namespace cudacourse::kernels::scan
