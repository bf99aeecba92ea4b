// Reductions: argument checks, result types and result shapes.
#include <cmath>

#include "kernels/reduce/tokens.h"
#include "ops/common/dtype.h"
#include "ops/reduce/reduce.h"

namespace cudacourse::ops {
namespace {

Reduced allocate(const Check& check, c10::SymIntArrayRef shape, at::OptionalIntArrayRef dim,
                 bool keepdim, at::TensorOptions options) {
  const DimSet reduced = reduced_dims(check, dim, std::ssize(shape));
  return {{empty_result(reduced_shape(shape, reduced, keepdim), options)}, reduced};
}

// For any real `x`, whose result has `dtype` if that is given and otherwise `usual`.
Reduced converting(const Check& check, const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim,
                   OptionalDtype dtype, at::ScalarType usual, Accepts accepts) {
  check.dtype("x", x.scalar_type(), Accepts::kReals);
  check.dtype(dtype ? "dtype" : "x", dtype.value_or(usual), accepts);
  return allocate(check, x.sym_sizes(), dim, keepdim, x.options().dtype(dtype.value_or(usual)));
}

// Nothing has no least or greatest.
Reduced of_something(const Check& check, const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim,
                     at::ScalarType dtype) {
  check.dtype("x", x.scalar_type(), Accepts::kReals);
  Reduced out = allocate(check, x.sym_sizes(), dim, keepdim, x.options().dtype(dtype));
  check_not_empty(check, x, out.dims);
  return out;
}

Reduced twice(Reduced out) {
  out.results[1] = empty_result(out.results[0].sym_sizes(), out.results[0].options());
  return out;
}

}  // namespace

DimSet reduced_dims(const Check& check, at::OptionalIntArrayRef dim, int64_t rank) {
  DimSet reduced;
  check.that(rank <= static_cast<int64_t>(reduced.size()), "x must have at most ", reduced.size(),
             " dimensions, but has ", rank);
  if (!dim.has_value() || dim->empty()) return reduced.set();
  for (const int64_t given : *dim) {
    const int64_t d = check.dim(given, rank);
    check.that(!reduced[d], "dim must name each dimension once, but is ", *dim);
    reduced.set(d);
  }
  return reduced;
}

void check_not_empty(const Check& check, const Tensor& x, DimSet reduced) {
  check.sizes(count_reduced(x.sym_sizes(), reduced).sym_ne(0),
              "x must not be empty along dim, but has shape ", x.sym_sizes());
}

c10::SymDimVector reduced_shape(c10::SymIntArrayRef shape, DimSet reduced, bool keepdim,
                                const c10::SymInt& size) {
  c10::SymDimVector kept;
  for (size_t d = 0; d < shape.size(); ++d) {
    if (!reduced[d] || keepdim) kept.push_back(reduced[d] ? size : shape[d]);
  }
  return kept;
}

c10::SymInt count_reduced(c10::SymIntArrayRef shape, DimSet reduced) {
  c10::SymInt count = 1;
  for (size_t d = 0; d < shape.size(); ++d) {
    if (reduced[d]) count *= shape[d];
  }
  return count;
}

Tensor empty_statistic(const Tensor& result) {
  Check("reduction").dtype("a result with a gradient", result.scalar_type(), Accepts::kFloats);
  return empty_result(result.sym_sizes(),
                      result.options().dtype(accumulator_dtype(result.scalar_type())));
}

Reduced sum_meta(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim, OptionalDtype dtype) {
  return converting(Check("sum"), x, dim, keepdim, dtype, sum_dtype(x), Accepts::kReals);
}

Reduced mean_meta(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim, OptionalDtype dtype) {
  return converting(Check("mean"), x, dim, keepdim, dtype, x.scalar_type(), Accepts::kFloats);
}

Reduced logsumexp_meta(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim,
                       OptionalDtype dtype) {
  return converting(Check("logsumexp"), x, dim, keepdim, dtype, float_dtype(x), Accepts::kFloats);
}

Reduced extreme_meta(const Check& check, const Tensor& x, at::OptionalIntArrayRef dim,
                     bool keepdim) {
  return of_something(check, x, dim, keepdim, x.scalar_type());
}

Reduced aminmax_meta(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim) {
  return twice(extreme_meta(Check("aminmax"), x, dim, keepdim));
}

Reduced arg_extreme_meta(const Check& check, const Tensor& x, std::optional<int64_t> dim,
                         bool keepdim) {
  check.that(x.scalar_type() != at::kBool, "x must hold integers or floats, but is bool");
  const auto dims = dim ? at::IntArrayRef(&*dim, 1) : at::IntArrayRef();
  return of_something(check, x, dims, keepdim, at::kLong);
}

Reduced var_mean_meta(const Tensor& x, at::OptionalIntArrayRef dim, const at::Scalar& correction,
                      bool keepdim) {
  constexpr Check check("var_mean");
  check.dtype("x", x.scalar_type(), Accepts::kFloats);
  check.that(
      correction.isSymbolic() || (!correction.isComplex() && std::isfinite(correction.toDouble())),
      "correction must be real and finite, but is ", correction);
  return twice(allocate(check, x.sym_sizes(), dim, keepdim, x.options()));
}

Reduced dot_meta(const Tensor& a, const Tensor& b, int64_t dim) {
  constexpr Check check("dot");
  check.dtype("a", a.scalar_type(), Accepts::kFloats);
  if (b.scalar_type() != a.scalar_type()) {
    check.that(false, "b must have the dtype of a, ", dtype_name(a.scalar_type()), ", but is ",
               dtype_name(b.scalar_type()));
  }
  check.same_device("b", b, "a", a);
  return allocate(check, check.broadcast("a", a, "b", b), dim, /*keepdim=*/false, a.options());
}

Reduced chain_sum_meta(const Tensor& gradient, const Tensor& slope, at::IntArrayRef dims,
                       at::ScalarType dtype) {
  constexpr Check check("_chain_sum");
  check.dtype("slope", slope.scalar_type(), Accepts::kReals);
  check.same_device("slope", slope, "gradient", gradient);
  check.broadcasts_to("slope", slope, "gradient", gradient.sym_sizes());
  return converting(check, gradient, dims, /*keepdim=*/true, dtype, dtype, Accepts::kFloats);
}

TensorTriple token_stats_meta(const Tensor& logits, const Tensor& targets,
                              const Numeric& temperature) {
  constexpr Check check("token_stats");
  check.dtype("logits", logits.scalar_type(), Accepts::kFloats);
  check.that(0 < logits.dim() && logits.dim() < std::ssize(DimSet()),
             "logits must have from 1 to 63 dimensions, but has ", logits.dim());
  check.dtype("targets", targets.scalar_type(), Accepts::kIndices);
  check.same_device("targets", targets, "logits", logits);
  const auto rows = logits.sym_sizes().slice(0, logits.dim() - 1);
  check.same_shape("targets", targets, "logits without its last dimension", rows);
  temperature.check(check, "temperature", logits, "logits");

  const auto options = logits.options().dtype(accumulator_dtype(logits.scalar_type()));
  c10::SymDimVector stacked{kernels::reduce::kStatistics};
  stacked.append(rows.begin(), rows.end());
  return {empty_result(rows, options), empty_result(rows, options), empty_result(stacked, options)};
}

}  // namespace cudacourse::ops
