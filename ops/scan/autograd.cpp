// Derivatives of the scans. The adjoint of each is the same scan in the other direction.
#include "ops/common/autograd.h"

#include <ATen/ops/cat.h>
#include <cudacourse/cudacourse.h>

#include "ops/common/dtype.h"
#include "ops/common/library.h"
#include "ops/scan/scan.h"

namespace cudacourse::ops {
namespace {

Gradients cumsum_backward(const Tensor& gradient, Needs /*needs*/, int64_t dim,
                          const Tensor& offsets, bool exclusive, bool reverse,
                          at::ScalarType dtype) {
  return {cudacourse::cumsum(gradient, dim, if_defined(offsets), exclusive, !reverse, dtype)};
}

Tensor cumsum_autograd(const Tensor& x, int64_t dim, const OptionalTensor& offsets, bool exclusive,
                       bool reverse, std::optional<at::ScalarType> dtype) {
  const auto scan = [&](const Tensor& terms) {
    return cudacourse::cumsum(terms, dim, offsets, exclusive, reverse, dtype);
  };
  Tensor out = below_autograd([&] { return scan(x); });
  if (needs_gradient(x)) {
    record<cumsum_backward>("CudacourseCumsumBackward", out, {x}, dim, or_undefined(offsets),
                            exclusive, reverse, x.scalar_type());
  }
  if (has_tangent(x)) set_tangent(out, scan(tangent(x)));
  return out;
}

// The direction of a linear scan. `dim` is negative, so that it suits `a` too.
struct Course {
  int64_t dim;
  bool reverse;

  Course back() const { return {dim, !reverse}; }

  Tensor scan(const Tensor& a, const Tensor& b, const Tensor& initial = {}) const {
    return chain_scan(a, b, dim, if_defined(initial), reverse);
  }

  bool varies(const Tensor& x) const { return x.dim() >= -dim && !is_one(x.sym_size(dim)); }

  // At each step, what `x` was one step before: at the first, `initial` or 0.
  Tensor delayed(const Tensor& x, const Tensor& initial = {}) const {
    if (x.dim() == 0) return initial.defined() ? initial : x.new_zeros({});
    c10::SymDimVector shape(x.sym_sizes().begin(), x.sym_sizes().end());
    shape[x.dim() + dim] = 1;
    const Tensor start = initial.defined() ? initial.unsqueeze(dim) : x.new_zeros_symint(shape);
    const Tensor joined = reverse ? at::cat({x, start}, dim) : at::cat({start, x}, dim);
    return joined.narrow_symint(dim, reverse ? 1 : 0, x.sym_size(dim));
  }

  Tensor first_step(const Tensor& x) const {
    return x.dim() < -dim ? x : x.select(dim, reverse ? -1 : 0);
  }
};

// `b` is saved only if `a` needs a gradient. Scanning it again keeps that gradient differentiable.
template <auto kScan>
Gradients linear_scan_backward(const Tensor& gradient, Needs needs, const Tensor& a,
                               const Tensor& b, const Tensor& initial, int64_t dim, bool reverse) {
  const Course course{dim, reverse};
  const Tensor next_a = course.varies(a) ? course.back().delayed(a) : a;
  // Terms that are multiplied or added up later must not be rounded to a half type first.
  const auto wide = accumulator_dtype(gradient.scalar_type());
  const Tensor of_y =
      course.back().scan(next_a, needs[0] || needs[2] ? gradient.to(wide) : gradient);
  Gradients result(3);
  if (needs[0]) {
    const Tensor y = kScan(a, b.to(wide), dim, if_defined(initial), reverse);
    const Tensor earlier = course.delayed(y, initial);
    result[0] = chain_to(of_y, earlier, a.sym_sizes());
  }
  if (needs[1]) result[1] = of_y;
  if (needs[2]) {
    const bool empty = TORCH_GUARD_OR_FALSE(gradient.sym_numel().sym_eq(0));
    result[2] = empty ? initial.new_zeros_symint(initial.sym_sizes())
                      : chain_rule(course.first_step(of_y), course.first_step(a), wide);
  }
  return result;
}

template <auto kScan>
Tensor linear_scan_autograd(const Tensor& a, const Tensor& b, int64_t dim,
                            const OptionalTensor& given, bool reverse) {
  Tensor out = below_autograd([&] { return kScan(a, b, dim, given, reverse); });
  const Tensor initial = or_undefined(given);
  const Course course{dim < 0 ? dim : dim - std::max<int64_t>(b.dim(), 1), reverse};
  if (needs_gradient(a, b, initial)) {
    record<linear_scan_backward<kScan>>("CudacourseLinearScanBackward", out, {a, b, initial}, a,
                                        a.requires_grad() ? b : Tensor(), initial, course.dim,
                                        reverse);
  }
  if (has_tangent(a, b, initial)) {
    const auto wide = accumulator_dtype(out.scalar_type());
    Tensor push = tangent(b).to(wide);
    if (has_tangent(a))
      push = push.add(chain_rule(tangent(a), course.delayed(out, primal(initial)), wide));
    set_tangent(out,
                course.scan(primal(a), push, has_tangent(initial) ? tangent(initial) : Tensor()));
  }
  return out;
}

}  // namespace

TORCH_LIBRARY_IMPL(cudacourse, Autograd, m) {
  m.impl("cumsum", TORCH_FN(cumsum_autograd));
  m.impl("linear_scan", TORCH_FN(linear_scan_autograd<cudacourse::linear_scan>));
  m.impl("_chain_scan", TORCH_FN(linear_scan_autograd<chain_scan>));
}

}  // namespace cudacourse::ops
