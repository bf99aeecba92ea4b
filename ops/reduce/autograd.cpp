// Derivatives of the reductions.
#include "ops/common/autograd.h"

#include <ATen/ops/exp.h>
#include <cudacourse/cudacourse.h>

#include "ops/common/dtype.h"
#include "ops/common/library.h"
#include "ops/reduce/reduce.h"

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

  std::vector<int64_t> dims() const {
    std::vector<int64_t> dims;
    for (int64_t d = 0; d < rank_; ++d) {
      if (reduced_[d]) dims.push_back(d);
    }
    return dims;
  }

  at::Scalar count(c10::SymIntArrayRef shape) const { return count_reduced(shape, reduced_); }

  // A result, ready to broadcast against the input.
  Tensor spread(Tensor result) const {
    if (keepdim_) return result;
    for (const int64_t d : dims()) result = result.unsqueeze(d);
    return result;
  }

  Tensor sum(const Tensor& terms) const { return cudacourse::sum(terms, dims(), keepdim_); }

  Tensor total(const Tensor& terms, at::ScalarType dtype) const {
    return cudacourse::sum(terms, dims(), /*keepdim=*/true, dtype);
  }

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
  return sum_backward(wide.div(Over(over).count(shape)), needs, over, shape, dtype);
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

// The other reductions of one tensor each have a function that gives the slope of result `i` with
// respect to every element that it covers. Both modes follow from that.
template <auto kSlopes, class... Saved>
Gradients slopes_backward(const Gradients& gradients, Needs /*needs*/, const SavedOver& saved_over,
                          const Tensor& x, const Saved&... saved) {
  const Over over(saved_over);
  Tensor total;
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i].defined()) continue;
    const Tensor slopes = kSlopes(i, over, x, saved...);
    const Tensor term = chain_rule(over.spread(gradients[i]), slopes, slopes.scalar_type());
    total = total.defined() ? total.add(term) : term;
  }
  return {total.to(x.scalar_type())};
}

template <auto kSlopes, class... Saved>
void differentiate(const char* name, c10::ArrayRef<Tensor> outs, const Over& over, const Tensor& x,
                   const Saved&... saved) {
  if (needs_gradient(x)) {
    record<slopes_backward<kSlopes, Saved...>>(name, outs, {x}, over.save(), x, saved...);
  }
  for (size_t i = 0; i < outs.size() && has_tangent(x); ++i) {
    const Tensor slopes = kSlopes(i, over, primal(x), saved...);
    set_tangent(outs[i], over.sum(chain_rule(tangent(x), slopes, slopes.scalar_type())));
  }
}

bool has_derivative(const Tensor& x) {
  return needs_gradient(x) || has_tangent(x);
}

// Equal extremes share the slope.
Tensor extreme_slopes(size_t i, const Over& over, const Tensor& x, const Tensor& first,
                      const Tensor& last) {
  const Tensor ties = x.eq(over.spread(i == 0 ? first : last));
  return ties.div(over.total(ties, accumulator_dtype(x.scalar_type())));
}

void differentiate_extremes(c10::ArrayRef<Tensor> outs, const Tensor& x,
                            at::OptionalIntArrayRef dim, bool keepdim) {
  if (!has_derivative(x)) return;
  differentiate<extreme_slopes>("CudacourseExtremeBackward", outs, Over(dim, x.dim(), keepdim), x,
                                outs.front(), outs.back());
}

template <auto kExtreme>
Tensor extreme_autograd(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim) {
  Tensor out = below_autograd([&] { return kExtreme(x, dim, keepdim); });
  differentiate_extremes(out, x, dim, keepdim);
  return out;
}

TensorPair aminmax_autograd(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim) {
  TensorPair out = below_autograd([&] { return cudacourse::aminmax(x, dim, keepdim); });
  differentiate_extremes({std::get<0>(out), std::get<1>(out)}, x, dim, keepdim);
  return out;
}

// x less a number for each result, in the type that x computes in. A 0-dim number would not widen
// x.
Tensor centred(const Tensor& x, const Tensor& centre, at::ScalarType dtype) {
  return x.dim() == 0 ? x.to(dtype).sub(centre.to(dtype)) : x.sub(centre.to(dtype));
}

