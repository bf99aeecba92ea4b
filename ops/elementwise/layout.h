// How the operands and the result of an elementwise call lie in memory.
#pragma once

#include <algorithm>

#include "kernels/elementwise/elementwise.h"
#include "ops/common/numeric.h"

namespace cudacourse::ops {

using kernels::elementwise::Map;
using kernels::elementwise::Operand;

template <int N>
using Inputs = std::array<Tensor, static_cast<size_t>(N)>;

// The input whose device the call runs on.
inline const Tensor& on_device(at::TensorList inputs) {
  const auto* found = std::ranges::find_if_not(inputs, is_host_number);
  return found == inputs.end() ? inputs[0] : *found;
}

// Whether all are contiguous, with one shape and device, so that the result is too. Such a call
// skips the symbolic shapes and the dispatched allocation, which are much of a small call's cost.
inline bool are_alike(at::TensorList inputs) {
  return std::ranges::all_of(inputs, [&](const Tensor& input) {
    return input.is_contiguous() && input.sizes() == inputs[0].sizes() &&
           input.device() == inputs[0].device();
  });
}

// A dense tensor whose dimensions lie in memory in the order of the inputs', as torch's would.
Tensor empty_in_order_of(at::TensorList inputs, c10::SymIntArrayRef shape,
                         const at::TensorOptions& options);

// Describes `out` as a function of `inputs`. It may replace an input with a copy, which the caller
// keeps until the launch.
template <int N>
Map<N> describe_map(Inputs<N>& inputs, const Tensor& out);

}  // namespace cudacourse::ops
