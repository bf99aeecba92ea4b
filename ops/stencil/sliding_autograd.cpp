// Derivatives of the box sum and of the filters of extremes.
#include <cudacourse/cudacourse.h>

#include "ops/common/fill.h"
#include "ops/common/library.h"
#include "ops/stencil/stencil.h"

namespace cudacourse::ops {
namespace {

using Mode = std::string_view;

Tensor box(bool transposed, const Tensor& x, at::IntArrayRef radius, Mode mode) {
  return transposed ? box_sum_adjoint(x, radius, mode) : cudacourse::box_sum(x, radius, mode);
}

Gradients box_backward(const Tensor& gradient, Needs /*needs*/, bool transposed,
                       const std::vector<int64_t>& radius, const std::string& mode) {
  return {box(!transposed, gradient, radius, mode)};
}

Tensor with_box_derivatives(Tensor out, bool transposed, const Tensor& x, at::IntArrayRef radius,
                            Mode mode) {
  if (needs_gradient(x))
    record<box_backward>("CudacourseBoxSumBackward", out, {x}, transposed, radius,
                         std::string(mode));
  if (has_tangent(x)) set_tangent(out, box(transposed, tangent(x), radius, mode));
  return out;
}

template <class Value>
Tensor box_sum_autograd(const Tensor& x, at::IntArrayRef radius, Mode mode, const Value& value) {
  if (const Numeric fill(value); has_derivative(fill)) {
    const Tensor out = cudacourse::box_sum(x, radius, mode, fill.tensor.detach());
    return with_fill_derivative("box_sum", out, fill.tensor,
                                cudacourse::box_sum(zeros_to_fill_around(x), radius, mode, 1));
  }
  const Tensor out = below_autograd([&] { return cudacourse::box_sum(x, radius, mode, value); });
  return with_box_derivatives(out, false, x, radius, mode);
}

Tensor box_sum_adjoint_autograd(const Tensor& x, at::IntArrayRef radius, Mode mode) {
  const Tensor out = below_autograd([&] { return box_sum_adjoint(x, radius, mode); });
  return with_box_derivatives(out, true, x, radius, mode);
}

// A filter takes from `x` at the extremes of `x`. Those stay where they are under a small change,
// so it has the derivatives of that linear map.
Gradients take_backward(const Tensor& gradient, Needs /*needs*/, const Tensor& x,
                        const std::vector<int64_t>& size, const std::string& mode,
                        const at::Scalar& number, const Tensor& stored, bool is_min,
                        bool transposed) {
  return {
      take_at_extremes(gradient, x, size, mode, number, if_defined(stored), is_min, !transposed)};
}

Tensor with_take_derivatives(Tensor out, const Tensor& values, const Tensor& x,
                             at::IntArrayRef size, Mode mode, const Numeric& fill, bool is_min,
                             bool transposed) {
  if (needs_gradient(values)) {
    record<take_backward>("CudacourseExtremeFilterBackward", out, {values}, x, size,
                          std::string(mode), fill.number, fill.tensor, is_min, transposed);
  }
  if (has_tangent(values)) {
    set_tangent(out, take_at_extremes(tangent(values), primal(x), size, mode, fill.number,
                                      if_defined(fill.tensor), is_min, transposed));
  }
  return out;
}

template <bool kIsMin, class Value>
Tensor extreme_autograd(const Tensor& x, at::IntArrayRef size, Mode mode, const Value& value) {
  const auto filter = [&](const auto& fill) {
    return kIsMin ? cudacourse::minimum_filter(x, size, mode, fill)
                  : cudacourse::maximum_filter(x, size, mode, fill);
  };
  if (const Numeric fill(value); has_derivative(fill)) {
    const Tensor fixed = fill.tensor.detach(), out = filter(fixed);
    const Tensor inside =
        take_at_extremes(zeros_to_fill_around(x).add(1), x, size, mode, 0, fixed, kIsMin, false);
    return with_fill_derivative(extreme_name(kIsMin), out, fill.tensor, inside.neg().add(1));
  }
  const Tensor out = below_autograd([&] { return filter(value); });
  return with_take_derivatives(out, x, x, size, mode, value, kIsMin, false);
}

Tensor take_autograd(const Tensor& values, const Tensor& x, at::IntArrayRef size, Mode mode,
                     const at::Scalar& number, const OptionalTensor& stored, bool is_min,
                     bool transposed) {
  const Tensor out = below_autograd(
      [&] { return take_at_extremes(values, x, size, mode, number, stored, is_min, transposed); });
  return with_take_derivatives(out, values, x, size, mode, {number, or_undefined(stored)}, is_min,
                               transposed);
}

}  // namespace

TORCH_LIBRARY_IMPL(cudacourse, Autograd, m) {
  m.impl("box_sum", TORCH_FN(box_sum_autograd<at::Scalar>));
  m.impl("box_sum.tensor", TORCH_FN(box_sum_autograd<Tensor>));
  m.impl("_box_sum_adjoint", TORCH_FN(box_sum_adjoint_autograd));
  m.impl("maximum_filter", &extreme_autograd<false, at::Scalar>);
  m.impl("maximum_filter.tensor", &extreme_autograd<false, Tensor>);
  m.impl("minimum_filter", &extreme_autograd<true, at::Scalar>);
  m.impl("minimum_filter.tensor", &extreme_autograd<true, Tensor>);
  m.impl("_take_at_extremes", TORCH_FN(take_autograd));
}

}  // namespace cudacourse::ops
