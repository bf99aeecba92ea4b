// Derivatives by a fill value that is a tensor. Stencils and resampling are linear in their input
// and that value together. So the slope of a result is the operator on zeros, with a fill of 1.
#pragma once

#include <ATen/ops/zeros_like.h>
#include <cudacourse/cudacourse.h>

#include "ops/common/autograd.h"
#include "ops/common/numeric.h"

namespace cudacourse::ops {

inline bool has_derivative(const Numeric& value) {
  return has_derivative(value.tensor);
}

inline Tensor zeros_to_fill_around(const Tensor& x) {
  return at::zeros_like(x, x.options().dtype(accumulator_dtype(x.scalar_type())));
}

// `out` was computed with `value.detach()`. This adds a term that is zero, but has the derivatives
// by `value`.
inline Tensor with_fill_derivative(const char* name, const Tensor& out, const Tensor& value,
                                   const Tensor& slope) {
  Check(name).host_or_same_device("value", value, "x", out);
  const Tensor on_device = cudacourse::mul(slope.new_ones({}), value);  // a copy would wait
  const Tensor zero = on_device.sub(on_device.detach()).nan_to_num();
  // A plain product would be NaN where the slope has overflowed.
  return cudacourse::add(out, chain_rule(zero, slope, slope.scalar_type())).to(out.scalar_type());
}

// Returns f(x, value), for an `f` that is linear in the two, but takes only a double.
template <class F>
Tensor with_any_fill(const Tensor& x, const Numeric& value, const F& f) {
  if (!value.tensor.defined()) return f(x, value.number.toDouble());
  const Tensor slope = f(at::zeros_like(x), 1);
  return cudacourse::add(f(x, 0), chain_rule(slope, value.tensor, slope.scalar_type()));
}

}  // namespace cudacourse::ops
