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

Tensor box_sum_adjoint(const Tensor& gradient, at::IntArrayRef radius, std::string_view mode) {
  return call<"_box_sum_adjoint">(gradient, radius, mode);
}

Tensor take_at_extremes(const Tensor& values, const Tensor& x, at::IntArrayRef size,
                        std::string_view mode, const at::Scalar& number,
                        const OptionalTensor& stored, bool is_min, bool transposed) {
  return call<"_take_at_extremes">(values, x, size, mode, number, stored, is_min, transposed);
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
  for (const std::string name : {"maximum_filter", "minimum_filter"}) {
    define(
        m,
        (name + "(Tensor x, int[] size, str mode=\"constant\", Scalar value=0) -> Tensor").c_str());
    define(m, (name + ".tensor(Tensor x, int[] size, str mode, Tensor value) -> Tensor").c_str());
  }
  define(m, "_box_sum_adjoint(Tensor x, int[] radius, str mode) -> Tensor");
  define(m,
         "_take_at_extremes(Tensor values, Tensor x, int[] size, str mode, Scalar value, "
         "Tensor? stored, bool is_min, bool transposed) -> Tensor");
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

at::Tensor maximum_filter(const at::Tensor& x, at::IntArrayRef size, std::string_view mode,
                          const at::Scalar& value) {
  return ops::call<"maximum_filter">(x, size, mode, value);
}

at::Tensor maximum_filter(const at::Tensor& x, at::IntArrayRef size, std::string_view mode,
                          const at::Tensor& value) {
  return ops::call<"maximum_filter.tensor">(x, size, mode, value);
}

at::Tensor minimum_filter(const at::Tensor& x, at::IntArrayRef size, std::string_view mode,
                          const at::Scalar& value) {
  return ops::call<"minimum_filter">(x, size, mode, value);
}

at::Tensor minimum_filter(const at::Tensor& x, at::IntArrayRef size, std::string_view mode,
                          const at::Tensor& value) {
  return ops::call<"minimum_filter.tensor">(x, size, mode, value);
}

}  // namespace cudacourse