Tensor variance_slopes(size_t /*i*/, const Over& over, const Tensor& x,
                       const at::Scalar& correction) {
  const auto dtype = accumulator_dtype(x.scalar_type());
  const Tensor mean = cudacourse::mean(x, over.dims(), /*keepdim=*/true, dtype);
  const Tensor freedom = mean.new_ones({}).mul(over.count(x.sym_sizes())).sub(correction);
  return centred(x, mean, dtype).div(freedom.clamp_min(0).div(2));
}

TensorPair var_mean_autograd(const Tensor& x, at::OptionalIntArrayRef dim,
                             const at::Scalar& correction, bool keepdim) {
  TensorPair out =
      below_autograd([&] { return cudacourse::var_mean(x, dim, correction, keepdim); });
  if (!has_derivative(x)) return out;
  // A node for each, since the mean's needs no saved input.
  const auto& [variance, mean] = out;
  const Over over(dim, x.dim(), keepdim);
  differentiate<variance_slopes>("CudacourseVarBackward", variance, over, x, correction);
  if (needs_gradient(x)) {
    record<mean_backward>("CudacourseMeanBackward", mean, {x}, over.save(), x.sym_sizes(),
                          x.scalar_type());
  }
  if (has_tangent(x)) set_tangent(mean, cudacourse::mean(tangent(x), dim, keepdim));
  return out;
}

// A softmax. It starts from the peak, since the result may have been rounded to a half type. A line
// of nothing but -inf has slopes of 0.
Tensor logsumexp_slopes(size_t /*i*/, const Over& over, const Tensor& x, at::ScalarType result) {
  const auto dtype = accumulator_dtype(c10::promoteTypes(x.scalar_type(), result));
  if (TORCH_GUARD_OR_FALSE(x.sym_numel().sym_eq(0))) return x.to(dtype);
  const Tensor peak = cudacourse::amax(x.detach(), over.dims(), /*keepdim=*/true);
  const Tensor terms = at::exp(centred(x, peak.nan_to_num(), dtype));
  const Tensor total = over.total(terms, dtype);
  return terms.div(total.masked_fill(total.eq(0), 1));
}

Tensor logsumexp_autograd(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim,
                          OptionalDtype dtype) {
  Tensor out = below_autograd([&] { return cudacourse::logsumexp(x, dim, keepdim, dtype); });
  if (has_derivative(x)) {
    differentiate<logsumexp_slopes>("CudacourseLogsumexpBackward", out, Over(dim, x.dim(), keepdim),
                                    x, out.scalar_type());
  }
  return out;
}

// Each operand is saved only if the other needs a gradient.
Gradients dot_backward(const Tensor& gradient, Needs needs, const Tensor& a, const Tensor& b,
                       const Shape& a_shape, const Shape& b_shape, const Shape& shape,
                       int64_t dim) {
  const Tensor spread = (shape.empty() ? gradient : gradient.unsqueeze(dim)).expand_symint(shape);
  return {needs[0] ? chain_to(spread, b, a_shape) : Tensor(),
          needs[1] ? chain_to(spread, a, b_shape) : Tensor()};
}

Tensor dot_autograd(const Tensor& a, const Tensor& b, int64_t dim) {
  Tensor out = below_autograd([&] { return cudacourse::dot(a, b, dim); });
  if (needs_gradient(a, b)) {
    const auto shape = Check("dot").broadcast("a", a, "b", b);
    record<dot_backward>("CudacourseDotBackward", out, {a, b}, b.requires_grad() ? a : Tensor(),
                         a.requires_grad() ? b : Tensor(), a.sym_sizes(), b.sym_sizes(),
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
  m.impl("amin", TORCH_FN(extreme_autograd<cudacourse::amin>));
  m.impl("amax", TORCH_FN(extreme_autograd<cudacourse::amax>));
  m.impl("aminmax", TORCH_FN(aminmax_autograd));
  m.impl("argmin", torch::CppFunction::makeFallthrough());
  m.impl("argmax", torch::CppFunction::makeFallthrough());
  m.impl("var_mean", TORCH_FN(var_mean_autograd));
  m.impl("logsumexp", TORCH_FN(logsumexp_autograd));
  m.impl("dot", TORCH_FN(dot_autograd));
}

}  // namespace cudacourse::ops
