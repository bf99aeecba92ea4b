// Derivatives of the reductions.
#include "ops/common/autograd.h"

#include <ATen/ops/exp.h>
#include <cudacourse/cudacourse.h>

#include "ops/common/dtype.h"
#include "ops/common/library.h"
#include "ops/spread/spread.h"

namespace cudacourse::ops {
namespace {

// The dimensions that a call reduces, in the forms that its derivatives need.
class Over {
 public:
  // The call has checked `dim`.
  Over(at::OptionalIntArrayRef dim, int64_t rank, bool keepdim)
      : reduced_(reduced_dims(Check("reduction"), dim, rank)), rank_(rank), keepdim_(keepdim) {}

  // `saved` is from save().
  explicit Over(const std::vector<int64_t>& saved)
      : reduced_(saved[0]), rank_(saved[1]), keepdim_(saved[2] != 0) {}

  std::vector<int64_t> save() const {
    return {static_cast<int64_t>(reduced_.to_ullong()), rank_, keepdim_ ? 1 : 0};
  }

  // Counted from the end, so that they stay right under vmap.
  std::vector<int64_t> dims() const {
    std::vector<int64_t> dims;
    for (int64_t d = rank_ - 1; d >= 0; --d) {
      if (reduced_[d]) dims.push_back(d - rank_);
    }
    return dims;
  }

  c10::SymInt count(c10::SymIntArrayRef shape) const { return count_reduced(shape, reduced_); }

  // A result, ready to broadcast against the input.
  Tensor spread(Tensor result) const {
    if (keepdim_ || !result.defined()) return result;
    for (const int64_t d : dims()) result = result.unsqueeze(d);
    return result;
  }

  Tensor sum(const Tensor& terms) const { return cudacourse::sum(terms, dims(), keepdim_); }

