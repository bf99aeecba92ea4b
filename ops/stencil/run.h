// Runs the stencil operators on a Device, which gets only stencils that are not empty. It has:
//   takes_separable(stencil)  whether it takes this separable stencil in one pass
//   plan(stencil, problem)    sees all the steps, and returns how many it takes in a pass
//   correlate(pass), weight_gradient(stencil, chunks) and clear_unused_weights(stencil), as in
//   kernels/stencil/launchers.h, and what sliding.h lists
#pragma once

#include <cudacourse/cudacourse.h>

#include "ops/common/library.h"
#include "ops/stencil/passes.h"
#include "ops/stencil/sliding.h"

namespace cudacourse::ops {

template <class Device>
class Stencils {
 public:
  static void implement(torch::Library& m) {
    m.impl("stencil", &stencil<at::Scalar>);
    m.impl("stencil.tensor", &stencil<Tensor>);
    m.impl("separable_stencil", &separable<at::Scalar>);
    m.impl("separable_stencil.tensor", &separable<Tensor>);
    m.impl("_stencil_adjoint", &adjoint);
    m.impl("_stencil_transposed_hold", &transposed_hold);
    m.impl("_separable_adjoint", &separable_adjoint);
    m.impl("_stencil_weight_gradient", &weight_gradient);
    Sliding<Device>::implement(m);
  }

 private:
  using Mode = std::string_view;

  static Tensor take_steps(Form form, const Tensor& x, const Tensor& weights, Mode mode,
                           const Numeric& value, const Tensor& source, const Tensor& hold,
                           int64_t steps) {
    constexpr int64_t kFewestWidenedSteps = 5;
    Window window = check_stencil(form.transposed, x, weights, mode, value, source, hold, steps);
    if (only_checks(x)) return empty_after(window, x, steps);
    Device device(x);
    const auto compute = compute_dtype(x);
    StencilProblem problem{std::move(window), compute, value.ready_for(compute), {x, source, hold}};
    if (steps == 0) return x.clone(at::MemoryFormat::Contiguous);
    problem.weights = as_taps(weights, compute, form.transposed);
    problem.transposed_hold = form.transposed_hold;
    // Half types fuse steps in 3D only as float32, so they are that from the first step to the
    // last.
    const bool widens =
        x.scalar_type() != compute && weights.dim() == 3 && steps >= kFewestWidenedSteps;
    if (source.defined() && (widens || source.dtype() != x.dtype()))
      problem.fields[Stencil::kSource] = source.to(compute);
    if (!widens) return run_steps(device, std::move(problem), steps, x.scalar_type());
    for (const int64_t count : {int64_t{1}, steps - 2}) {
      problem.fields[Stencil::kInput] = run_steps(device, problem, count, compute);
    }
    return run_steps(device, std::move(problem), 1, x.scalar_type());
  }

  template <class Value>
  static Tensor stencil(const Tensor& x, const Tensor& weights, Mode mode, const Value& value,
                        const OptionalTensor& source, const OptionalTensor& hold, int64_t steps) {
    return take_steps({}, x, weights, mode, value, or_undefined(source), or_undefined(hold), steps);
  }

  static Tensor adjoint(const Tensor& x, const Tensor& weights, Mode mode,
                        const OptionalTensor& source, const OptionalTensor& hold, int64_t steps) {
    return take_steps({.transposed = true}, x, weights, mode, {}, or_undefined(source),
                      or_undefined(hold), steps);
  }

  static Tensor transposed_hold(const Tensor& x, const Tensor& weights, Mode mode,
                                const Tensor& hold, bool transposed, int64_t steps) {
    return take_steps({transposed, true}, x, weights, mode, {}, {}, hold, steps);
  }

  template <class Value>
  static Tensor separable(const Tensor& x, at::TensorList weights, Mode mode, const Value& value) {
    return run_axes<Device>(check_separable(false, x, weights, mode, value), x, weights, value);
  }

  static Tensor separable_adjoint(const Tensor& x, at::TensorList weights, Mode mode) {
    return run_axes<Device>(check_separable(true, x, weights, mode, {}), x, weights, {});
  }

  // It is summed over chunks of the output, and then over the chunks.
  static Tensor weight_gradient(const Tensor& x, const Tensor& gradient, c10::SymIntArrayRef window,
                                Mode mode, double value) {
    constexpr int64_t kShortestChunk = 8192;
    constexpr int64_t kMostPartialSums = 1 << 20;
    Window checked = check_weight_gradient(x, gradient, window, mode);
    const auto options = x.options().dtype(compute_dtype(x));
    if (only_checks(x)) return empty_result(window, options);
    StencilProblem problem{
        std::move(checked), compute_dtype(x), at::Scalar(value), {x, gradient.to(x.scalar_type())}};
    const auto shape = C10_AS_INTARRAYREF_SLOW(window);
    if (x.numel() == 0) return at::zeros(shape, options);

    Stencil s = describe(problem, gradient.sizes(), 1);
    const int64_t chunks = std::min(kernels::ceil_div(gradient.numel(), kShortestChunk),
                                    kernels::ceil_div(kMostPartialSums, s.taps()));
    const Tensor partials = at::empty({chunks, s.taps()}, options);
    s.out = partials.mutable_data_ptr();
    Device(x).weight_gradient(s, chunks);
    return cudacourse::sum(partials, 0).view(shape);
  }
};

}  // namespace cudacourse::ops
