// Scans: argument checks, result types and result shapes.
#include "ops/common/dtype.h"
#include "ops/scan/scan.h"

namespace cudacourse::ops {

Tensor running_meta(const Check& check, const Tensor& x, int64_t dim, const OptionalTensor& offsets,
                    OptionalDtype dtype) {
  check.dtype("x", x.scalar_type(), Accepts::kReals);
  const auto result = dtype.value_or(sum_dtype(x));
  check.that(result != at::kBool, "dtype must be an integer or float type, but is bool");
  check.dtype("dtype", result, Accepts::kReals);
  check.dim(dim, x.dim());
  if (const Tensor starts = or_undefined(offsets); starts.defined()) {
    check.indices("offsets", starts);
    check.same_device("offsets", starts, "x", x);
  }
  return empty_result(x.sym_sizes(), x.options().dtype(result));
}

Tensor linear_scan_meta(const Tensor& a, const Tensor& b, int64_t dim,
                        const OptionalTensor& initial) {
  constexpr Check check("linear_scan");
  check.dtype("a", a.scalar_type(), Accepts::kFloats);
  check.dtype("b", b.scalar_type(), Accepts::kFloats);
  check.same_device("b", b, "a", a);
  check.broadcasts_to("a", a, "b", b.sym_sizes());
  dim = check.dim(dim, b.dim());
  // As in torch, a 0-dim tensor does not widen one that has dimensions.
  const bool widens = a.dim() > 0 || b.dim() == 0;
  auto dtype = widens ? c10::promoteTypes(a.scalar_type(), b.scalar_type()) : b.scalar_type();
  if (const Tensor start = or_undefined(initial); start.defined()) {
    check.dtype("initial", start.scalar_type(), Accepts::kFloats);
    check.same_device("initial", start, "b", b);
    c10::SymDimVector lines(b.sym_sizes().begin(), b.sym_sizes().end());
    if (b.dim() > 0) lines.erase(lines.begin() + dim);
    check.same_shape("initial", start, "b without dim", lines);
    // Even a 0-dim `initial` widens, or a state fed back from call to call would be rounded.
    dtype = c10::promoteTypes(dtype, start.scalar_type());
  }
  return empty_result(b.sym_sizes(), b.options().dtype(dtype));
}

}  // namespace cudacourse::ops
