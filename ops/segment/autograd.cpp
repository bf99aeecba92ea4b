// Derivatives of the reductions of segments. A sum is linear in its rows and in its weights, and a
// mean is a sum whose weights are divided by the lengths.
#include "ops/common/autograd.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/ones_like.h>
#include <cudacourse/cudacourse.h>

#include "kernels/histogram/histogram.h"
#include "ops/common/dtype.h"
#include "ops/segment/segment.h"

namespace cudacourse::ops {
namespace {

// A number for each row, ready to broadcast against `rows`.
Tensor beside(const Tensor& numbers, const Tensor& rows) {
  Shape shape(rows.dim(), 1);
  shape[0] = numbers.sym_size(0);
  return numbers.view_symint(shape);
}

// The gradient of the sums that a mean divides by `lengths`.
Tensor per_row(const Tensor& gradient, const Tensor& lengths) {
  const auto dtype = gradient.scalar_type();
  const Tensor divisors = beside(lengths.clamp_min(1).to(accumulator_dtype(dtype)), gradient);
  return gradient.div(divisors).to(dtype);
}

Gradients spread_backward(const Tensor& gradient, Needs /*needs*/, const Tensor& offsets) {
  return {cudacourse::segment_reduce(gradient, offsets, "sum")};
}

Tensor segment_spread_autograd(const Tensor& values, const Tensor& offsets, c10::SymInt size) {
  Tensor out = below_autograd([&] { return segment_spread(values, offsets, size); });
  if (needs_gradient(values))
    record<spread_backward>("CudacourseSegmentSpreadBackward", out, {values}, offsets);
  if (has_tangent(values))
    set_tangent(out, segment_spread(tangent(values), offsets, std::move(size)));
  return out;
}

// Swaps the two ends of each entry. With no `targets`, the entries themselves are that end.
std::pair<Tensor, Tensor> turned_round(const Tensor& sources, const Tensor& targets) {
  if (targets.defined()) return {targets, sources};
  return {cudacourse::cumsum(at::ones_like(sources), 0).sub(1), sources};
}

Gradients scatter_products_backward(const Tensor& of_x, Needs needs, const Tensor& gradient,
                                    const Tensor& sources, const Tensor& targets,
                                    const Tensor& weights) {
  const auto [back_sources, back_targets] = turned_round(sources, targets);
  Gradients found(2);
  if (needs[0])
    found[0] = scatter_products(of_x, back_sources, back_targets, if_defined(weights),
                                gradient.sym_size(0));
  if (needs[1])
    found[1] = row_dots(of_x, back_sources, back_targets, gradient).to(weights.scalar_type());
  return found;
}

// For an `out` = f(a, b) that is linear in each of the two. `b` may be undefined.
template <class F>
void set_bilinear_tangent(const Tensor& out, const Tensor& a, const Tensor& b, const F& f) {
  if (!has_tangent(a, b)) return;
  const auto by_a = [&] { return f(tangent(a), primal(b)); };
  const auto by_b = [&] { return f(primal(a), tangent(b)); };
  if (has_tangent(a) && has_tangent(b)) return set_tangent(out, by_a().add(by_b()));
  set_tangent(out, has_tangent(a) ? by_a() : by_b());
}

Tensor scatter_products_autograd(const Tensor& gradient, const Tensor& sources,
                                 const OptionalTensor& targets, const OptionalTensor& weights,
                                 c10::SymInt size) {
  const auto scatter = [&](const Tensor& rows, const Tensor& factors) {
    return scatter_products(rows, sources, targets, if_defined(factors), size);
  };
  const Tensor w = or_undefined(weights);
  Tensor out = below_autograd([&] { return scatter(gradient, w); });
  if (needs_gradient(gradient, w)) {
    record<scatter_products_backward>("CudacourseScatterProductsBackward", out, {gradient, w},
                                      gradient, sources, or_undefined(targets), w);
  }
  set_bilinear_tangent(out, gradient, w, scatter);
  return out;
}

Gradients row_dots_backward(const Tensor& of_dots, Needs needs, const Tensor& gradient,
                            const Tensor& sources, const Tensor& targets, const Tensor& x) {
  const auto [back_sources, back_targets] = turned_round(sources, targets);
  Gradients found(2);
  if (needs[0])
    found[0] = scatter_products(x, back_sources, back_targets, of_dots, gradient.sym_size(0));
  if (needs[1])
    found[1] = scatter_products(gradient, sources, if_defined(targets), of_dots, x.sym_size(0));
  return found;
}

Tensor row_dots_autograd(const Tensor& gradient, const Tensor& sources,
                         const OptionalTensor& targets, const Tensor& x) {
  const auto dots = [&](const Tensor& a, const Tensor& b) {
    return row_dots(a, sources, targets, b);
  };
  Tensor out = below_autograd([&] { return dots(gradient, x); });
  if (needs_gradient(gradient, x)) {
    record<row_dots_backward>("CudacourseRowDotsBackward", out, {gradient, x}, gradient, sources,
                              or_undefined(targets), x);
  }
  set_bilinear_tangent(out, gradient, x, dots);
  return out;
}

// `x` is kept only for the gradient of the weights.
Gradients sum_backward(const Tensor& gradient, Needs needs, const Tensor& x, const Tensor& offsets,
                       const Tensor& order, const Tensor& weights, bool is_mean,
                       const Shape& sizes) {
  const auto& [rows, entries] = std::tie(sizes[0], sizes[1]);
  const auto lengths = [&] { return offsets.to(at::kLong).clamp_min(0).clamp_max(entries).diff(); };
  if (!order.defined() && !weights.defined())
    return {segment_spread(is_mean ? per_row(gradient, lengths()) : gradient, offsets, rows), {}};

  const Tensor ids = segment_ids(offsets, entries);
  const auto scaled = [&](const Tensor& numbers) {
    if (!is_mean) return numbers;
    const Tensor divisors = cudacourse::gather_rows(lengths(), ids).clamp_min(1);
    const Tensor wide = divisors.to(accumulator_dtype(gradient.scalar_type()));
    return numbers.defined() ? numbers.div(wide) : wide.reciprocal();
  };
  Gradients found(2);
  if (needs[0])
    found[0] =
        scatter_products(gradient, ids, if_defined(order), if_defined(scaled(weights)), rows);
  if (needs[1])
    found[1] = scaled(row_dots(gradient, ids, if_defined(order), x)).to(weights.scalar_type());
  return found;
}

// The slope of a result by each row that it covers, for the forward mode and the higher orders.
// Equal extremes share it, and a segment of nothing but -inf has slopes of 0.
Tensor slopes_of(const Tensor& x, const Tensor& offsets, const OptionalTensor& order,
                 std::string_view reduce) {
  const auto dtype = accumulator_dtype(x.scalar_type());
  const Tensor rows = (order ? cudacourse::gather_rows(x, *order) : x).to(dtype);
  const auto over_segment = [&](const Tensor& terms, std::string_view how) {
    return segment_spread(cudacourse::segment_reduce(terms, offsets, how), offsets,
                          rows.sym_size(0));
  };
  const Tensor is_outside = beside(segment_ids(offsets, rows.sym_size(0)), rows).lt(0);
  if (to_reduce(reduce) != Reduce::kLogSumExp) {
    const Tensor is_tied = rows.eq(over_segment(rows.detach(), reduce)).to(dtype);
    return is_tied.div(over_segment(is_tied, "sum").masked_fill(is_outside, 1));
  }
  const Tensor peaks = over_segment(rows.detach(), "amax").nan_to_num();
  const Tensor terms = rows.sub(peaks).masked_fill(is_outside, 0).exp();
  const Tensor totals = over_segment(terms, "sum");
  return terms.div(totals.masked_fill(totals.eq(0), 1));
}

Tensor segment_reduce_backward_autograd(const Tensor& gradient, const Tensor& x,
                                        const Tensor& offsets, const OptionalTensor& order,
                                        std::string_view reduce) {
  if (!has_derivative(gradient, x)) {
    return below_autograd(
        [&] { return segment_reduce_backward(gradient, x, offsets, order, reduce); });
  }
  const Tensor slopes = slopes_of(x, offsets, order, reduce);
  const Tensor terms = chain_rule(segment_spread(gradient, offsets, slopes.sym_size(0)), slopes,
                                  slopes.scalar_type());
  return (order ? cudacourse::scatter_reduce(terms, *order, x.sym_size(0), "sum") : terms)
      .to(x.scalar_type());
}

Gradients nonlinear_backward(const Tensor& gradient, Needs /*needs*/, const Tensor& x,
                             const Tensor& offsets, const Tensor& order,
                             const std::string& reduce) {
  return {segment_reduce_backward(gradient, x, offsets, if_defined(order), reduce)};
}

Tensor segment_reduce_autograd(const Tensor& x, const Tensor& offsets, std::string_view name,
                               const OptionalTensor& order, const OptionalTensor& weights,
                               const std::optional<at::Scalar>& empty) {
  Tensor out = below_autograd(
      [&] { return cudacourse::segment_reduce(x, offsets, name, order, weights, empty); });
  const Tensor w = or_undefined(weights);
  if (!has_derivative(x, w) || !out.is_floating_point()) return out;
  if (const Reduce reduce = to_reduce(name); reduce <= Reduce::kMean) {
    if (needs_gradient(x, w)) {
      const Shape sizes{x.sym_size(0), order.value_or(x).sym_size(0)};
      record<sum_backward>("CudacourseSegmentSumBackward", out, {x, w},
                           needs_gradient(w) ? x : Tensor(), offsets, or_undefined(order), w,
                           reduce == Reduce::kMean, c10::SymIntArrayRef(sizes));
    }
    set_bilinear_tangent(out, x, w, [&](const Tensor& rows, const Tensor& factors) {
      return cudacourse::segment_reduce(rows, offsets, name, order, if_defined(factors));
    });
    return out;
  }
  if (needs_gradient(x)) {
    record<nonlinear_backward>("CudacourseSegmentReduceBackward", out, {x}, x, offsets,
                               or_undefined(order), std::string(name));
  }
  if (has_tangent(x)) {
    const Tensor slopes = slopes_of(primal(x), offsets, order, name);
    const Tensor change = order ? cudacourse::gather_rows(tangent(x), *order) : tangent(x);
    const Tensor terms = chain_rule(change, slopes, slopes.scalar_type());
    set_tangent(out, cudacourse::segment_reduce(terms, offsets, "sum"));
  }
  return out;
}

Gradients scatter_backward(const Tensor& gradient, Needs /*needs*/, const Tensor& index,
                           bool is_mean) {
  if (!is_mean) return {cudacourse::gather_rows(gradient, index)};
  const Tensor lengths = cudacourse::bincount(index, gradient.sym_size(0));
  return {cudacourse::gather_rows(per_row(gradient, lengths), index)};
}

// The gradient of a sum or a mean is a gather, which needs no grouping.
Tensor scatter_reduce_autograd(const Tensor& x, const Tensor& index, c10::SymInt size,
                               std::string_view name, const std::optional<at::Scalar>& empty) {
  const Reduce reduce = to_reduce(name);
  const bool can_count = !TORCH_GUARD_OR_FALSE(size.sym_gt(kernels::histogram::kMostBins));
  if (has_derivative(x) && reduce != Reduce::kSum && !(reduce == Reduce::kMean && can_count)) {
    check_scatter_reduce(x, index, size, name, empty);
    const auto [order, offsets] = cudacourse::group_by_key(index, std::move(size));
    return cudacourse::segment_reduce(x, offsets, name, order, std::nullopt, empty);
  }
  Tensor out =
      below_autograd([&] { return cudacourse::scatter_reduce(x, index, size, name, empty); });
  if (needs_gradient(x))
    record<scatter_backward>("CudacourseScatterBackward", out, {x}, index, reduce == Reduce::kMean);
  if (has_tangent(x))
    set_tangent(out, cudacourse::scatter_reduce(tangent(x), index, std::move(size), name));
  return out;
}

}  // namespace

// Counting from 1 lets the zeros outside the segments become -1.
Tensor segment_ids(const Tensor& offsets, c10::SymInt size) {
  const Tensor ordinals = cudacourse::cumsum(at::ones_like(offsets.slice(0, 1)), 0);
  return segment_spread(ordinals, offsets, std::move(size)).sub(1);
}

Tensor sums_between_cuts(const Tensor& x, const Tensor& cuts) {
  const Tensor offsets = cuts.to(at::kLong);
  const Tensor all =
      at::cat({offsets.new_full({1}, INT64_MIN), offsets, offsets.new_full({1}, INT64_MAX)});
  return segment_spread(cudacourse::segment_reduce(x, all, "sum"), all, x.sym_size(0));
}

TORCH_LIBRARY_IMPL(cudacourse, Autograd, m) {
  m.impl("segment_reduce", TORCH_FN(segment_reduce_autograd));
  m.impl("scatter_reduce", TORCH_FN(scatter_reduce_autograd));
  m.impl("_segment_spread", TORCH_FN(segment_spread_autograd));
  m.impl("_scatter_products", TORCH_FN(scatter_products_autograd));
  m.impl("_row_dots", TORCH_FN(row_dots_autograd));
  m.impl("_segment_reduce_backward", TORCH_FN(segment_reduce_backward_autograd));
}

}  // namespace cudacourse::ops