 private:
  DimSet reduced_;
  int64_t rank_;
  bool keepdim_;
};

using SavedOver = std::vector<int64_t>;

Gradients sum_backward(const Tensor& gradient, Needs /*needs*/, const SavedOver& over,
                       const Shape& shape, at::ScalarType dtype) {
  return {Over(over).spread(gradient.to(dtype)).expand_symint(shape)};
}

Gradients mean_backward(const Tensor& gradient, Needs needs, const SavedOver& over,
                        const Shape& shape, at::ScalarType dtype) {
  const Tensor wide = gradient.to(c10::promoteTypes(gradient.scalar_type(), dtype));
  return sum_backward(wide.div(at::Scalar(Over(over).count(shape))), needs, over, shape, dtype);
}

template <bool kMean>
Tensor total_autograd(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim,
                      OptionalDtype dtype) {
  const auto total = [&](const Tensor& terms) {
    return (kMean ? cudacourse::mean : cudacourse::sum)(terms, dim, keepdim, dtype);
  };
  Tensor out = below_autograd([&] { return total(x); });
  if (needs_gradient(x)) {
    record<kMean ? mean_backward : sum_backward>(
        kMean ? "CudacourseMeanBackward" : "CudacourseSumBackward", out, {x},
        Over(dim, x.dim(), keepdim).save(), x.sym_sizes(), x.scalar_type());
  }
  if (has_tangent(x)) set_tangent(out, total(tangent(x)));
  return out;
}

// The other reductions of one tensor each have a function that gives the slope of a result by every
// element that it covers. It serves the forward mode and the higher orders. A first-order gradient
// is one spread instead, from what the forward operator has kept.
Tensor chained(const Tensor& change, const Tensor& slopes) {
  return chain_rule(change, slopes, slopes.scalar_type());
}

// Equal extremes share the slope.
Tensor extreme_slopes(const Tensor& x, const Tensor& extreme, const Tensor& ties) {
  return x.eq(extreme).div(ties);
}

Tensor extremes_backward_autograd(const Tensor& x, const Tensor& gradient, const Tensor& extreme,
                                  const Tensor& ties, const OptionalTensor& other_gradient,
                                  const OptionalTensor& other_extreme,
                                  const OptionalTensor& other_ties, at::IntArrayRef dims) {
  if (!has_derivative(x, gradient, or_undefined(other_gradient))) {
    return below_autograd([&] {
      return extremes_backward(x, gradient, extreme, ties, other_gradient, other_extreme,
                               other_ties, dims);
    });
  }
  Tensor total = chained(gradient, extreme_slopes(x, extreme, ties));
  if (other_gradient && other_extreme && other_ties)
    total = total.add(chained(*other_gradient, extreme_slopes(x, *other_extreme, *other_ties)));
  return total.to(x.scalar_type());
}

// With one result, the last is the first.
Gradients extremes_gradient(const Gradients& gradients, Needs /*needs*/, const SavedOver& saved,
                            const Tensor& x, const Tensor& first, const Tensor& first_ties,
                            const Tensor& last, const Tensor& last_ties) {
  const Over over(saved);
  std::array<Tensor, 3> one{gradients.front(), first, first_ties};
  std::array<Tensor, 3> other{gradients.back(), last, last_ties};
  if (!one[0].defined()) std::swap(one, other);
  if (gradients.size() == 1 || !other[0].defined()) other = {};
  const auto if_any = [&](const Tensor& each) { return if_defined(over.spread(each)); };
  return {extremes_backward(x, over.spread(one[0]), over.spread(one[1]), over.spread(one[2]),
                            if_any(other[0]), if_any(other[1]), if_any(other[2]), over.dims())};
}

void differentiate_extremes(const Tensor& x, const Over& over, c10::ArrayRef<Tensor> outs,
                            c10::ArrayRef<Tensor> ties) {
  if (needs_gradient(x)) {
    record<extremes_gradient>("CudacourseExtremeBackward", outs, {x}, over.save(), x, outs.front(),
                              ties.front(), outs.back(), ties.back());
  }
  for (size_t i = 0; i < outs.size() && has_tangent(x); ++i) {
    const Tensor slopes = extreme_slopes(primal(x), over.spread(outs[i]), over.spread(ties[i]));
    set_tangent(outs[i], over.sum(chained(tangent(x), slopes)));
  }
}

template <auto kForward>
TensorPair extreme_forward_autograd(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim) {
  const auto [out, ties] = below_autograd([&] { return kForward(x, dim, keepdim); });
  differentiate_extremes(x, Over(dim, x.dim(), keepdim), out, ties);
  return {out, ties};
}

template <auto kExtreme, auto kForward>
Tensor extreme_autograd(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim) {
  if (has_derivative(x)) return std::get<0>(kForward(x, dim, keepdim));
  return below_autograd([&] { return kExtreme(x, dim, keepdim); });
}

TensorQuad aminmax_forward_autograd(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim) {
  TensorQuad out = below_autograd([&] { return aminmax_forward(x, dim, keepdim); });
  const auto& [min, max, min_ties, max_ties] = out;
  differentiate_extremes(x, Over(dim, x.dim(), keepdim), {min, max}, {min_ties, max_ties});
  return out;
}

TensorPair aminmax_autograd(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim) {
  if (!has_derivative(x))
    return below_autograd([&] { return cudacourse::aminmax(x, dim, keepdim); });
  const TensorQuad out = aminmax_forward(x, dim, keepdim);
  return {std::get<0>(out), std::get<1>(out)};
}

Tensor variance_slopes(const Tensor& x, at::IntArrayRef dims, const c10::SymInt& count,
                       const at::Scalar& correction) {
  const auto dtype = accumulator_dtype(x.scalar_type());
  const Tensor mean = cudacourse::mean(x, dims, /*keepdim=*/true, dtype);
  const Tensor freedom = mean.new_ones({}).mul(at::Scalar(count)).sub(correction);
  return x.to(dtype).sub(mean).div(freedom.clamp_min(0).div(2));
}

Tensor var_mean_backward_autograd(const Tensor& x, const Tensor& of_var, const Tensor& mean,
                                  const OptionalTensor& of_mean, at::IntArrayRef dims,
                                  c10::SymInt count, const at::Scalar& correction) {
  if (!has_derivative(x, of_var, or_undefined(of_mean))) {
    return below_autograd(
        [&] { return var_mean_backward(x, of_var, mean, of_mean, dims, count, correction); });
  }
  Tensor total = chained(of_var, variance_slopes(x, dims, count, correction));
  if (of_mean)
    total = total.add(of_mean->to(total.scalar_type()).div(at::Scalar(std::move(count))));
  return total.to(x.scalar_type());
}

Gradients var_mean_gradient(const Gradients& gradients, Needs needs, const SavedOver& saved,
                            const Tensor& x, const Tensor& mean, const at::Scalar& correction) {
  if (!gradients[0].defined())
    return mean_backward(gradients[1], needs, saved, x.sym_sizes().vec(), x.scalar_type());
  const Over over(saved);
  return {var_mean_backward(x, over.spread(gradients[0]), over.spread(mean),
                            if_defined(over.spread(gradients[1])), over.dims(),
                            over.count(x.sym_sizes()), correction)};
}

TensorTriple var_mean_forward_autograd(const Tensor& x, at::OptionalIntArrayRef dim,
                                       const at::Scalar& correction, bool keepdim) {
  TensorTriple out = below_autograd([&] { return var_mean_forward(x, dim, correction, keepdim); });
  const auto& [variance, mean, unrounded] = out;
  const Over over(dim, x.dim(), keepdim);
  if (needs_gradient(x)) {
    record<var_mean_gradient>("CudacourseVarMeanBackward", {variance, mean}, {x}, over.save(), x,
                              unrounded, correction);
  }
  if (has_tangent(x)) {
    const Tensor slopes =
        variance_slopes(primal(x), over.dims(), over.count(x.sym_sizes()), correction);
    set_tangent(variance, over.sum(chained(tangent(x), slopes)));
    set_tangent(mean, cudacourse::mean(tangent(x), dim, keepdim));
  }
  return out;
}

TensorPair var_mean_autograd(const Tensor& x, at::OptionalIntArrayRef dim,
                             const at::Scalar& correction, bool keepdim) {
  if (!has_derivative(x))
    return below_autograd([&] { return cudacourse::var_mean(x, dim, correction, keepdim); });
  const TensorTriple out = var_mean_forward(x, dim, correction, keepdim);
  return {std::get<0>(out), std::get<1>(out)};
}

// A softmax. A line of nothing but -inf has slopes of 0.
Tensor logsumexp_slopes(const Tensor& x, const Tensor& peak, at::IntArrayRef dims) {
  const Tensor terms = at::exp(x.to(peak.scalar_type()).sub(peak));
  const Tensor total = cudacourse::sum(terms, dims, /*keepdim=*/true);
  return terms.div(total.masked_fill(total.eq(0), 1));
}

Tensor logsumexp_backward_autograd(const Tensor& x, const Tensor& gradient, const Tensor& peak,
                                   const Tensor& excess, at::IntArrayRef dims) {
  if (!has_derivative(x, gradient))
    return below_autograd([&] { return logsumexp_backward(x, gradient, peak, excess, dims); });
  return chained(gradient, logsumexp_slopes(x, peak, dims)).to(x.scalar_type());
}

Gradients logsumexp_gradient(const Tensor& gradient, Needs /*needs*/, const SavedOver& saved,
                             const Tensor& x, const Tensor& peak, const Tensor& excess) {
  const Over over(saved);
  return {logsumexp_backward(x, over.spread(gradient), over.spread(peak), over.spread(excess),
                             over.dims())};
}

TensorTriple logsumexp_forward_autograd(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim,
                                        OptionalDtype dtype, bool keeps_excess) {
  TensorTriple all =
      below_autograd([&] { return logsumexp_forward(x, dim, keepdim, dtype, keeps_excess); });
  const auto& [out, peak, excess] = all;
  const Over over(dim, x.dim(), keepdim);
  if (needs_gradient(x))
    record<logsumexp_gradient>("CudacourseLogsumexpBackward", out, {x}, over.save(), x, peak,
                               excess);
  if (has_tangent(x)) {
    const Tensor slopes = logsumexp_slopes(primal(x), over.spread(peak), over.dims());
    set_tangent(out, over.sum(chained(tangent(x), slopes)));
  }
  return all;
}

Tensor logsumexp_autograd(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim,
                          OptionalDtype dtype) {
  if (has_derivative(x)) return std::get<0>(logsumexp_forward(x, dim, keepdim, dtype));
  return below_autograd([&] { return cudacourse::logsumexp(x, dim, keepdim, dtype); });
}

// Each operand is saved only if the other needs a gradient.
Gradients dot_backward(const Tensor& gradient, Needs needs, const Tensor& a, const Tensor& b,
                       const Like& a_like, const Like& b_like, const Shape& shape, int64_t dim) {
  const Tensor spread = (shape.empty() ? gradient : gradient.unsqueeze(dim)).expand_symint(shape);
  return {needs[0] ? chain_to(spread, b, a_like) : Tensor(),
          needs[1] ? chain_to(spread, a, b_like) : Tensor()};
}

Tensor dot_autograd(const Tensor& a, const Tensor& b, int64_t dim) {
  Tensor out = below_autograd([&] { return cudacourse::dot(a, b, dim); });
  if (needs_gradient(a, b)) {
    const auto shape = Check("dot").broadcast("a", a, "b", b);
    record<dot_backward>("CudacourseDotBackward", out, {a, b}, b.requires_grad() ? a : Tensor(),
                         a.requires_grad() ? b : Tensor(), like(a), like(b),
                         c10::SymIntArrayRef(shape), dim);
  }
  if (has_tangent(a, b)) {
    Tensor change;
    if (has_tangent(a)) change = cudacourse::dot(tangent(a), primal(b), dim);
    if (has_tangent(b)) {
      const Tensor from_b = cudacourse::dot(primal(a), tangent(b), dim);
      change = change.defined() ? change.add(from_b) : from_b;
    }
    set_tangent(out, change);
  }
  return out;
}

}  // namespace

TORCH_LIBRARY_IMPL(cudacourse, Autograd, m) {
  m.impl("sum", TORCH_FN(total_autograd<false>));
  m.impl("mean", TORCH_FN(total_autograd<true>));
  m.impl("amin", &extreme_autograd<cudacourse::amin, amin_forward>);
  m.impl("amax", &extreme_autograd<cudacourse::amax, amax_forward>);
  m.impl("aminmax", TORCH_FN(aminmax_autograd));
  m.impl("argmin", torch::CppFunction::makeFallthrough());
  m.impl("argmax", torch::CppFunction::makeFallthrough());
  m.impl("var_mean", TORCH_FN(var_mean_autograd));
  m.impl("logsumexp", TORCH_FN(logsumexp_autograd));
  m.impl("dot", TORCH_FN(dot_autograd));
  m.impl("_amin_forward", TORCH_FN(extreme_forward_autograd<amin_forward>));
  m.impl("_amax_forward", TORCH_FN(extreme_forward_autograd<amax_forward>));
  m.impl("_aminmax_forward", TORCH_FN(aminmax_forward_autograd));
  m.impl("_var_mean_forward", TORCH_FN(var_mean_forward_autograd));
  m.impl("_logsumexp_forward", TORCH_FN(logsumexp_forward_autograd));
  m.impl("_extremes_backward", TORCH_FN(extremes_backward_autograd));
  m.impl("_var_mean_backward", TORCH_FN(var_mean_backward_autograd));
  m.impl("_logsumexp_backward", TORCH_FN(logsumexp_backward_autograd));
}

}  // namespace cudacourse::ops
