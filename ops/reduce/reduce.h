// The reductions' checks. Each meta function checks its arguments and allocates the results.
#pragma once

#include <bitset>

#include "ops/common/checks.h"

namespace cudacourse::ops {

using DimSet = std::bitset<64>;

// Checks `dim`. None and [] both stand for every dimension.
DimSet reduced_dims(const Check& check, at::OptionalIntArrayRef dim, int64_t rank);

// How many elements each result covers.
c10::SymInt count_reduced(c10::SymIntArrayRef shape, DimSet reduced);

// Results, and the dimensions that each of their elements covers.
struct Reduced {
  Tensor first;
  Tensor second;
  DimSet dims;
};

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

// For the operators that come as a pair of least and greatest.
enum class End : uint8_t { kMin, kMax };

constexpr Check extreme_check(End end) {
  return Check(end == End::kMin ? "amin" : "amax");
}

constexpr Check arg_extreme_check(End end) {
  return Check(end == End::kMin ? "argmin" : "argmax");
}

}  // namespace cudacourse::ops
