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
                       bool reverse, OptionalDtype dtype) {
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

  static Course along(const Tensor& x, int64_t dim, bool reverse) {
    return {dim < 0 ? dim : dim - std::max<int64_t>(x.dim(), 1), reverse};
  }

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
  const Course course = Course::along(b, dim, reverse);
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

// A running product is the recurrence y[t] = x[t] * y[t - 1], and so are its derivatives. They need
// no division, which keeps them right at zeros.
//
// A gradient is the product of what comes before an element and after it, and either may be out of
// any type's range. So each factor is scaled by a power of two, which is exact, such that the
// running product stays near 1. With factors of 8, 8, 8, each scale is 1/8, and the sizes are 8,
// 64, 512.
struct ProductSteps {
  Course course;
  Tensor scales;   // of each factor
  Tensor sizes;    // y over the running product of the scaled factors
  Tensor factors;  // scaled, but 0 where a segment starts
  Tensor earlier;  // the product of the scaled factors before each, or 1 there

  ProductSteps(const Tensor& x, int64_t dim, const Tensor& offsets, bool reverse)
      : course(Course::along(x, dim, reverse)) {
    Tensor starts;
    if (offsets.defined() && x.dim() > 0) {
      // One more bin, for a line that is empty.
      const c10::SymInt length = x.sym_size(dim);
      starts =
          cudacourse::bincount(offsets, length + 1).narrow_symint(0, reverse ? 1 : 0, length).gt(0);
      while (starts.dim() < -course.dim) starts = starts.unsqueeze(-1);
    }
    const auto at_starts = [&](const Tensor& values, int value) {
      return starts.defined() ? values.masked_fill(starts, value) : values;
    };
    // A factor of 0, infinity or NaN is not scaled, and the clamp keeps each scale finite.
    const Tensor wide = x.to(at::kDouble);
    const Tensor logs = wide.detach().abs().log2().nan_to_num(0, 0, 0).clamp(-1000, 1000);
    const Tensor exponents =
        cudacourse::cumsum(logs, dim, if_defined(offsets), /*exclusive=*/false, reverse).floor();
    sizes = exponents.exp2();
    scales = at_starts(course.delayed(exponents), 0).sub(exponents).exp2();

    const Tensor scaled = cudacourse::mul(wide, scales);
    c10::SymDimVector lines(x.sym_sizes().begin(), x.sym_sizes().end());
    if (x.dim() > 0) lines.erase(lines.end() + course.dim);
    const Tensor shifted = at_starts(course.delayed(scaled, wide.new_ones_symint(lines)), 1);
    factors = at_starts(scaled, 0);
    earlier = cudacourse::cumprod(shifted, dim, if_defined(offsets), reverse);
  }

  // A change times the slope of a step by its factor. Nothing passes a product of 0, not even a
  // change that has overflowed.
  Tensor through_step(const Tensor& change) const {
    const Tensor product = chain_rule(change, cudacourse::mul(earlier, scales), at::kDouble);
    const Tensor is_nan = product.eq(product).logical_not();  // DTensor lacks ne
    return product.masked_fill(earlier.eq(0).logical_and(is_nan), 0);
  }
};

Gradients cumprod_backward(const Tensor& gradient, Needs /*needs*/, const Tensor& x, int64_t dim,
                           const Tensor& offsets, bool reverse) {
  const ProductSteps steps(x, dim, offsets, reverse);
  const Course back = steps.course.back();
  const Tensor later =
      back.scan(back.delayed(steps.factors), chain_rule(gradient, steps.sizes, at::kDouble));
  return {steps.through_step(later).to(x.scalar_type())};
}

Tensor cumprod_autograd(const Tensor& x, int64_t dim, const OptionalTensor& offsets, bool reverse,
                        OptionalDtype dtype) {
  Tensor out = below_autograd([&] { return cudacourse::cumprod(x, dim, offsets, reverse, dtype); });
  if (needs_gradient(x)) {
    record<cumprod_backward>("CudacourseCumprodBackward", out, {x}, x, dim, or_undefined(offsets),
                             reverse);
  }
  if (has_tangent(x)) {
    const ProductSteps steps(primal(x), dim, or_undefined(offsets), reverse);
    const Tensor change = steps.course.scan(steps.factors, steps.through_step(tangent(x)));
    set_tangent(out, chain_rule(change, steps.sizes, at::kDouble));
  }
  return out;
}

}  // namespace

TORCH_LIBRARY_IMPL(cudacourse, Autograd, m) {
  m.impl("cumsum", TORCH_FN(cumsum_autograd));
  m.impl("cumprod", TORCH_FN(cumprod_autograd));
  m.impl("linear_scan", TORCH_FN(linear_scan_autograd<cudacourse::linear_scan>));
  m.impl("_chain_scan", TORCH_FN(linear_scan_autograd<chain_scan>));
}

}  // namespace cudacourse::ops
