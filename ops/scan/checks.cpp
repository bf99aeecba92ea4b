// Scans: argument checks, result types and result shapes.
#include "ops/common/numeric.h"
#include "ops/scan/scan.h"

namespace cudacourse::ops {
namespace {

void check_alike(const Check& check, const char* argument, const Tensor& x,
                 const Tensor& gradient) {
  check.dtype(argument, x.scalar_type(), Accepts::kFloats);
  check.same_device(argument, x, "gradient", gradient);
  check.same_shape(argument, x, "gradient", gradient.sym_sizes());
}

// Returns the dtype that the three promote to.
at::ScalarType check_recurrence(const Check& check, const Tensor& a, const Tensor& b, int64_t dim,
                                const OptionalTensor& initial, const OptionalTensor& offsets) {
  check.dtype("a", a.scalar_type(), Accepts::kFloats);
  check.dtype("b", b.scalar_type(), Accepts::kFloats);
  if (is_host_number(a)) {
    check.host_or_same_device("a", a, "b", b);
  } else {
    check.same_device("b", b, "a", a);
  }
  check.broadcasts_to("a", a, "b", b.sym_sizes());
  check.dim(dim, b.dim());
  check.indices_beside("offsets", offsets, "b", b);
  // As in torch, a 0-dim tensor does not widen one that has dimensions.
  const bool widens = a.dim() > 0 || b.dim() == 0;
  const auto dtype = widens ? c10::promoteTypes(a.scalar_type(), b.scalar_type()) : b.scalar_type();
  const Tensor start = or_undefined(initial);
  if (!start.defined()) return dtype;
  check.dtype("initial", start.scalar_type(), Accepts::kFloats);
  check.same_device("initial", start, "b", b);
  check.broadcasts_to("initial", start, "b without dim", shape_of_lines(b, dim));
  // Even a 0-dim `initial` widens, or a state fed back from call to call would be rounded.
  return c10::promoteTypes(dtype, start.scalar_type());
}

}  // namespace

c10::SymDimVector shape_of_lines(const Tensor& x, int64_t dim, bool keepdim) {
  c10::SymDimVector shape(x.sym_sizes().begin(), x.sym_sizes().end());
  if (x.dim() == 0) return shape;
  auto* place = shape.begin() + at::maybe_wrap_dim(dim, x.dim());
  *place = 1;
  if (!keepdim) shape.erase(place);
  return shape;
}

Tensor running_meta(const Check& check, const Tensor& x, int64_t dim, const OptionalTensor& offsets,
                    at::ScalarType dtype) {
  check.dtype("x", x.scalar_type(), Accepts::kReals);
  check.dtype("dtype", dtype, Accepts::kReals);
  check.dim(dim, x.dim());
  check.indices_beside("offsets", offsets, "x", x);
  return empty_result(x.sym_sizes(), x.options().dtype(dtype));
}

Tensor linear_scan_meta(const Tensor& a, const Tensor& b, int64_t dim,
                        const OptionalTensor& initial, const OptionalTensor& offsets,
                        OptionalDtype dtype) {
  constexpr Check check("linear_scan");
  const auto result = dtype.value_or(check_recurrence(check, a, b, dim, initial, offsets));
  check.dtype("dtype", result, Accepts::kFloats);
  return empty_result(b.sym_sizes(), b.options().dtype(result));
}

Tensor scan_backward_meta(const Tensor& gradient, const Tensor& x, const Tensor& y, int64_t dim,
                          const OptionalTensor& offsets) {
  constexpr Check check("_scan_backward");
  check.dtype("gradient", gradient.scalar_type(), Accepts::kFloats);
  check_alike(check, "x", x, gradient);
  check_alike(check, "y", y, gradient);
  return running_meta(check, x, dim, offsets, x.scalar_type());
}

std::array<Tensor, 3> linear_scan_backward_meta(const Tensor& gradient, const Tensor& a,
                                                const OptionalTensor& y, int64_t dim,
                                                const OptionalTensor& initial,
                                                const OptionalTensor& offsets, OptionalDtype of_b,
                                                bool of_initial) {
  constexpr Check check("_linear_scan_backward");
  check_recurrence(check, a, gradient, dim, initial, offsets);
  check.that(dim < 0, "dim must count from the end");
  const auto whole = [&](at::ScalarType dtype) {
    check.dtype("each dtype", dtype, Accepts::kFloats);
    return empty_result(gradient.sym_sizes(), gradient.options().dtype(dtype));
  };
  const auto sums = [&] {
    return empty_result(shape_of_lines(gradient, dim, /*keepdim=*/true),
                        gradient.options().dtype(accumulator_dtype(gradient.scalar_type())));
  };
  std::array<Tensor, 3> outs;
  if (of_b) outs[0] = whole(*of_b);
  if (const Tensor result = or_undefined(y); result.defined()) {
    check_alike(check, "y", result, gradient);
    outs[1] = varies_along(a, dim) ? whole(a.scalar_type()) : sums();
  }
  if (of_initial) outs[2] = sums();
  return outs;
}

}  // namespace cudacourse::ops
