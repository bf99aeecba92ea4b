// Stencils: argument checks, and the shapes and dtypes of results.
#include <cmath>

#include "ops/common/dtype.h"
#include "ops/stencil/stencil.h"

namespace cudacourse::ops {
namespace {

using kernels::Boundary;

constexpr int64_t kLargestBoxRadius = 1 << 24;

// `argument` gives the window's sizes.
Window check_window(const Check& check, const char* argument, const Tensor& x,
                    c10::SymIntArrayRef sizes, std::string_view mode, int64_t steps,
                    bool transposed = false) {
  const auto axes = static_cast<int64_t>(sizes.size());
  check.that(x.dim() >= axes, "x must have at least the ", axes, " dimensions of ", argument,
             ", but has ", x.dim());
  Window window{{sizes.begin(), sizes.end()}, parse_mode(check, argument, mode, axes), transposed};
  for (int64_t a = 0; a < axes; ++a) {
    check.sizes(sizes[a].sym_ge(1), argument, " must not be empty, but has shape ", sizes);
    if (window.boundaries[a] != Boundary::kValid || transposed || steps == 0) continue;
    const auto size = x.sym_size(a - axes);
    // size > steps * (window - 1), without the product, which could overflow.
    check.sizes(
        size.sym_ge(1) & (sizes[a] - 1).sym_le((size - 1) / steps),
        "mode 'valid' needs weights that fit inside x at every step, but the window has shape ",
        sizes, ", x has shape ", x.sym_sizes(), " and steps is ", steps);
  }
  return window;
}

void check_rank(const Check& check, const char* argument, size_t count, const char* things) {
  check.that(1 <= count && count <= 3, argument, " must have 1, 2 or 3 ", things, ", but has ",
             count);
}

Window check_sizes(const Check& check, const Tensor& x, at::IntArrayRef size, std::string_view mode,
                   const Numeric& value) {
  check_rank(check, "size", size.size(), "entries");
  value.check(check, "value", x);
  check.that(std::ranges::min(size) >= 1, "size must be at least 1, but is ", size);
  return check_window(check, "size", x, c10::SymDimVector(size.begin(), size.end()), mode, 1);
}

void check_weights(const Check& check, const Tensor& x, const Tensor& weights) {
  check.dtype("x", x.scalar_type(), Accepts::kFloats);
  check.dtype("weights", weights.scalar_type(), Accepts::kReals);
  check.host_or_same_device("weights", weights, "x", x);
}

// For an integer `x`. It returns the number that bounds the fill value.
double integer_fill(const Check& check, const Tensor& x, const Numeric& value) {
  if (value.tensor.defined()) {
    check.that(value.tensor.dtype() == x.dtype(),
               "value must be an integer, or a tensor of the dtype of x, ",
               dtype_name(x.scalar_type()), ", but is one of ",
               dtype_name(value.tensor.scalar_type()));
  }
  if (value.number.isSymInt()) return 0;  // checked when the trace runs
  const double fill = value.number.toDouble();
  check.that(
      !value.number.isFloatingPoint() || (fill == std::trunc(fill) && std::abs(fill) < 0x1p63),
      "value must be an integer for x of dtype ", dtype_name(x.scalar_type()), ", but is ", fill);
  return fill;
}

void check_integer_box(const Check& check, const Tensor& x, at::IntArrayRef radius,
                       const Window& window, const Numeric& value) {
  const double fill = integer_fill(check, x, value);
  if (result_dtype(x) != at::kInt) return;
  double largest = x.scalar_type() == at::kByte ? UINT8_MAX : -INT8_MIN;
  if (x.scalar_type() == at::kBool) largest = 1;
  if (std::ranges::count(window.boundaries, Boundary::kConstant) > 0)
    largest = std::max(largest, std::abs(fill));
  for (const int64_t r : radius) largest *= static_cast<double>(2 * r + 1);
  check.that(largest <= INT32_MAX, "radius must keep the sums of ", dtype_name(x.scalar_type()),
             " within int32, but is ", radius, " with value ", fill,
             "; convert x to int32 for sums in int64");
}

}  // namespace

c10::SymDimVector Window::shape_after(const Tensor& x, int64_t steps) const {
  c10::SymDimVector shape(x.sym_sizes().begin(), x.sym_sizes().end());
  for (size_t a = 0; a < sizes.size(); ++a) {
    if (boundaries[a] != Boundary::kValid) continue;
    c10::SymInt& size = shape[shape.size() - sizes.size() + a];
    size = size + (sizes[a] - 1) * (transposed ? steps : -steps);
  }
  return shape;
}

Window Window::part(size_t first, size_t count) const {
  return {{sizes.begin() + first, sizes.begin() + first + count},
          {boundaries.begin() + first, boundaries.begin() + first + count},
          transposed};
}

at::ScalarType compute_dtype(const Tensor& x) {
  return x.element_size() == 1 ? at::kInt : accumulator_dtype(x.scalar_type());
}

at::ScalarType comparing_dtype(const Tensor& x) {
  if (x.is_complex()) return at::kDouble;  // a Candidate, whose key is that
  return x.element_size() <= 4 && !x.is_floating_point() ? at::kInt : compute_dtype(x);
}

at::ScalarType result_dtype(const Tensor& x) {
  return x.is_floating_point() ? x.scalar_type() : compute_dtype(x);
}

Tensor empty_after(const Window& window, const Tensor& x, int64_t steps) {
  return empty_result(window.shape_after(x, steps), x.options().dtype(result_dtype(x)));
}

Window check_stencil(bool transposed, const Tensor& x, const Tensor& weights, std::string_view mode,
                     const Numeric& value, const Tensor& source, const Tensor& hold,
                     int64_t steps) {
  const Check check(transposed ? "_stencil_adjoint" : "stencil");
  check_weights(check, x, weights);
  value.check(check, "value", x);
  check_rank(check, "weights", weights.dim(), "dimensions");
  check.that(steps >= 0, "steps must be at least 0, but is ", steps);
  Window window = check_window(check, "weights", x, weights.sym_sizes(), mode, steps, transposed);
  const auto check_field = [&](const char* argument, const Tensor& field, Accepts accepts) {
    if (!field.defined()) return;
    check.that(std::ranges::count(window.boundaries, Boundary::kValid) == 0, argument,
               " needs a mode that keeps the shape of x, but mode is '", mode, "'");
    check.dtype(argument, field.scalar_type(), accepts);
    check.same_device(argument, field, "x", x);
    check.broadcasts_to(argument, field, "x", x.sym_sizes());
  };
  check_field("source", source, Accepts::kReals);
  check_field("hold", hold, Accepts::kBool);
  return window;
}

Window check_separable(bool transposed, const Tensor& x, at::TensorList weights,
                       std::string_view mode, const Numeric& value) {
  const Check check(transposed ? "_separable_adjoint" : "separable_stencil");
  value.check(check, "value", x);
  check_rank(check, "weights", weights.size(), "tensors");
  c10::SymDimVector sizes;
  for (const Tensor& axis : weights) {
    check_weights(check, x, axis);
    check.that(axis.dim() == 1, "weights must each have 1 dimension, but one has ", axis.dim());
    sizes.push_back(axis.sym_size(0));
  }
  return check_window(check, "weights", x, sizes, mode, 1, transposed);
}

Window check_box_sum(bool transposed, const Tensor& x, at::IntArrayRef radius,
                     std::string_view mode, const Numeric& value) {
  const Check check(transposed ? "_box_sum_adjoint" : "box_sum");
  check.dtype("x", x.scalar_type(), transposed ? Accepts::kFloats : Accepts::kReals);
  check_rank(check, "radius", radius.size(), "entries");
  value.check(check, "value", x);
  c10::SymDimVector sizes;
  for (const int64_t r : radius) {
    check.that(0 <= r && r <= kLargestBoxRadius, "radius must be from 0 to ", kLargestBoxRadius,
               ", but is ", radius);
    sizes.emplace_back(2 * r + 1);
  }
  Window window = check_window(check, "radius", x, sizes, mode, 1, transposed);
  if (!x.is_floating_point()) check_integer_box(check, x, radius, window, value);
  return window;
}

Window check_extreme(bool is_min, const Tensor& x, at::IntArrayRef size, std::string_view mode,
                     const Numeric& value) {
  const Check check(extreme_name(is_min));
  check.dtype("x", x.scalar_type(), Accepts::kReals);
  Window window = check_sizes(check, x, size, mode, value);
  if (x.is_floating_point()) return window;
  integer_fill(check, x, value);
  if (value.number.isSymbolic()) return window;
  const int64_t fill = value.number.toLong();
  Types::integers(to_dtype(x.scalar_type()), [&]<class T>() {
    check.that(cast<int64_t>(cast<T>(fill)) == fill, "value must fit the dtype of x, ",
               dtype_name(x.scalar_type()), ", but is ", fill);
  });
  return window;
}

Window check_take(const Tensor& values, const Tensor& x, at::IntArrayRef size,
                  std::string_view mode, const Numeric& value, bool transposed) {
  constexpr Check check("_take_at_extremes");
  check.dtype("x", x.scalar_type(), Accepts::kFloats);
  check.dtype("values", values.scalar_type(), Accepts::kFloats);
  check.same_device("values", values, "x", x);
  Window window = check_sizes(check, x, size, mode, value);
  check.same_shape("values", values, transposed ? "the output" : "x",
                   window.shape_after(x, transposed ? 1 : 0));
  return window;
}

Window check_weight_gradient(const Tensor& x, const Tensor& gradient, c10::SymIntArrayRef window,
                             std::string_view mode) {
  constexpr Check check("_stencil_weight_gradient");
  check.dtype("x", x.scalar_type(), Accepts::kFloats);
  check_rank(check, "window", window.size(), "entries");
  Window checked = check_window(check, "window", x, window, mode, 1);
  check.dtype("gradient", gradient.scalar_type(), Accepts::kFloats);
  check.same_device("gradient", gradient, "x", x);
  check.same_shape("gradient", gradient, "the output", checked.shape_after(x));
  return checked;
}

}  // namespace cudacourse::ops
