// What the files of the selections share.
#pragma once

#include "kernels/selection/sampling.h"
#include "ops/reduce/reduce.h"

namespace cudacourse::ops {

using kernels::selection::Sampling;
using kernels::selection::Selection;

// The medians of several dimensions, without indices.
Tensor median_over(const Tensor& x, at::OptionalIntArrayRef dims, bool keepdim, bool skips_nan);

// When a derivative is wanted, a quantile runs as this, for a 1-D `q`. Each result lies between two
// elements. This gives the results, the gaps between those elements, their two row-major indices
// within the line, and the weight of the second. `single_ranks` rounds ranks to float32 first.
using QuantileParts = std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor>;
QuantileParts quantile_forward(const Tensor& x, const Tensor& q, at::OptionalIntArrayRef dim,
                               std::string_view interpolation, bool skips_nan,
                               bool single_ranks = false);

constexpr Check median_check(bool skips_nan) {
  return Check(skips_nan ? "nanmedian" : "median");
}

constexpr Check quantile_check(bool skips_nan) {
  return Check(skips_nan ? "nanquantile" : "quantile");
}

// A call that has been checked, with room for its results.
struct SelectionCall {
  // Of an `x` that is not empty. It points into the tensors here, and may replace `x` by a copy.
  Selection describe();

  Tensor empty_like_values(at::ScalarType dtype) const {
    return empty_result(values.sym_sizes(), x.options().dtype(dtype));
  }

  Tensor x;
  DimSet dims;
  Selection wanted;  // what kind of results, but not yet where
  Tensor levels{};
  Tensor values{};
  Tensor indices{};  // these four are undefined where they are not wanted
  Tensor gaps{};
  Tensor upper_indices{};
  Tensor weights{};
};

SelectionCall topk_meta(const Tensor& x, const c10::SymInt& k, int64_t dim, bool largest);
SelectionCall kthvalue_meta(const Tensor& x, const c10::SymInt& k, int64_t dim, bool keepdim);
SelectionCall median_meta(const Tensor& x, at::OptionalIntArrayRef dims, bool keepdim,
                          bool skips_nan, bool has_indices);
SelectionCall quantile_meta(const Tensor& x, const Numeric& q, at::OptionalIntArrayRef dims,
                            bool keepdim, std::string_view interpolation, bool skips_nan);

// Likewise. The tensors and the numbers are in the order of kernels::selection::Setting.
struct SamplingCall {
  Sampling describe();

  Tensor logits;
  std::array<Tensor, kernels::selection::kSettings> given;
  std::array<double, kernels::selection::kSettings> numbers;
  Tensor tokens{};
};

void sample_meta(SamplingCall& call);

}  // namespace cudacourse::ops
