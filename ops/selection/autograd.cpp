// Derivatives of the selections, which are torch's. A result sends its gradient to the elements
// that it came from.
#include "ops/common/autograd.h"

#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros_like.h>
#include <cudacourse/cudacourse.h>

#include "ops/common/library.h"
#include "ops/selection/selection.h"

namespace cudacourse::ops {
namespace {

// Zeros of that shape, with the values added at those indices.
Tensor scattered(const Tensor& values, const Tensor& indices, int64_t dim, const Shape& shape) {
  const Tensor zeros = values.new_zeros_symint(shape);
  if (at::areAnyTensorSubclassLike({values, indices}))
    return zeros.scatter_add(dim, indices, values);
  return zeros.scatter_add_(dim, indices, values);
}

Gradients picked_backward(const Tensor& gradient, Needs /*needs*/, const Tensor& indices,
                          int64_t dim, const Shape& shape) {
  if (std::ssize(shape) == gradient.dim()) return {scattered(gradient, indices, dim, shape)};
  return {scattered(gradient.unsqueeze(dim), indices.unsqueeze(dim), dim, shape)};
}

// For an operator that returns distinct elements along `dim`, and their indices.
template <class Pick>
TensorPair picked(const Tensor& x, int64_t dim, const Pick& pick) {
  const auto [values, indices] = below_autograd(pick);
  if (!has_derivative(x)) return {values, indices};
  dim = from_the_end(dim, x.dim());
  if (needs_gradient(x))
    record<picked_backward>("CudacourseSelectBackward", values, {x}, indices, dim, x.sym_sizes());
  if (has_tangent(x)) {
    const Tensor kept = indices.dim() == x.dim() ? indices : indices.unsqueeze(dim);
    set_tangent(values, tangent(x).gather(dim, kept).view_symint(values.sym_sizes()));
  }
  return {values, indices};
}

// NOLINTBEGIN(*-unnecessary-value-param): the dispatcher passes these by value
TensorPair topk_autograd(const Tensor& x, c10::SymInt k, int64_t dim, bool largest, bool sorted) {
  return picked(x, dim, [&] { return cudacourse::topk(x, k, dim, largest, sorted); });
}

TensorPair kthvalue_autograd(const Tensor& x, c10::SymInt k, int64_t dim, bool keepdim) {
  return picked(x, dim, [&] { return cudacourse::kthvalue(x, k, dim, keepdim); });
}
// NOLINTEND(*-unnecessary-value-param)

template <bool kSkipsNan>
TensorPair median_along_autograd(const Tensor& x, int64_t dim, bool keepdim) {
  return picked(x, dim, [&] {
    return kSkipsNan ? cudacourse::nanmedian(x, dim, keepdim) : cudacourse::median(x, dim, keepdim);
  });
}

// A median without an index is shared evenly among the elements that equal it. This gives those,
// and their number.
TensorPair ties_with(const Tensor& x, const Tensor& median, at::IntArrayRef dims) {
  const Tensor ties = at::where(median.isnan(), x.isnan(), x.eq(median));
  return {ties, cudacourse::sum(ties, dims, /*keepdim=*/true, at::kDouble)};
}

Gradients median_backward(const Tensor& gradient, Needs /*needs*/, const Tensor& x,
                          const Tensor& median, const std::vector<int64_t>& dims) {
  const auto [ties, count] = ties_with(x, median, dims);
  const Tensor share = gradient.reshape_symint(median.sym_sizes()).div(count);
  return {at::where(ties, share.to(x.scalar_type()), 0)};
}

// The dimensions of `x` that are selected from, in order and counted from the end.
std::vector<int64_t> listed(const Tensor& x, DimSet dims) {
  std::vector<int64_t> list;
  for (int64_t d = 0; d < x.dim(); ++d) {
    if (dims[d]) list.push_back(d - x.dim());
  }
  return list;
}

template <bool kSkipsNan>
Tensor median_autograd(const Tensor& x, at::OptionalIntArrayRef dims, bool keepdim) {
  Tensor median = below_autograd([&] { return median_over(x, dims, keepdim, kSkipsNan); });
  if (!has_derivative(x)) return median;
  const std::vector<int64_t> over = listed(x, reduced_dims(median_check(kSkipsNan), dims, x.dim()));
  Shape shape = x.sym_sizes().vec();
  for (const int64_t d : over) shape[d + x.dim()] = 1;
  const Tensor kept = median.detach().clone().view_symint(shape);
  if (needs_gradient(x))
    record<median_backward>("CudacourseMedianBackward", median, {x}, x, kept, over);
  if (has_tangent(x)) {
    const auto [ties, count] = ties_with(primal(x), kept, over);
    const Tensor total = cudacourse::sum(at::where(ties, tangent(x), 0), at::IntArrayRef(over),
                                         /*keepdim=*/true, at::kDouble);
    set_tangent(median, total.div(count).to(x.scalar_type()).view_symint(median.sym_sizes()));
  }
  return median;
}

// The places of those dimensions once they are the last.
std::vector<int64_t> at_the_end(const std::vector<int64_t>& dims) {
  std::vector<int64_t> last(dims.size());
  std::iota(last.begin(), last.end(), -std::ssize(dims));
  return last;
}

// The same weights, but with a derivative for `q` if that is defined. `pace` is that derivative:
// the last rank of the line.
Tensor moving(const Tensor& weights, const Tensor& q, const Tensor& pace) {
  if (!q.defined()) return weights;
  return cudacourse::muladd(q.sub(q.detach()).to(weights.device()), pace, weights);
}

// Moves the sum of the parts that have one index to one of them, and leaves zeros in the others.
// Those can be added in any order. Returns the parts and their indices.
TensorPair merge_repeats(const Tensor& parts, const Tensor& indices) {
  const auto [sorted, order] = indices.sort(/*stable=*/std::optional(true), -1);
  const c10::SymInt rest = sorted.sym_size(-1) - 1;
  const Tensor repeats = sorted.narrow_symint(-1, 1, rest).eq(sorted.narrow_symint(-1, 0, rest));
  const Tensor no = at::zeros_like(repeats.narrow(-1, 0, 1));
  const Tensor continues = at::cat({no, repeats}, -1).to(parts.scalar_type());
  const Tensor sums = cudacourse::linear_scan(continues, parts.gather(-1, order), -1);
  return {sums.masked_fill(at::cat({repeats, no}, -1), 0), sorted};
}

// Here and below, the levels are moved to the last dimension.
Gradients quantile_backward(const Gradients& given, Needs needs, const Tensor& gaps,
                            const Tensor& lower, const Tensor& upper, const Tensor& weights,
                            const Tensor& q, const Tensor& pace, const std::vector<int64_t>& dims,
                            const Like& input) {
  const auto turned = [](const Tensor& t) { return t.movedim(0, -1); };
  const Tensor gradient =
      turned(given[0].defined() ? given[0].to(at::kDouble) : at::zeros_like(weights));
  Gradients gradients(2);
  if (needs[0]) {
    Tensor of_upper = gradient.mul(moving(turned(weights), q, pace));
    if (given[1].defined()) of_upper = of_upper.add(turned(given[1]));
    Tensor parts = at::cat({gradient.sub(of_upper), of_upper}, -1);
    Tensor indices = at::cat({turned(lower), turned(upper)}, -1);
    if (TORCH_GUARD_OR_TRUE(lower.sym_size(0).sym_gt(1)))
      std::tie(parts, indices) = merge_repeats(parts, indices);
    Shape lines = gradient.sym_sizes().vec();
    Shape shape(lines.begin(), lines.end() - 1);
    lines.back() = 1;
    for (const int64_t d : dims) lines.back() *= shape.emplace_back(input.shape.end()[d]);
    gradients[0] = scattered(parts.to(input.dtype), indices, -1, lines)
                       .view_symint(shape)
                       .movedim(at_the_end(dims), dims);
  }
  if (needs[1] && q.defined()) {
    const Tensor each = chain_rule(gradient, turned(gaps).mul(pace), at::kDouble);
    gradients[1] = ops::sum_to(each, q.sym_sizes()).to(q.options());
  }
  return gradients;
}

QuantileParts quantile_forward_autograd(const Tensor& x, const Tensor& q,
                                        at::OptionalIntArrayRef dim, std::string_view interpolation,
                                        bool skips_nan, bool single_ranks) {
  QuantileParts parts = below_autograd(
      [&] { return quantile_forward(x, q, dim, interpolation, skips_nan, single_ranks); });
  const auto& [values, gaps, lower, upper, weights] = parts;
  const DimSet reduced = reduced_dims(quantile_check(skips_nan), dim, x.dim());
  const std::vector<int64_t> dims = listed(x, reduced);
  Tensor followed;  // `q`, if it has a derivative and moves the results smoothly
  Tensor pace;
  if (has_derivative(q) && interpolation == "linear") {
    followed = q;
    pace = skips_nan ? cudacourse::sum(x.eq(x), dim, /*keepdim=*/false, at::kDouble).unsqueeze(-1)
                     : weights.new_ones({}).mul(count_reduced(x.sym_sizes(), reduced));
    pace = pace.sub(1);
  }
  if (has_tangent(x, followed) && values.is_floating_point()) {
    const Tensor change = tangent(x).to(at::kDouble).movedim(dims, at_the_end(dims));
    const Tensor lines = dims.empty() ? change.unsqueeze(0) : change.flatten(-std::ssize(dims));
    const Tensor first = lines.gather(-1, lower.movedim(0, -1));
    const Tensor of_gaps = lines.gather(-1, upper.movedim(0, -1)).sub(first);
    Tensor total = first.add(of_gaps.mul(moving(weights.movedim(0, -1), primal(followed), pace)));
    if (has_tangent(followed))
      total = total.add(gaps.movedim(0, -1).mul(pace).mul(tangent(q).to(x.device())));
    set_tangent(values, total.movedim(-1, 0).to(values.scalar_type()));
    set_tangent(gaps, of_gaps.movedim(-1, 0));
  }
  if (needs_gradient(x, followed)) {
    record<quantile_backward>("CudacourseQuantileBackward", {values, gaps}, {x, q}, gaps, lower,
                              upper, weights, followed, pace, dims, like(x));
  }
  return parts;
}

template <bool kSkipsNan, class Levels>
Tensor quantile_autograd(const Tensor& x, Levels q, at::OptionalIntArrayRef dim, bool keepdim,
                         std::string_view interpolation) {
  const Numeric given(q);
  if (!has_derivative(x, given.tensor)) {
    return below_autograd([&] {
      return kSkipsNan ? cudacourse::nanquantile(x, q, dim, keepdim, interpolation)
                       : cudacourse::quantile(x, q, dim, keepdim, interpolation);
    });
  }
  const Check check = quantile_check(kSkipsNan);
  const Tensor levels = given.tensor.defined()
                            ? given.tensor
                            : at::scalar_tensor(given.number, at::TensorOptions(at::kDouble));
  check.that(levels.dim() <= 1, "q must have at most 1 dimension, but has ", levels.dim());
  const std::vector<int64_t> over = listed(x, reduced_dims(check, dim, x.dim()));
  Tensor result = std::get<0>(quantile_forward(x, levels.flatten(), dim, interpolation, kSkipsNan));
  if (levels.dim() == 0) result = result.squeeze(0);
  for (auto d = over.rbegin(); keepdim && d != over.rend(); ++d) result = result.unsqueeze(*d);
  return result;
}

}  // namespace

TORCH_LIBRARY_IMPL(cudacourse, Autograd, m) {
  m.impl("topk", TORCH_FN(topk_autograd));
  m.impl("kthvalue", TORCH_FN(kthvalue_autograd));
  m.impl("median", TORCH_FN(median_autograd<false>));
  m.impl("nanmedian", TORCH_FN(median_autograd<true>));
  m.impl("median.dim", TORCH_FN(median_along_autograd<false>));
  m.impl("nanmedian.dim", TORCH_FN(median_along_autograd<true>));
  m.impl("quantile", TORCH_FN((quantile_autograd<false, double>)));
  m.impl("nanquantile", TORCH_FN((quantile_autograd<true, double>)));
  m.impl("quantile.tensor", TORCH_FN((quantile_autograd<false, const Tensor&>)));
  m.impl("nanquantile.tensor", TORCH_FN((quantile_autograd<true, const Tensor&>)));
  m.impl("_quantile_forward", TORCH_FN(quantile_forward_autograd));
  m.impl("sample", torch::CppFunction::makeFallthrough());
}

}  // namespace cudacourse::ops
