// What the files of the stencil operators share: their checks, and the derivatives as functions.
#pragma once

#include <string_view>

#include "ops/common/modes.h"
#include "ops/common/numeric.h"

namespace cudacourse::ops {

// A stencil whose steps apply the transposed correlation, with a fill value of zero.
Tensor stencil_adjoint(const Tensor& gradient, const Tensor& weights, std::string_view mode,
                       const OptionalTensor& source = std::nullopt,
                       const OptionalTensor& hold = std::nullopt, int64_t steps = 1);
// Either kind of step with `hold` transposed: held points spread nothing, and add what reaches them
// to their value.
Tensor stencil_transposed_hold(const Tensor& x, const Tensor& weights, std::string_view mode,
                               const Tensor& hold, bool transposed, int64_t steps);
Tensor separable_adjoint(const Tensor& gradient, at::TensorList weights, std::string_view mode);
Tensor box_sum_adjoint(const Tensor& gradient, at::IntArrayRef radius, std::string_view mode);
// For each window of `x`, the one of `values` that lies at its first extreme, or 0 if that is the
// fill value. Transposed, it adds each of `values` to that place.
Tensor take_at_extremes(const Tensor& values, const Tensor& x, at::IntArrayRef size,
                        std::string_view mode, const at::Scalar& number,
                        const OptionalTensor& stored, bool is_min, bool transposed);

constexpr const char* extreme_name(bool is_min) {
  return is_min ? "minimum_filter" : "maximum_filter";
}

// For one step without source or hold. It is on the device of `x`, in the dtype that the stencil
// computes in.
Tensor stencil_weight_gradient(const Tensor& x, const Tensor& gradient, c10::SymIntArrayRef window,
                               std::string_view mode, double value);

// Which parts of a step are transposed.
struct Form {
  bool transposed = false;       // the correlation
  bool transposed_hold = false;  // `hold`
};

// What the arguments say about the axes of a window, outermost first.
struct Window {
  c10::SymDimVector sizes;
  Boundaries boundaries;
  bool transposed = false;

  c10::SymDimVector shape_after(const Tensor& x, int64_t steps = 1) const;
  Window part(size_t first, size_t count) const;
};

// These check the arguments. `transposed` picks the adjoint operator.
Window check_stencil(bool transposed, const Tensor& x, const Tensor& weights, std::string_view mode,
                     const Numeric& value, const Tensor& source, const Tensor& hold, int64_t steps);
Window check_separable(bool transposed, const Tensor& x, at::TensorList weights,
                       std::string_view mode, const Numeric& value);
Window check_box_sum(bool transposed, const Tensor& x, at::IntArrayRef radius,
                     std::string_view mode, const Numeric& value);
Window check_extreme(bool is_min, const Tensor& x, at::IntArrayRef size, std::string_view mode,
                     const Numeric& value);
Window check_take(const Tensor& values, const Tensor& x, at::IntArrayRef size,
                  std::string_view mode, const Numeric& value, bool transposed);
Window check_weight_gradient(const Tensor& x, const Tensor& gradient, c10::SymIntArrayRef window,
                             std::string_view mode);

// A result with its shape and dtype, for when nothing runs.
Tensor empty_after(const Window& window, const Tensor& x, int64_t steps = 1);

// The dtype that a stencil on `x` computes in, and that of its result.
at::ScalarType compute_dtype(const Tensor& x);
at::ScalarType result_dtype(const Tensor& x);
// The one in which its extremes are found.
at::ScalarType comparing_dtype(const Tensor& x);

}  // namespace cudacourse::ops
