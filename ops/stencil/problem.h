// Describes tensors to the stencil kernels.
#pragma once

#include "kernels/stencil/stencil.h"
#include "ops/stencil/stencil.h"

namespace cudacourse::ops {

using kernels::stencil::Stencil;

// A window, and what a kernel reads with it.
struct StencilProblem {
  Window window;
  at::ScalarType compute;
  Numeric fill;                  // ready for `compute`
  std::array<Tensor, 3> fields;  // as in a Stencil
  Tensor weights{};
  Tensor column{};
  bool transposed_hold = false;
};

// Weights as a kernel takes them, on the device that they were given on. Transposed ones are a
// copy.
Tensor as_taps(const Tensor& weights, at::ScalarType compute, bool transposed);
kernels::stencil::Taps describe_taps(const Tensor& taps);
bool are_finite(const Tensor& taps);  // for floats on the CPU

Tensor box_weights(int64_t radius, int64_t size, kernels::Boundary boundary, at::ScalarType dtype);

// Steps that end in `shape`. It may replace the fields with copies in a simpler layout.
Stencil describe(StencilProblem& problem, at::IntArrayRef shape, int64_t steps);

Tensor empty_with_padded_rows(at::DimVector shape, const at::TensorOptions& options);

inline at::DimVector concrete(const c10::SymDimVector& shape) {
  return at::DimVector(C10_AS_INTARRAYREF_SLOW(shape));
}

}  // namespace cudacourse::ops
