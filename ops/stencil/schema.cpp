// Stencils: schemas and the public functions.
#include <cudacourse/cudacourse.h>

#include "ops/common/library.h"
#include "ops/stencil/stencil.h"

namespace cudacourse {
namespace ops {

Tensor stencil_adjoint(const Tensor& gradient, const Tensor& weights, std::string_view mode,
                       const OptionalTensor& source, const OptionalTensor& hold, int64_t steps) {
  return call<"_stencil_adjoint">(gradient, weights, mode, source, hold, steps);
}

Tensor stencil_transposed_hold(const Tensor& x, const Tensor& weights, std::string_view mode,
                               const Tensor& hold, bool transposed, int64_t steps) {
  return call<"_stencil_transposed_hold">(x, weights, mode, hold, transposed, steps);
}

Tensor separable_adjoint(const Tensor& gradient, at::TensorList weights, std::string_view mode) {
  return call<"_separable_adjoint">(gradient, weights, mode);
}

Tensor stencil_weight_gradient(const Tensor& x, const Tensor& gradient, c10::SymIntArrayRef window,
                               std::string_view mode, double value) {
  return call<"_stencil_weight_gradient">(x, gradient, window, mode, value);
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
         "_stencil_transposed_hold(Tensor x, Tensor weights, str mode, Tensor hold, bool "
         "transposed, *, "
         "int steps=1) -> Tensor");
  define(m, "_separable_adjoint(Tensor gradient, Tensor[] weights, str mode) -> Tensor");
  define(m,
         "_stencil_weight_gradient(Tensor x, Tensor gradient, SymInt[] window, str mode, "
         "float value) -> Tensor");
}

}  // namespace ops

at::Tensor stencil(const at::Tensor& x, const at::Tensor& weights, std::string_view mode,
                   const at::Scalar& value, const std::optional<at::Tensor>& source,
                   const std::optional<at::Tensor>& hold, int64_t steps) {
  return ops::call<"stencil">(x, weights, mode, value, source, hold, steps);
}

at::Tensor stencil(const at::Tensor& x, const at::Tensor& weights, std::string_view mode,
                   const at::Tensor& value, const std::optional<at::Tensor>& source,
                   const std::optional<at::Tensor>& hold, int64_t steps) {
  return ops::call<"stencil.tensor">(x, weights, mode, value, source, hold, steps);
}

at::Tensor separable_stencil(const at::Tensor& x, at::TensorList weights, std::string_view mode,
                             const at::Scalar& value) {
  return ops::call<"separable_stencil">(x, weights, mode, value);
}

at::Tensor separable_stencil(const at::Tensor& x, at::TensorList weights, std::string_view mode,
                             const at::Tensor& value) {
  return ops::call<"separable_stencil.tensor">(x, weights, mode, value);
}

at::Tensor box_sum(const at::Tensor& x, at::IntArrayRef radius, std::string_view mode,
                   const at::Scalar& value) {
  return ops::call<"box_sum">(x, radius, mode, value);
}

at::Tensor box_sum(const at::Tensor& x, at::IntArrayRef radius, std::string_view mode,
                   const at::Tensor& value) {
  return ops::call<"box_sum.tensor">(x, radius, mode, value);
}

}  // namespace cudacourse
