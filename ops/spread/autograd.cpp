// Derivatives of softmax and log_softmax, in terms of their result y. Those of the other spreads
// are with their reductions.
#include "ops/common/autograd.h"

#include <cudacourse/cudacourse.h>

#include "ops/spread/spread.h"

namespace cudacourse::ops {
namespace {

Tensor softmax_backward_autograd(const Tensor& gradient, const Tensor& y, int64_t dim, bool is_log,
                                 at::ScalarType dtype) {
  if (!has_derivative(gradient, y))
    return below_autograd([&] { return softmax_backward(gradient, y, dim, is_log, dtype); });
  const auto wide = accumulator_dtype(y.scalar_type());
  const Tensor g = gradient.to(wide);
  if (!is_log) return chain_rule(g.sub(chain_sum(g, y, dim, wide)), y, dtype);
  return g.sub(chain_rule(cudacourse::sum(g, dim, /*keepdim=*/true), y.to(wide).exp(), wide))
      .to(dtype);
}

Gradients softmax_gradient(const Tensor& gradient, Needs /*needs*/, const Tensor& y, int64_t dim,
                           bool is_log, at::ScalarType dtype) {
  return {softmax_backward(gradient, y, dim, is_log, dtype)};
}

template <bool kIsLog>
Tensor softmax_autograd(const Tensor& x, int64_t dim, OptionalDtype dtype) {
  Tensor y = below_autograd(
      [&] { return (kIsLog ? cudacourse::log_softmax : cudacourse::softmax)(x, dim, dtype); });
  if (!has_derivative(x)) return y;
  dim = from_the_end(dim, x.dim());
  // The Jacobian of a softmax is symmetric.
  const auto forward = [&] {
    const auto wide = accumulator_dtype(y.scalar_type());
    const Tensor change = tangent(x).to(wide);
    set_tangent(y, kIsLog ? change.sub(chain_sum(change, y.to(wide).exp(), dim, wide))
                          : softmax_backward(change, y, dim, false, y.scalar_type()));
  };
  record_both_modes<softmax_gradient>("CudacourseSoftmaxBackward", y, {x}, forward, y, dim, kIsLog,
                                      x.scalar_type());
  return y;
}

}  // namespace

TORCH_LIBRARY_IMPL(cudacourse, Autograd, m) {
  m.impl("softmax", TORCH_FN(softmax_autograd<false>));
  m.impl("log_softmax", TORCH_FN(softmax_autograd<true>));
  m.impl("_softmax_backward", TORCH_FN(softmax_backward_autograd));
}

}  // namespace cudacourse::ops
