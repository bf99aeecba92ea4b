// What the files of the reductions share. Each meta function checks its arguments and allocates the
// results.
#pragma once

#include <bitset>

#include "ops/common/numeric.h"

namespace cudacourse::ops {

using DimSet = std::bitset<64>;

// Checks `dim`. None and [] both stand for every dimension.
DimSet reduced_dims(const Check& check, at::OptionalIntArrayRef dim, int64_t rank);

// How many elements each result covers.
c10::SymInt count_reduced(c10::SymIntArrayRef shape, DimSet reduced);
void check_not_empty(const Check& check, const Tensor& x, DimSet reduced);

// With `size` in the place of each reduced dimension, or without them.
c10::SymDimVector reduced_shape(c10::SymIntArrayRef shape, DimSet reduced, bool keepdim,
                                const c10::SymInt& size = 1);

// Results, and the dimensions that each of their elements covers.
struct Reduced {
  std::array<Tensor, 4> results;  // in the order of the functor's; undefined where not wanted
  DimSet dims;
};

// Room for a number that the gradient of `result` needs. It is not rounded to a half type.
Tensor empty_statistic(const Tensor& result);

Reduced sum_meta(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim, OptionalDtype dtype);
Reduced mean_meta(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim, OptionalDtype dtype);
Reduced logsumexp_meta(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim,
                       OptionalDtype dtype);
Reduced extreme_meta(const Check& check, const Tensor& x, at::OptionalIntArrayRef dim,
                     bool keepdim);
Reduced aminmax_meta(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim);
Reduced arg_extreme_meta(const Check& check, const Tensor& x, std::optional<int64_t> dim,
                         bool keepdim);
Reduced var_mean_meta(const Tensor& x, at::OptionalIntArrayRef dim, const at::Scalar& correction,
                      bool keepdim);
Reduced dot_meta(const Tensor& a, const Tensor& b, int64_t dim);
Reduced chain_sum_meta(const Tensor& gradient, const Tensor& slope, at::IntArrayRef dims,
                       at::ScalarType dtype);

// The log-probabilities, the entropies, and the statistics of kernels/reduce/tokens.h.
TensorTriple token_stats_meta(const Tensor& logits, const Tensor& targets,
                              const Numeric& temperature);

// When a derivative is wanted, a reduction runs as one of these. They give its results and then
// what its gradient needs: each extreme's ties, the unrounded mean, or the Value of a LogSumExp.
using TensorQuad = std::tuple<Tensor, Tensor, Tensor, Tensor>;
TensorPair amin_forward(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim);
TensorPair amax_forward(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim);
TensorQuad aminmax_forward(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim);
TensorTriple var_mean_forward(const Tensor& x, at::OptionalIntArrayRef dim,
                              const at::Scalar& correction, bool keepdim);
TensorTriple logsumexp_forward(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim,
                               OptionalDtype dtype, bool keeps_excess = false);
// If there is a tensor, it replaces the number.
TensorTriple token_stats_forward(const Tensor& logits, const Tensor& targets,
                                 const OptionalTensor& stored_temperature,
                                 const at::Scalar& temperature, int64_t ignore_index);

// For the operators that come as a pair of least and greatest.
enum class End : uint8_t { kMin, kMax };

constexpr Check extreme_check(End end) {
  return Check(end == End::kMin ? "amin" : "amax");
}

constexpr Check arg_extreme_check(End end) {
  return Check(end == End::kMin ? "argmin" : "argmax");
}

}  // namespace cudacourse::ops
