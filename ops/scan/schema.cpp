// Scans: schemas, autocast rules and the public functions.
#include <cudacourse/cudacourse.h>

#include "ops/common/library.h"
#include "ops/scan/scan.h"

namespace cudacourse {
namespace ops {

Tensor chain_scan(const Tensor& a, const Tensor& b, int64_t dim, const OptionalTensor& initial,
                  bool reverse) {
  return call<"_chain_scan">(a, b, dim, initial, reverse);
}

TORCH_LIBRARY_FRAGMENT(cudacourse, m) {
  define(m,
         "cumsum(Tensor x, int dim, Tensor? offsets=None, *, bool exclusive=False, "
         "bool reverse=False, ScalarType? dtype=None) -> Tensor");
  define(m,
         "cumprod(Tensor x, int dim, Tensor? offsets=None, *, bool reverse=False, "
         "ScalarType? dtype=None) -> Tensor");
  define(m,
         "linear_scan(Tensor a, Tensor b, int dim, Tensor? initial=None, *, bool reverse=False) "
         "-> Tensor");
  define(m,
         "_chain_scan(Tensor a, Tensor b, int dim, Tensor? initial=None, *, bool reverse=False) "
         "-> Tensor");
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

at::Tensor linear_scan(const at::Tensor& a, const at::Tensor& b, int64_t dim,
                       const std::optional<at::Tensor>& initial, bool reverse) {
  return ops::call<"linear_scan">(a, b, dim, initial, reverse);
}

}  // namespace cudacourse
