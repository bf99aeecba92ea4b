// Derivatives of the stencil.
//
// <gradient, correlate(x, weights)> is linear in each of its three tensors, apart from the fill
// value. The stencil, its adjoint and its weight gradient are the three partial derivatives of that
// form, so the derivatives of each are the other two.
#include "ops/common/autograd.h"

#include <ATen/ops/where.h>
#include <cudacourse/cudacourse.h>

#include "ops/common/fill.h"
#include "ops/common/library.h"
#include "ops/stencil/stencil.h"

namespace cudacourse::ops {
namespace {

Tensor unless_held(const Tensor& tensor, const Tensor& hold) {
  return hold.defined() ? at::where(hold, 0, tensor) : tensor;
}

// Calls the operator for a form of step.
struct Stepper {
  Form form;
  Tensor weights;
  std::string_view mode;
  Numeric value{};

  Tensor operator()(const Tensor& x, const Tensor& source = {}, const Tensor& hold = {},
                    int64_t steps = 1) const {
    if (form.transposed_hold && hold.defined())
      return stencil_transposed_hold(x, weights, mode, hold, form.transposed, steps);
    if (form.transposed)
      return stencil_adjoint(x, weights, mode, if_defined(source), if_defined(hold), steps);
    return value.visit([&](const auto& fill) {
      return cudacourse::stencil(x, weights, mode, fill, if_defined(source), if_defined(hold),
                                 steps);
    });
  }

