// Turns steps and separable windows into the passes over memory that a Device takes.
#pragma once

#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>
#include <ATen/ops/zeros.h>

#include "ops/common/runtime.h"
#include "ops/stencil/problem.h"

namespace cudacourse::ops {

// A weight that is not finite spoils every result, so a loss can only be finite by using none. Its
// gradient is then all zeros, which must come back as zeros, not as 0 times NaN.
template <class Device>
void guard_weights(const Device& device, StencilProblem& problem) {
  for (Tensor* taps : {&problem.weights, &problem.column}) {
    if (!taps->defined() || (taps->is_cpu() && are_finite(*taps))) continue;
    if (taps->is_cpu()) *taps = device.place(*taps);
    Stencil s = describe(problem, at::DimVector(problem.fields[Stencil::kInput].sizes()), 1);
    s.weights = describe_taps(*taps);
    device.clear_unused_weights(s);
  }
}

// Takes the steps in passes of even depth, between at most two buffers.
template <class Device>
Tensor run_steps(Device& device, StencilProblem problem, int64_t steps, at::ScalarType dtype) {
  Tensor& x = problem.fields[Stencil::kInput];
  const auto options = x.options().dtype(dtype);
  const at::DimVector last_shape = concrete(problem.window.shape_after(x, steps));
  if (x.numel() == 0) return at::zeros(last_shape, options);

  if (problem.window.transposed) guard_weights(device, problem);
  Stencil whole = describe(problem, last_shape, steps);
  whole.out_dtype = to_dtype(dtype);
  const int64_t depth = device.plan(whole, problem);
  Tensor spare;
  for (int64_t left = steps; left > 0;) {
    allow_interrupt();
    const int64_t now = left <= depth ? left : kernels::ceil_div(left, (left - 1) / depth + 1);
    const bool is_first = left == steps;
    left -= now;
    const at::DimVector shape =
        left == 0 ? last_shape : concrete(problem.window.shape_after(x, now));
    if (left == 0 || !spare.defined() || !spare.sizes().equals(shape)) {
      spare.reset();
      spare = left == 0 ? at::empty(shape, options) : empty_with_padded_rows(shape, options);
    }
    Stencil pass = describe(problem, shape, now);
    pass.out = spare.mutable_data_ptr();
    pass.out_dtype = to_dtype(dtype);
    if (spare.dim() > 1) pass.out_pitch = spare.stride(-2);
    device.correlate(pass);
    std::swap(x, spare);
    if (is_first) spare.reset();
  }
  return x;
}

// One pass for each axis, innermost first, or for the last two at once. What lies between passes is
// not rounded, and beyond a constant end it is what the earlier passes make of the fill value.
template <class Device>
Tensor run_axes(const Window& window, Tensor x, at::TensorList weights, const Numeric& value) {
  if (only_checks(x)) return empty_after(window, x);
  Device device(x);
  const auto dtype = result_dtype(x), compute = compute_dtype(x);
  const auto taps = [&](int64_t a) { return as_taps(weights[a], compute, window.transposed); };
  const int64_t rank = std::ssize(weights);
  const at::DimVector shape = concrete(window.shape_after(x));
  if (x.numel() == 0) return at::zeros(shape, x.options().dtype(dtype));

  Numeric fill = value.ready_for(compute);
  for (int64_t a = rank - 1; a >= 0; --a) {
    StencilProblem problem = along_axis(window, a, {{}, compute, fill, {x}, taps(a)});
    if (a == rank - 1 && a > 0) {
      StencilProblem both{window.part(a - 1, 2), compute,    problem.fill, {x},
                          problem.weights,       taps(a - 1)};
      if (device.takes_separable(describe(both, concrete(both.window.shape_after(x)), 1))) {
        problem = std::move(both);
        --a;
      }
    }
    x = run_steps(device, problem, 1, a == 0 ? dtype : compute);

    const auto later = at::ArrayRef<kernels::Boundary>(window.boundaries).slice(0, a);
    if (fill.is_known_zero() || std::ranges::count(later, kernels::Boundary::kConstant) == 0)
      continue;
    std::ranges::fill(problem.window.boundaries, kernels::Boundary::kConstant);
    const at::Scalar number = compute == at::kFloat ? to_number(fill.number).single : fill.number;
    problem.fields[Stencil::kInput] =
        fill.tensor.defined() ? fill.tensor.view({1, 1}) : at::full({1, 1}, number, x.options());
    fill = run_steps(device, problem, 1, compute);
  }
  return x.dim() == std::ssize(shape) ? x : x.view(shape);
}

}  // namespace cudacourse::ops
