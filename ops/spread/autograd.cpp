// Derivatives of softmax and log_softmax, in terms of their result y. Those of the other spreads
// are with their reductions.
#include "ops/common/autograd.h"

#include <cudacourse/cudacourse.h>

#include "ops/segment/segment.h"
#include "ops/spread/spread.h"

namespace cudacourse::ops {
namespace {

// For each element, the sum of gradient * slope over its line or segment, in operators that have a
// derivative. With no slope, it is the sum of `gradient`, whose dtype the result has.
Tensor line_sums(const Tensor& gradient, const Tensor& slope, int64_t dim,
                 const OptionalTensor& offsets) {
  const auto dtype = gradient.scalar_type();
  if (offsets && offsets->defined() && gradient.dim() > 0) {
    const Tensor terms = slope.defined() ? chain_rule(gradient, slope, dtype) : gradient;
    return sums_between_cuts(terms.movedim(dim, 0), *offsets).movedim(0, dim);
  }
  return slope.defined() ? chain_sum(gradient, slope, dim, dtype)
                         : cudacourse::sum(gradient, dim, /*keepdim=*/true);
}

Tensor softmax_backward_autograd(const Tensor& gradient, const Tensor& y, int64_t dim,
                                 const OptionalTensor& offsets, bool is_log, at::ScalarType dtype) {
  if (!has_derivative(gradient, y))
    return below_autograd(
        [&] { return softmax_backward(gradient, y, dim, offsets, is_log, dtype); });
  const auto wide = accumulator_dtype(y.scalar_type());
  const Tensor g = gradient.to(wide);
  if (!is_log) return chain_rule(g.sub(line_sums(g, y, dim, offsets)), y, dtype);
  return g.sub(chain_rule(line_sums(g, {}, dim, offsets), y.to(wide).exp(), wide)).to(dtype);
}

Gradients softmax_gradient(const Tensor& gradient, Needs /*needs*/, const Tensor& y, int64_t dim,
                           const Tensor& offsets, bool is_log, at::ScalarType dtype) {
  return {softmax_backward(gradient, y, dim, if_defined(offsets), is_log, dtype)};
}

template <bool kIsLog>
Tensor softmax_autograd(const Tensor& x, int64_t dim, const OptionalTensor& offsets,
                        OptionalDtype dtype) {
  Tensor y = below_autograd([&] {
    return (kIsLog ? cudacourse::log_softmax : cudacourse::softmax)(x, dim, offsets, dtype);
  });
  if (!has_derivative(x)) return y;
  dim = from_the_end(dim, x.dim());
  // The Jacobian of a softmax is symmetric.
  const auto forward = [&] {
    const auto wide = accumulator_dtype(y.scalar_type());
    const Tensor change = tangent(x).to(wide);
    set_tangent(y, kIsLog ? change.sub(line_sums(change, y.to(wide).exp(), dim, offsets))
                          : softmax_backward(change, y, dim, offsets, false, y.scalar_type()));
  };
  record_both_modes<softmax_gradient>("CudacourseSoftmaxBackward", y, {x}, forward, y, dim,
                                      or_undefined(offsets), kIsLog, x.scalar_type());
  return y;
}

}  // namespace

TORCH_LIBRARY_IMPL(cudacourse, Autograd, m) {
  m.impl("softmax", TORCH_FN(softmax_autograd<false>));
  m.impl("log_softmax", TORCH_FN(softmax_autograd<true>));
  m.impl("_softmax_backward", TORCH_FN(softmax_backward_autograd));
}

}  // namespace cudacourse::ops
