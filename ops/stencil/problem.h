// Describes tensors to the stencil kernels.
#pragma once

#include "kernels/stencil/slide.h"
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

// Gives a problem axis `a` of a window alone. The axes after that one become a single row.
StencilProblem along_axis(const Window& window, int64_t a, StencilProblem problem);

// A sliding window far longer than its axis meets the same cells many times over. This shortens it,
// and returns how often a sum then lacks a whole period, or else a cell beyond each end.
constexpr int64_t kLongestKeptWindow = 129;
int64_t shorten(kernels::stencil::Axis& axis, kernels::stencil::Combine combine);
int64_t period_of(const kernels::stencil::Axis& axis);  // 0 if it does not repeat

// A fill value that is ready, times a whole number, and ready for `compute`.
Numeric times(const Numeric& fill, int64_t factor, at::ScalarType compute);

// Steps that end in `shape`. It may replace the fields with copies in a simpler layout.
Stencil describe(StencilProblem& problem, at::IntArrayRef shape, int64_t steps);

Tensor empty_with_padded_rows(at::DimVector shape, const at::TensorOptions& options);

inline at::DimVector concrete(const c10::SymDimVector& shape) {
  return at::DimVector(C10_AS_INTARRAYREF_SLOW(shape));
}

}  // namespace cudacourse::ops
