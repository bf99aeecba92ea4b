// Spreads: argument checks, result types and result shapes.
#include "ops/elementwise/layout.h"
#include "ops/spread/spread.h"

namespace cudacourse::ops {

Tensor softmax_meta(const Check& check, const Tensor& x, int64_t dim, const OptionalTensor& offsets,
                    OptionalDtype dtype) {
  check.dtype("x", x.scalar_type(), Accepts::kReals);
  check.dtype(dtype ? "dtype" : "x", dtype.value_or(x.scalar_type()), Accepts::kFloats);
  reduced_dims(check, dim, x.dim());
  check.indices_beside("offsets", offsets, "x", x);
  return empty_result(x.sym_sizes(), x.options().dtype(dtype.value_or(x.scalar_type())));
}

Tensor softmax_backward_meta(const Tensor& gradient, const Tensor& y, int64_t dim,
                             const OptionalTensor& offsets, at::ScalarType dtype) {
  constexpr Check check("_softmax_backward");
  check.dtype("gradient", gradient.scalar_type(), Accepts::kFloats);
  check.dtype("y", y.scalar_type(), Accepts::kFloats);
  check.same_device("gradient", gradient, "y", y);
  check.same_shape("gradient", gradient, "y", y.sym_sizes());
  return softmax_meta(check, y, dim, offsets, dtype);
}

Tensor spread_meta(const Check& check, const Tensor& x, at::TensorList given) {
  check.dtype("x", x.scalar_type(), Accepts::kFloats);
  for (const Tensor& each : given) {
    if (!each.defined()) continue;
    check.same_device("each tensor", each, "x", x);
    check.broadcasts_to("each tensor", each, "x", x.sym_sizes());
  }
  return empty_in_order_of(x, x.sym_sizes(), x.options());
}

}  // namespace cudacourse::ops
