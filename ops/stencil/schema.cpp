// Stencils: schemas, meta kernels and the public functions.
#include <ATen/ops/empty.h>
#include <cudacourse/cudacourse.h>

#include "ops/common/library.h"
#include "ops/stencil/stencil.h"

namespace cudacourse {
namespace ops {
namespace {

Tensor empty_after(const Window& window, const Tensor& x, int64_t steps = 1) {
  return at::empty_symint(window.shape_after(x, steps), x.options().dtype(result_dtype(x)));
}

template <class Value>
Tensor stencil_meta(const Tensor& x, const Tensor& weights, std::string_view mode,
                    const Value& value, const OptionalTensor& source, const OptionalTensor& hold,
                    int64_t steps) {
  return empty_after(check_stencil(false, x, weights, mode, value, or_undefined(source),
                                   or_undefined(hold), steps),
                     x, steps);
}

Tensor adjoint_meta(const Tensor& x, const Tensor& weights, std::string_view mode,
                    const OptionalTensor& source, const OptionalTensor& hold, int64_t steps) {
  return empty_after(
      check_stencil(true, x, weights, mode, {}, or_undefined(source), or_undefined(hold), steps), x,
      steps);
}

Tensor absorbing_meta(const Tensor& x, const Tensor& weights, std::string_view mode,
                      const Tensor& hold, bool transposed, int64_t steps) {
  return empty_after(check_stencil(transposed, x, weights, mode, {}, {}, hold, steps), x, steps);
}

template <class Value>
Tensor separable_meta(const Tensor& x, at::TensorList weights, std::string_view mode,
                      const Value& value) {
  return empty_after(check_separable(false, x, weights, mode, value), x);
}

Tensor separable_adjoint_meta(const Tensor& x, at::TensorList weights, std::string_view mode) {
  return empty_after(check_separable(true, x, weights, mode, {}), x);
}

template <class Value>
Tensor box_sum_meta(const Tensor& x, at::IntArrayRef radius, std::string_view mode,
                    const Value& value) {
  return empty_after(check_box_sum(x, radius, mode, value), x);
}

Tensor weight_gradient_meta(const Tensor& x, const Tensor& gradient, c10::SymIntArrayRef window,
                            std::string_view mode, double /*value*/) {
  check_weight_gradient(x, gradient, window, mode);
  return at::empty_symint(window, x.options().dtype(compute_dtype(x)));
}

template <class Value>
Tensor call_stencil(const Tensor& x, const Tensor& weights, std::string_view mode,
                    const Value& value, const OptionalTensor& source, const OptionalTensor& hold,
                    int64_t steps) {
  static const auto op =
      find_operator<decltype(call_stencil<Value>)>("cudacourse::stencil", kOverloadFor<Value>);
  return op.call(x, weights, mode, value, source, hold, steps);
}

template <class Value>
Tensor call_separable(const Tensor& x, at::TensorList weights, std::string_view mode,
                      const Value& value) {
  static const auto op = find_operator<decltype(call_separable<Value>)>(
      "cudacourse::separable_stencil", kOverloadFor<Value>);
  return op.call(x, weights, mode, value);
}

template <class Value>
Tensor call_box_sum(const Tensor& x, at::IntArrayRef radius, std::string_view mode,
                    const Value& value) {
  static const auto op =
      find_operator<decltype(call_box_sum<Value>)>("cudacourse::box_sum", kOverloadFor<Value>);
  return op.call(x, radius, mode, value);
}

}  // namespace

Tensor stencil_adjoint(const Tensor& gradient, const Tensor& weights, std::string_view mode,
                       const OptionalTensor& source, const OptionalTensor& hold, int64_t steps) {
  static const auto op = find_operator<decltype(stencil_adjoint)>("cudacourse::_stencil_adjoint");
  return op.call(gradient, weights, mode, source, hold, steps);
}

Tensor stencil_absorbing(const Tensor& x, const Tensor& weights, std::string_view mode,
                         const Tensor& hold, bool transposed, int64_t steps) {
  static const auto op =
      find_operator<decltype(stencil_absorbing)>("cudacourse::_stencil_absorbing");
  return op.call(x, weights, mode, hold, transposed, steps);
}

Tensor separable_adjoint(const Tensor& gradient, at::TensorList weights, std::string_view mode) {
  static const auto op =
      find_operator<decltype(separable_adjoint)>("cudacourse::_separable_adjoint");
  return op.call(gradient, weights, mode);
}

Tensor stencil_weight_gradient(const Tensor& x, const Tensor& gradient, c10::SymIntArrayRef window,
                               std::string_view mode, double value) {
  static const auto op =
      find_operator<decltype(stencil_weight_gradient)>("cudacourse::_stencil_weight_gradient");
  return op.call(x, gradient, window, mode, value);
}

TORCH_LIBRARY_FRAGMENT(cudacourse, m) {
  define(m,
         "stencil(Tensor x, Tensor weights, str mode=\"constant\", Scalar value=0., "
         "Tensor? source=None, Tensor? hold=None, *, int steps=1) -> Tensor");
  define(m,
         "separable_stencil(Tensor x, Tensor[] weights, str mode=\"constant\", Scalar value=0.) -> "
         "Tensor");
  define(m, "box_sum(Tensor x, int[] radius, str mode=\"constant\", Scalar value=0) -> Tensor");
  define(m,
         "stencil.tensor(Tensor x, Tensor weights, str mode, Tensor value, Tensor? source=None, "
         "Tensor? hold=None, *, int steps=1) -> Tensor");
  define(m,
         "separable_stencil.tensor(Tensor x, Tensor[] weights, str mode, Tensor value) -> Tensor");
  define(m, "box_sum.tensor(Tensor x, int[] radius, str mode, Tensor value) -> Tensor");
  define(m,
         "_stencil_adjoint(Tensor gradient, Tensor weights, str mode, Tensor? source=None, "
         "Tensor? hold=None, *, int steps=1) -> Tensor");
  define(m,
         "_stencil_absorbing(Tensor x, Tensor weights, str mode, Tensor hold, bool transposed, *, "
         "int steps=1) -> Tensor");
  define(m, "_separable_adjoint(Tensor gradient, Tensor[] weights, str mode) -> Tensor");
  define(m,
         "_stencil_weight_gradient(Tensor x, Tensor gradient, SymInt[] window, str mode, "
         "float value) -> Tensor");
}

TORCH_LIBRARY_IMPL(cudacourse, Meta, m) {
  m.impl("stencil", TORCH_FN(stencil_meta<at::Scalar>));
  m.impl("stencil.tensor", TORCH_FN(stencil_meta<Tensor>));
  m.impl("separable_stencil", TORCH_FN(separable_meta<at::Scalar>));
  m.impl("separable_stencil.tensor", TORCH_FN(separable_meta<Tensor>));
  m.impl("box_sum", TORCH_FN(box_sum_meta<at::Scalar>));
  m.impl("box_sum.tensor", TORCH_FN(box_sum_meta<Tensor>));
  m.impl("_stencil_adjoint", TORCH_FN(adjoint_meta));
  m.impl("_stencil_absorbing", TORCH_FN(absorbing_meta));
  m.impl("_separable_adjoint", TORCH_FN(separable_adjoint_meta));
  m.impl("_stencil_weight_gradient", TORCH_FN(weight_gradient_meta));
}

}  // namespace ops

at::Tensor stencil(const at::Tensor& x, const at::Tensor& weights, std::string_view mode,
                   const at::Scalar& value, const std::optional<at::Tensor>& source,
                   const std::optional<at::Tensor>& hold, int64_t steps) {
  return ops::call_stencil(x, weights, mode, value, source, hold, steps);
}

at::Tensor stencil(const at::Tensor& x, const at::Tensor& weights, std::string_view mode,
                   const at::Tensor& value, const std::optional<at::Tensor>& source,
                   const std::optional<at::Tensor>& hold, int64_t steps) {
  return ops::call_stencil(x, weights, mode, value, source, hold, steps);
}

at::Tensor separable_stencil(const at::Tensor& x, at::TensorList weights, std::string_view mode,
                             const at::Scalar& value) {
  return ops::call_separable(x, weights, mode, value);
}

at::Tensor separable_stencil(const at::Tensor& x, at::TensorList weights, std::string_view mode,
                             const at::Tensor& value) {
  return ops::call_separable(x, weights, mode, value);
}

at::Tensor box_sum(const at::Tensor& x, at::IntArrayRef radius, std::string_view mode,
                   const at::Scalar& value) {
  return ops::call_box_sum(x, radius, mode, value);
}

at::Tensor box_sum(const at::Tensor& x, at::IntArrayRef radius, std::string_view mode,
                   const at::Tensor& value) {
  return ops::call_box_sum(x, radius, mode, value);
}

}  // namespace cudacourse
