// Derivatives of the separable stencil.
#include <cudacourse/cudacourse.h>

#include <algorithm>

#include "ops/common/fill.h"
#include "ops/common/library.h"
#include "ops/stencil/stencil.h"

namespace cudacourse::ops {
namespace {

Tensor separable(bool transposed, const Tensor& x, at::TensorList weights, std::string_view mode,
                 const Numeric& value = {}) {
  if (transposed) return separable_adjoint(x, weights, mode);
  return value.visit(
      [&](const auto& fill) { return cudacourse::separable_stencil(x, weights, mode, fill); });
}

Tensor correlate(const Tensor& x, const Tensor& weights, std::string_view mode,
                 const Numeric& value) {
  return value.visit([&](const auto& fill) { return cudacourse::stencil(x, weights, mode, fill); });
}

// A derivative in the weights needs the input of every axis, so this chains one stencil for each.
// Beyond a constant end, those hold the fill value times the sums of the earlier weights.
Tensor axis_by_axis(const Window& window, const Tensor& x, at::TensorList weights,
                    const Numeric& value) {
  Tensor state = x.to(compute_dtype(x));
  Tensor gain;
  std::string later_modes;
  for (int64_t a = std::ssize(weights) - 1, dim = -1; a >= 0; --a, --dim) {
    const auto along_axis = [&](Tensor line) {
      while (line.dim() < -dim) line = line.unsqueeze(-1);
      return line;
    };
    const std::string mode = std::string(mode_name(window.boundaries[a])) + later_modes;
    const Tensor taps = along_axis(weights[a]);
    state = window.transposed ? stencil_adjoint(state, taps, mode)
                              : correlate(state, taps, mode, gain.defined() ? Numeric() : value);
    later_modes += ",constant";
    if (value.is_known_zero()) continue;

    if (gain.defined() && window.boundaries[a] == kernels::Boundary::kConstant) {
      const Tensor border =
          correlate(state.new_zeros_symint({state.sym_size(dim)}), weights[a], "constant", value);
      state = cudacourse::add(state, along_axis(cudacourse::mul(border, gain)));
    }
    gain =
        cudacourse::stencil(gain.defined() ? gain : state.new_ones({1}), weights[a], "replicate");
  }
  return state.to(x.scalar_type());
}

// The helper saves single tensors, so the weights come as three, with undefined ones last.
Gradients separable_backward(const Tensor& gradient, Needs /*needs*/, bool transposed,
                             const std::string& mode, const Tensor& first, const Tensor& second,
                             const Tensor& third) {
  std::vector<Tensor> weights{first, second, third};
  std::erase_if(weights, [](const Tensor& axis) { return !axis.defined(); });
  return {separable(!transposed, gradient, weights, mode)};
}

Tensor either_autograd(bool transposed, const Tensor& x, at::TensorList weights,
                       std::string_view mode, const Numeric& value) {
  if (has_derivative(value)) {
    const Tensor out = separable(transposed, x, weights, mode, value.tensor.detach());
    const Tensor slope = cudacourse::separable_stencil(zeros_to_fill_around(x), weights, mode, 1);
    return with_fill_derivative("separable_stencil", out, value.tensor, slope);
  }
  if (std::ranges::any_of(
          weights, [](const Tensor& axis) { return needs_gradient(axis) || has_tangent(axis); })) {
    return axis_by_axis(check_separable(transposed, x, weights, mode, value), x, weights, value);
  }
  Tensor out = below_autograd([&] { return separable(transposed, x, weights, mode, value); });
  if (needs_gradient(x)) {
    const auto axis = [&](size_t a) { return a < weights.size() ? weights[a] : Tensor(); };
    record<separable_backward>("CudacourseSeparableStencilBackward", out, {x}, transposed,
                               std::string(mode), axis(0), axis(1), axis(2));
  }
  if (has_tangent(x)) set_tangent(out, separable(transposed, tangent(x), weights, mode));
  return out;
}

template <class Value>
Tensor separable_autograd(const Tensor& x, at::TensorList weights, std::string_view mode,
                          const Value& value) {
  return either_autograd(false, x, weights, mode, value);
}

Tensor separable_adjoint_autograd(const Tensor& x, at::TensorList weights, std::string_view mode) {
  return either_autograd(true, x, weights, mode, {});
}

}  // namespace

TORCH_LIBRARY_IMPL(cudacourse, Autograd, m) {
  m.impl("separable_stencil", TORCH_FN(separable_autograd<at::Scalar>));
  m.impl("separable_stencil.tensor", TORCH_FN(separable_autograd<Tensor>));
  m.impl("_separable_adjoint", TORCH_FN(separable_adjoint_autograd));
}

}  // namespace cudacourse::ops
