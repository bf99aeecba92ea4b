// select_if's comparison of a tensor with a number.
#pragma once

#include <string_view>

#include "kernels/compact/comparison.h"
#include "ops/common/numeric.h"

namespace cudacourse::ops {

// Checks the arguments of select_if.
kernels::compact::Comparison check_comparison(const Tensor& x, std::string_view cmp,
                                              const Numeric& value);

// The test of an element's bits that means `x cmp value`, for a value that the host has.
kernels::compact::Criterion to_criterion(const Tensor& x, kernels::compact::Comparison cmp,
                                         const Numeric& value = {});

// The same comparison as a mask, for the derivatives. `x` holds floats.
Tensor to_mask(const Tensor& x, std::string_view cmp, const Numeric& value);

}  // namespace cudacourse::ops
