// Elementwise operators: schemas and the public functions.
#include <cudacourse/cudacourse.h>

#include "ops/common/autograd.h"
#include "ops/common/library.h"
#include "ops/elementwise/elementwise.h"

namespace cudacourse {
namespace ops {

TensorPair gated_backward(const Tensor& gradient, const Tensor& gate, const Tensor& x,
                          std::string_view act, OptionalDtype of_gate, OptionalDtype of_x) {
  return call<"_gated_backward", TensorPair>(gradient, gate, x, act, of_gate, of_x);
}

Tensor chain_rule(const Tensor& gradient, const Tensor& slope, at::ScalarType dtype) {
  return call<"_chain_rule">(gradient, slope, dtype);
}

TORCH_LIBRARY_FRAGMENT(cudacourse, m) {
  define(m, "add(Tensor a, Tensor b, *, Scalar alpha=1) -> Tensor");
  define(m, "mul(Tensor a, Tensor b) -> Tensor");
  define(m, "axpby(Tensor x, Tensor y, Scalar a, Scalar b) -> Tensor");
  define(m, "axpby.tensor(Tensor x, Tensor y, Tensor a, Tensor b) -> Tensor");
  define(m, "muladd(Tensor a, Tensor b, Tensor c) -> Tensor");
  define(m, "gated(Tensor gate, Tensor x, str act=\"silu\") -> Tensor");
  define(m, "transpose(Tensor x, int dim0, int dim1) -> Tensor");
  define(m, "_chain_rule(Tensor gradient, Tensor slope, ScalarType dtype) -> Tensor");
  define(m,
         "_gated_backward(Tensor gradient, Tensor gate, Tensor x, str act, ScalarType? of_gate, "
         "ScalarType? of_x) -> (Tensor, Tensor)");
}

}  // namespace ops

at::Tensor add(const at::Tensor& a, const at::Tensor& b, const at::Scalar& alpha) {
  return ops::call<"add">(a, b, alpha);
}

at::Tensor mul(const at::Tensor& a, const at::Tensor& b) {
  return ops::call<"mul">(a, b);
}

at::Tensor axpby(const at::Tensor& x, const at::Tensor& y, const at::Scalar& a,
                 const at::Scalar& b) {
  return ops::call<"axpby">(x, y, a, b);
}

at::Tensor axpby(const at::Tensor& x, const at::Tensor& y, const at::Tensor& a,
                 const at::Tensor& b) {
  return ops::call<"axpby.tensor">(x, y, a, b);
}

at::Tensor muladd(const at::Tensor& a, const at::Tensor& b, const at::Tensor& c) {
  return ops::call<"muladd">(a, b, c);
}

at::Tensor gated(const at::Tensor& gate, const at::Tensor& x, std::string_view act) {
  return ops::call<"gated">(gate, x, act);
}

at::Tensor transpose(const at::Tensor& x, int64_t dim0, int64_t dim1) {
  return ops::call<"transpose">(x, dim0, dim1);
}

}  // namespace cudacourse
