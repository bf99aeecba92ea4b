// Scans: schemas, checks, result shapes and the public functions.
#include <ATen/ops/empty.h>
#include <cudacourse/cudacourse.h>

#include "ops/common/dtype.h"
#include "ops/common/library.h"
#include "ops/scan/scan.h"

namespace cudacourse {
namespace ops {

Tensor cumsum_meta(const Tensor& x, int64_t dim, const OptionalTensor& offsets, bool /*exclusive*/,
                   bool /*reverse*/, std::optional<at::ScalarType> dtype) {
  constexpr Check check("cumsum");
  check.dtype("x", x.scalar_type(), Accepts::kReals);
  const auto result = dtype.value_or(sum_dtype(x));
  check.that(result != at::kBool, "dtype must be an integer or float type, but is bool");
  check.dtype("dtype", result, Accepts::kReals);
  check.dim(dim, x.dim());
  if (const Tensor starts = or_undefined(offsets); starts.defined()) {
    check.indices("offsets", starts);
    check.same_device("offsets", starts, "x", x);
  }
  return at::empty_symint(x.sym_sizes(), x.options().dtype(result));
}

Tensor linear_scan_meta(const Tensor& a, const Tensor& b, int64_t dim,
                        const OptionalTensor& initial, bool /*reverse*/) {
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
  return at::empty_symint(b.sym_sizes(), b.options().dtype(dtype));
}

Tensor chain_scan(const Tensor& a, const Tensor& b, int64_t dim, const OptionalTensor& initial,
                  bool reverse) {
  static const auto op = find_operator<decltype(chain_scan)>("cudacourse::_chain_scan");
  return op.call(a, b, dim, initial, reverse);
}

TORCH_LIBRARY_FRAGMENT(cudacourse, m) {
  define(m,
         "cumsum(Tensor x, int dim, Tensor? offsets=None, *, bool exclusive=False, "
         "bool reverse=False, ScalarType? dtype=None) -> Tensor");
  define(m,
         "linear_scan(Tensor a, Tensor b, int dim, Tensor? initial=None, *, bool reverse=False) "
         "-> Tensor");
  define(m,
         "_chain_scan(Tensor a, Tensor b, int dim, Tensor? initial=None, *, bool reverse=False) "
         "-> Tensor");
}

TORCH_LIBRARY_IMPL(cudacourse, Meta, m) {
  m.impl("cumsum", TORCH_FN(cumsum_meta));
  m.impl("linear_scan", TORCH_FN(linear_scan_meta));
  m.impl("_chain_scan", TORCH_FN(linear_scan_meta));
}

}  // namespace ops

at::Tensor cumsum(const at::Tensor& x, int64_t dim, const std::optional<at::Tensor>& offsets,
                  bool exclusive, bool reverse, std::optional<at::ScalarType> dtype) {
  static const auto op = ops::find_operator<decltype(cumsum)>("cudacourse::cumsum");
  return op.call(x, dim, offsets, exclusive, reverse, dtype);
}

at::Tensor linear_scan(const at::Tensor& a, const at::Tensor& b, int64_t dim,
                       const std::optional<at::Tensor>& initial, bool reverse) {
  static const auto op = ops::find_operator<decltype(linear_scan)>("cudacourse::linear_scan");
  return op.call(a, b, dim, initial, reverse);
}

}  // namespace cudacourse
