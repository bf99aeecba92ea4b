// Derivatives of the scans of one tensor.
#include "ops/common/autograd.h"

#include <limits>

#include "ops/common/dtype.h"
#include "ops/common/library.h"
#include "ops/scan/course.h"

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

// A first-order gradient of the others is one scan (kernels/scan/gradients.h). The forward mode and
// the higher orders come from a recurrence: a change of the result is
//   dy[t] = keeps[t] * dy[t - 1] + takes[t] * dx[t].
struct Slopes {
  Tensor keeps;
  Tensor takes;
  Tensor sizes;  // if defined, dy is that many times as large

  // Nothing passes a slope of 0, not even a change that has overflowed.
  Tensor taken(const Tensor& change) const {
    const Tensor product = chain_rule(change, takes, takes.scalar_type());
    const Tensor is_nan = product.eq(product).logical_not();  // DTensor lacks ne
    return product.masked_fill(takes.eq(0).logical_and(is_nan), 0);
  }

  Tensor sized(const Tensor& change) const {
    return sizes.defined() ? chain_rule(change, sizes, at::kDouble)
                           : change.to(takes.scalar_type());
  }
};

// These need no division, which keeps them right at zeros.
//
// A gradient is the product of what comes before an element and after it, and either may be out of
// any type's range. So each factor is scaled by a power of two, which is exact, such that the
// running product stays near 1. With factors of 8, 8, 8, each scale is 1/8, and the sizes are 8,
// 64, 512.
Slopes product_slopes(const Course& course, const Tensor& x) {
  const OptionalTensor offsets = if_defined(course.offsets);
  // A factor of 0, infinity or NaN is not scaled, and the clamp keeps each scale finite.
  const Tensor wide = x.to(at::kDouble);
  const Tensor logs = wide.detach().abs().log2().nan_to_num(0, 0, 0).clamp(-1000, 1000);
  const Tensor exponents =
      cudacourse::cumsum(logs, course.dim, offsets, /*exclusive=*/false, course.reverse).floor();
  const Tensor scales = course.delayed(exponents).sub(exponents).exp2();
  const Tensor scaled = cudacourse::mul(wide, scales);
  const Tensor earlier = cudacourse::cumprod(course.delayed(scaled, wide.new_ones({})), course.dim,
                                             offsets, course.reverse);
  return {scaled, cudacourse::mul(earlier, scales), exponents.exp2()};
}

// Where all so far are -inf, the slopes are 0.
Slopes logsumexp_slopes(const Course& course, const Tensor& x, at::ScalarType dtype) {
  const double most =
      dtype == at::kDouble ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max();
  const Tensor y =
      cudacourse::logcumsumexp(x, course.dim, if_defined(course.offsets), course.reverse, dtype)
          .clamp(-most, most);
  return {course.delayed(y).sub(y).clamp_max(0).exp(), x.to(dtype).sub(y).exp(), {}};
}

Slopes slopes_of(std::string_view kind, const Course& course, const Tensor& x, const Tensor& y) {
  const auto dtype = accumulator_dtype(y.scalar_type());
  if (kind == "product") return product_slopes(course, x);
  if (kind == "logsumexp") return logsumexp_slopes(course, x, dtype);
  const Tensor stays = x.eq(y).logical_not().logical_and(x.eq(x));
  return {stays.to(dtype), stays.logical_not().to(dtype), {}};
}

Tensor scan_backward_autograd(const Tensor& gradient, const Tensor& x, const Tensor& y, int64_t dim,
                              const OptionalTensor& offsets, bool reverse, std::string_view kind) {
  if (!has_derivative(gradient, x)) {
    return below_autograd(
        [&] { return scan_backward(gradient, x, y, dim, offsets, reverse, kind); });
  }
  const Course course{dim, or_undefined(offsets), reverse};
  const Slopes slopes = slopes_of(kind, course, x, y);
  return slopes.taken(course.scan_back(slopes.keeps, slopes.sized(gradient))).to(x.scalar_type());
}

Gradients scan_gradient(const Tensor& gradient, Needs /*needs*/, const Tensor& x, const Tensor& y,
                        int64_t dim, const Tensor& offsets, bool reverse, const std::string& kind) {
  return {scan_backward(gradient, x, y, dim, if_defined(offsets), reverse, kind)};
}

// `y` is `out`, or the same before it was rounded.
void differentiate(const std::string& kind, const Course& course, const Tensor& x, const Tensor& y,
                   const Tensor& out) {
  if (needs_gradient(x)) {
    record<scan_gradient>("CudacourseScanBackward", out, {x}, x, y, course.dim, course.offsets,
                          course.reverse, kind);
  }
  if (has_tangent(x)) {
    const Slopes slopes = slopes_of(kind, course, primal(x), y);
    set_tangent(out, slopes.sized(course.scan(slopes.keeps, slopes.taken(tangent(x)))));
  }
}

template <auto kScan, Name kKind>
Tensor total_autograd(const Tensor& x, int64_t dim, const OptionalTensor& offsets, bool reverse,
                      OptionalDtype dtype) {
  // A half type has neither the digits nor the range that the gradient needs.
  const auto result = dtype.value_or(x.scalar_type());
  const bool widens = needs_gradient(x) && c10::isReducedFloatingType(result);
  const Tensor y =
      below_autograd([&] { return kScan(x, dim, offsets, reverse, widens ? at::kFloat : dtype); });
  Tensor out = widens ? below_autograd([&] { return y.to(result); }) : y;
  if (has_derivative(x))
    differentiate(kKind.text, {from_the_end(dim, x.dim()), or_undefined(offsets), reverse}, x, y,
                  out);
  return out;
}

template <auto kScan>
TensorPair extremes_autograd(const Tensor& x, int64_t dim, const OptionalTensor& offsets,
                             bool reverse) {
  TensorPair out = below_autograd([&] { return kScan(x, dim, offsets, reverse); });
  const Tensor& y = std::get<0>(out);
  if (has_derivative(x))
    differentiate("extreme", {from_the_end(dim, x.dim()), or_undefined(offsets), reverse}, x, y, y);
  return out;
}

}  // namespace

TORCH_LIBRARY_IMPL(cudacourse, Autograd, m) {
  m.impl("cumsum", TORCH_FN(cumsum_autograd));
  m.impl("cumprod", &total_autograd<cudacourse::cumprod, "product">);
  m.impl("logcumsumexp", &total_autograd<cudacourse::logcumsumexp, "logsumexp">);
  m.impl("cummax", TORCH_FN(extremes_autograd<cudacourse::cummax>));
  m.impl("cummin", TORCH_FN(extremes_autograd<cudacourse::cummin>));
  m.impl("_scan_backward", TORCH_FN(scan_backward_autograd));
}

}  // namespace cudacourse::ops
