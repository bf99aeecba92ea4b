// Scans: schemas, autocast rules and the public functions.
#include <cudacourse/cudacourse.h>

#include "ops/common/library.h"
#include "ops/scan/scan.h"

namespace cudacourse {
namespace ops {

Tensor chain_scan(const Tensor& a, const Tensor& b, int64_t dim, const OptionalTensor& initial,
                  const OptionalTensor& offsets, bool reverse, OptionalDtype dtype) {
  return call<"_chain_scan">(a, b, dim, initial, offsets, reverse, dtype);
}

Tensor scan_backward(const Tensor& gradient, const Tensor& x, const Tensor& y, int64_t dim,
                     const OptionalTensor& offsets, bool reverse, std::string_view kind) {
  return call<"_scan_backward">(gradient, x, y, dim, offsets, reverse, kind);
}

TensorTriple linear_scan_backward(const Tensor& gradient, const Tensor& a, const OptionalTensor& y,
                                  int64_t dim, const OptionalTensor& initial,
                                  const OptionalTensor& offsets, bool reverse, OptionalDtype of_b,
                                  bool of_initial) {
  return call<"_linear_scan_backward", TensorTriple>(gradient, a, y, dim, initial, offsets, reverse,
                                                     of_b, of_initial);
}

TORCH_LIBRARY_FRAGMENT(cudacourse, m) {
  for (const char* schema : {
           "cumsum(Tensor x, int dim, Tensor? offsets=None, *, bool exclusive=False, bool "
           "reverse=False, ScalarType? dtype=None) -> Tensor",
           "cumprod(Tensor x, int dim, Tensor? offsets=None, *, bool reverse=False, ScalarType? "
           "dtype=None) -> Tensor",
           "logcumsumexp(Tensor x, int dim, Tensor? offsets=None, *, bool reverse=False, "
           "ScalarType? dtype=None) -> Tensor",
           "cummax(Tensor x, int dim, Tensor? offsets=None, *, bool reverse=False) -> (Tensor "
           "values, Tensor indices)",
           "cummin(Tensor x, int dim, Tensor? offsets=None, *, bool reverse=False) -> (Tensor "
           "values, Tensor indices)",
           "linear_scan(Tensor a, Tensor b, int dim, Tensor? initial=None, Tensor? offsets=None, "
           "*, bool reverse=False, ScalarType? dtype=None) -> Tensor",
           "_chain_scan(Tensor a, Tensor b, int dim, Tensor? initial=None, Tensor? offsets=None, "
           "*, bool reverse=False, ScalarType? dtype=None) -> Tensor",
           "_scan_backward(Tensor gradient, Tensor x, Tensor y, int dim, Tensor? offsets, bool "
           "reverse, str kind) -> Tensor",
           "_linear_scan_backward(Tensor gradient, Tensor a, Tensor? y, int dim, Tensor? initial, "
           "Tensor? offsets, bool reverse, ScalarType? of_b, bool of_initial) -> (Tensor, Tensor, "
           "Tensor)",
       }) {
    define(m, schema);
  }
}

TORCH_LIBRARY_IMPL(cudacourse, AutocastCUDA, m) {
  m.impl("cumsum", autocast_to_float32());
  m.impl("cumprod", autocast_to_float32());
}

}  // namespace ops

at::Tensor cumsum(const at::Tensor& x, int64_t dim, const std::optional<at::Tensor>& offsets,
                  bool exclusive, bool reverse, std::optional<at::ScalarType> dtype) {
  return ops::call<"cumsum">(x, dim, offsets, exclusive, reverse, dtype);
}

at::Tensor cumprod(const at::Tensor& x, int64_t dim, const std::optional<at::Tensor>& offsets,
                   bool reverse, std::optional<at::ScalarType> dtype) {
  return ops::call<"cumprod">(x, dim, offsets, reverse, dtype);
}

at::Tensor logcumsumexp(const at::Tensor& x, int64_t dim, const std::optional<at::Tensor>& offsets,
                        bool reverse, std::optional<at::ScalarType> dtype) {
  return ops::call<"logcumsumexp">(x, dim, offsets, reverse, dtype);
}

std::tuple<at::Tensor, at::Tensor> cummax(const at::Tensor& x, int64_t dim,
                                          const std::optional<at::Tensor>& offsets, bool reverse) {
  return ops::call<"cummax", ops::TensorPair>(x, dim, offsets, reverse);
}

std::tuple<at::Tensor, at::Tensor> cummin(const at::Tensor& x, int64_t dim,
                                          const std::optional<at::Tensor>& offsets, bool reverse) {
  return ops::call<"cummin", ops::TensorPair>(x, dim, offsets, reverse);
}

at::Tensor linear_scan(const at::Tensor& a, const at::Tensor& b, int64_t dim,
                       const std::optional<at::Tensor>& initial, bool reverse,
                       const std::optional<at::Tensor>& offsets,
                       std::optional<at::ScalarType> dtype) {
  return ops::call<"linear_scan">(a, b, dim, initial, offsets, reverse, dtype);
}

}  // namespace cudacourse
