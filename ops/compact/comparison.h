// select_if's comparison of a tensor with a number.
#pragma once

#include <string_view>

#include "kernels/compact/criterion.h"
#include "ops/common/checks.h"

namespace cudacourse::ops {

// Checks the arguments, and returns the test of an element's bits that means `x cmp value`.
kernels::Criterion to_criterion(const Tensor& x, std::string_view cmp, const at::Scalar& value);

// The same comparison as a mask, for the derivatives. `x` holds floats.
Tensor to_mask(const Tensor& x, std::string_view cmp, const at::Scalar& value);

}  // namespace cudacourse::ops
