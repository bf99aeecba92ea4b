// Derivatives of linear_scan. Its adjoint is the same scan in the other direction.
#include <ATen/ops/ones_like.h>

#include "ops/common/autograd.h"
#include "ops/common/dtype.h"
#include "ops/scan/course.h"

namespace cudacourse::ops {
namespace {

TensorTriple linear_scan_backward_autograd(const Tensor& gradient, const Tensor& a,
                                           const OptionalTensor& y, int64_t dim,
                                           const OptionalTensor& given,
                                           const OptionalTensor& offsets, bool reverse,
                                           OptionalDtype of_b, bool of_initial) {
  const Tensor initial = or_undefined(given);
  if (!has_derivative(gradient, a, or_undefined(y), initial)) {
    return below_autograd([&] {
      return linear_scan_backward(gradient, a, y, dim, given, offsets, reverse, of_b, of_initial);
    });
  }
  const Course course{dim, or_undefined(offsets), reverse};
  const auto wide = accumulator_dtype(gradient.scalar_type());
  const Tensor of_y = course.scan_back(a, gradient.to(wide)).to(wide);
  std::array<Tensor, 3> result;
  result.fill(or_stand_in({}, gradient));
  if (of_b) result[0] = of_y.to(*of_b);
  if (y) {
    const Tensor earlier = course.delayed(*y, initial);
    result[1] = varies_along(a, dim) ? chain_rule(of_y, earlier, a.scalar_type())
                                     : chain_sum(of_y, earlier, dim, wide);
  }
  if (of_initial) {
    const Tensor follows_another = course.delayed(at::ones_like(of_y, at::kBool));
    const Tensor terms = chain_rule(of_y.masked_fill(follows_another, 0), a, wide);
    result[2] = cudacourse::sum(terms, dim, /*keepdim=*/true);
  }
  return std::tuple_cat(result);
}

// The gradient of an `a` that varies along the lines and is shared among them. A scan cannot add up
// across its lines, so this is a reduction of its own, over views.
Tensor shared_factor_gradient(const Course& course, const Tensor& of_y, const Tensor& y,
                              const Tensor& initial, const Tensor& a) {
  const auto sum = [&](const Tensor& terms, const Tensor& earlier) {
    Like steps = like(a);
    steps.shape[a.dim() + course.dim] = terms.sym_size(course.dim);
    return chain_to(terms, earlier, steps);
  };
  const c10::SymInt rest = y.sym_size(course.dim) - 1;
  const Tensor start = course.as_step(initial, y);
  const Tensor whole = course.joined(sum(course.steps(of_y, 0, 1), start),
                                     sum(course.steps(of_y, 1, rest), course.steps(y, 0, rest)));
  return course.offsets.defined() ? course.at_cuts(sum(of_y, start), whole) : whole;
}

// `y` is saved only if `a` needs a gradient.
Gradients linear_scan_gradients(const Tensor& gradient, Needs needs, const Tensor& a,
                                const Tensor& y, at::ScalarType b_dtype, const Tensor& initial,
                                int64_t dim, const Tensor& offsets, bool reverse) {
  const bool is_shared = needs[0] && varies_along(a, dim) &&
                         !repeated_dims(gradient, a.sym_sizes()).empty() &&
                         !TORCH_GUARD_OR_FALSE(gradient.sym_numel().sym_eq(0));
  OptionalDtype of_b;
  if (needs[1] || is_shared)
    of_b = is_shared ? c10::promoteTypes(a.scalar_type(), b_dtype) : b_dtype;
  const bool of_a = needs[0] && !is_shared;
  auto [for_b, for_a, for_initial] =
      linear_scan_backward(gradient, a, of_a ? if_defined(y) : std::nullopt, dim,
                           if_defined(initial), if_defined(offsets), reverse, of_b, needs[2]);
  if (needs[2] && gradient.dim() > 0) for_initial = sum_to(for_initial.squeeze(dim), like(initial));
  if (of_a) for_a = sum_to(for_a, like(a));
  if (is_shared) for_a = shared_factor_gradient({dim, offsets, reverse}, for_b, y, initial, a);
  return {needs[0] ? for_a : Tensor(), needs[1] ? for_b : Tensor(),
          needs[2] ? for_initial : Tensor()};
}

Tensor public_scan(const Tensor& a, const Tensor& b, int64_t dim, const OptionalTensor& initial,
                   const OptionalTensor& offsets, bool reverse, OptionalDtype dtype) {
  return cudacourse::linear_scan(a, b, dim, initial, reverse, offsets, dtype);
}

template <auto kScan>
Tensor linear_scan_autograd(const Tensor& a, const Tensor& b, int64_t dim,
                            const OptionalTensor& given, const OptionalTensor& offsets,
                            bool reverse, OptionalDtype dtype) {
  Tensor out = below_autograd([&] { return kScan(a, b, dim, given, offsets, reverse, dtype); });
  const Tensor initial = or_undefined(given);
  if (!has_derivative(a, b, initial)) return out;
  const Course course{from_the_end(dim, b.dim()), or_undefined(offsets), reverse};
  const auto wide = accumulator_dtype(out.scalar_type());
  // The gradient of a wider `a` must not come from results that were rounded to a half type.
  Tensor y;
  if (needs_gradient(a)) {
    const bool is_too_narrow = out.scalar_type() != wide && out.scalar_type() != a.scalar_type();
    y = is_too_narrow ? kScan(a, b, dim, given, offsets, reverse, wide) : out;
  }
  const auto forward = [&] {
    Tensor push = tangent(b).to(wide);
    if (has_tangent(a))
      push = push.add(chain_rule(tangent(a), course.delayed(out, primal(initial)), wide));
    set_tangent(out,
                course.scan(primal(a), push, has_tangent(initial) ? tangent(initial) : Tensor()));
  };
  record_both_modes<linear_scan_gradients>("CudacourseLinearScanBackward", out, {a, b, initial},
                                           forward, a, y, b.scalar_type(), initial, course.dim,
                                           course.offsets, reverse);
  return out;
}

}  // namespace

TORCH_LIBRARY_IMPL(cudacourse, Autograd, m) {
  m.impl("linear_scan", TORCH_FN(linear_scan_autograd<public_scan>));
  m.impl("_chain_scan", TORCH_FN(linear_scan_autograd<chain_scan>));
  m.impl("_linear_scan_backward", TORCH_FN(linear_scan_backward_autograd));
}

}  // namespace cudacourse::ops