  // `hold` shuts out either what enters the correlation, or what leaves it.
  Tensor entering(const Tensor& x, const Tensor& hold) const {
    return form.transposed_hold ? unless_held(x, hold) : x;
  }
  Tensor leaving(const Tensor& y, const Tensor& hold) const {
    return form.transposed_hold ? y : unless_held(y, hold);
  }
};

// Backward through the steps is steps of the transpose. The source gets the sum of the states that
// this passes through, which is again steps, with a source of their own. So all are fused, and none
// is saved.
//
// `x` is saved only for the weights' gradient, and there is then one step.
Gradients steps_backward(const Tensor& gradient, Needs needs, bool transposed, bool transposed_hold,
                         const Tensor& x, const Tensor& weights, const std::string& mode,
                         const at::Scalar& number, const Tensor& stored, const Shape& source_shape,
                         const Tensor& hold, int64_t steps) {
  if (steps == 0) {
    return {gradient, needs[1] ? weights.new_zeros_symint(weights.sym_sizes()) : Tensor(),
            needs[2] ? gradient.new_zeros_symint(source_shape) : Tensor()};
  }
  const Stepper back{{!transposed, !transposed_hold}, weights, mode};
  const Tensor moving = needs[1] || needs[2] ? back.entering(gradient, hold) : Tensor();
  Gradients result(3);
  if (needs[0]) {
    // A held point adds up many steps, which a half type would soon stop registering.
    const bool widens = hold.defined() && steps > 1;
    result[0] = back(widens ? gradient.to(compute_dtype(gradient)) : gradient, {}, hold, steps)
                    .to(gradient.scalar_type());
  }
  if (needs[1]) {
    const auto of_weights = [&](const Tensor& read, double fill) {
      return stencil_weight_gradient(transposed ? moving : read, transposed ? read : moving,
                                     weights.sym_sizes(), mode, fill);
    };
    result[1] =
        with_any_fill(back.leaving(x, hold), {number, stored}, of_weights).to(weights.options());
  }
  if (needs[2]) {
    Tensor states = moving.to(compute_dtype(moving));
    if (steps > 1) states = Stepper{{!transposed}, weights, mode}(states, states, hold, steps - 1);
    result[2] = sum_to(states, source_shape);
  }
  return result;
}

Tensor steps_autograd(const Stepper& step, const Tensor& x, const Tensor& source,
                      const Tensor& hold, int64_t steps) {
  const auto& [form, weights, mode, value] = step;
  if (steps > 1 && (needs_gradient(weights) || has_tangent(weights))) {
    // A derivative in the weights needs the input of every step.
    check_stencil(form.transposed, x, weights, mode, value, source, hold, steps);
    Tensor state = x;
    for (int64_t i = 0; i < steps; ++i) state = steps_autograd(step, state, source, hold, 1);
    return state;
  }

  Tensor out = below_autograd([&] { return step(x, source, hold, steps); });
  if (needs_gradient(x, weights, source)) {
    record<steps_backward>("CudacourseStencilBackward", out, {x, weights, source}, form.transposed,
                           form.transposed_hold, needs_gradient(weights) ? x : Tensor(), weights,
                           std::string(mode), value.number, value.tensor,
                           source.defined() ? source.sym_sizes() : c10::SymIntArrayRef(), hold,
                           steps);
  }
  if (has_tangent(x, weights, source)) {
    const Stepper linear{form, primal(weights), mode};
    Tensor change =
        linear(tangent(x), has_tangent(source) ? tangent(source) : Tensor(), hold, steps);
    if (has_tangent(weights) && steps == 1) {
      const Stepper changed{form, tangent(weights), mode, value};
      change = cudacourse::add(change, step.leaving(changed(step.entering(primal(x), hold)), hold));
    }
    set_tangent(out, change);
  }
  return out;
}

template <class Value>
Tensor stencil_autograd(const Tensor& x, const Tensor& weights, std::string_view mode,
                        const Value& value, const OptionalTensor& source,
                        const OptionalTensor& hold, int64_t steps) {
  if (const Numeric fill(value); has_derivative(fill)) {
    const Tensor out =
        cudacourse::stencil(x, weights, mode, fill.tensor.detach(), source, hold, steps);
    const Tensor slope =
        cudacourse::stencil(zeros_to_fill_around(x), weights, mode, 1, std::nullopt, hold, steps);
    return with_fill_derivative("stencil", out, fill.tensor, slope);
  }
  return steps_autograd({{}, weights, mode, value}, x, or_undefined(source), or_undefined(hold),
                        steps);
}

Tensor adjoint_autograd(const Tensor& x, const Tensor& weights, std::string_view mode,
                        const OptionalTensor& source, const OptionalTensor& hold, int64_t steps) {
  return steps_autograd({{.transposed = true}, weights, mode}, x, or_undefined(source),
                        or_undefined(hold), steps);
}

Tensor transposed_hold_autograd(const Tensor& x, const Tensor& weights, std::string_view mode,
                                const Tensor& hold, bool transposed, int64_t steps) {
  return steps_autograd({{transposed, true}, weights, mode}, x, {}, hold, steps);
}

Gradients weight_gradient_backward(const Tensor& like_weights, Needs needs, const Tensor& x,
                                   const Tensor& gradient, const std::string& mode, double value) {
  return {needs[0] ? stencil_adjoint(gradient, like_weights, mode) : Tensor(),
          needs[1] ? cudacourse::stencil(x, like_weights, mode, value) : Tensor()};
}

Tensor weight_gradient_autograd(const Tensor& x, const Tensor& gradient, c10::SymIntArrayRef window,
                                std::string_view mode, double value) {
  Tensor out =
      below_autograd([&] { return stencil_weight_gradient(x, gradient, window, mode, value); });
  if (needs_gradient(x, gradient)) {
    record<weight_gradient_backward>("CudacourseStencilWeightGradientBackward", out, {x, gradient},
                                     x, gradient, std::string(mode), value);
  }
  if (has_tangent(x, gradient)) {
    set_tangent(out,
                cudacourse::add(
                    stencil_weight_gradient(tangent(x), primal(gradient), window, mode, 0),
                    stencil_weight_gradient(primal(x), tangent(gradient), window, mode, value)));
  }
  return out;
}

}  // namespace

TORCH_LIBRARY_IMPL(cudacourse, Autograd, m) {
  m.impl("stencil", TORCH_FN(stencil_autograd<at::Scalar>));
  m.impl("stencil.tensor", TORCH_FN(stencil_autograd<Tensor>));
  m.impl("_stencil_adjoint", TORCH_FN(adjoint_autograd));
  m.impl("_stencil_transposed_hold", TORCH_FN(transposed_hold_autograd));
  m.impl("_stencil_weight_gradient", TORCH_FN(weight_gradient_autograd));
}

}  // namespace cudacourse::ops
