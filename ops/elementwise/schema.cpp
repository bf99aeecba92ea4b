// Elementwise operators: schemas, meta kernels and the public functions.
#include <cudacourse/cudacourse.h>

#include "ops/common/autograd.h"
#include "ops/common/library.h"
#include "ops/elementwise/elementwise.h"

namespace cudacourse {
namespace ops {
namespace {

// The meta kernel of an operator with one result, from the function that checks its call.
template <auto kCall>
struct Meta;

template <int N, class... Args, Call<N> (*kCall)(Args...)>
struct Meta<kCall> {
  static Tensor kernel(Args... args) { return kCall(args...).allocate(); }
};

Tensor gated_meta(const Tensor& gate, const Tensor& x, std::string_view act) {
  parse_activation(act);
  return gated_call(gate, x).allocate();
}

std::tuple<Tensor, Tensor> gated_backward_meta(const Tensor& gradient, const Tensor& gate,
                                               const Tensor& x, std::string_view /*act*/) {
  const Call<3> call = gated_backward_call(gradient, gate, x);
  return {call.allocate(), call.allocate()};
}

template <class Value>
Tensor call_axpby(const Tensor& x, const Tensor& y, const Value& a, const Value& b) {
  static const auto op =
      find_operator<decltype(call_axpby<Value>)>("cudacourse::axpby", kOverloadFor<Value>);
  return op.call(x, y, a, b);
}

}  // namespace

std::tuple<Tensor, Tensor> gated_backward(const Tensor& gradient, const Tensor& gate,
                                          const Tensor& x, std::string_view act) {
  static const auto op = find_operator<decltype(gated_backward)>("cudacourse::_gated_backward");
  return op.call(gradient, gate, x, act);
}

Tensor chain_rule(const Tensor& gradient, const Tensor& slope, at::ScalarType dtype) {
  static const auto op = find_operator<decltype(chain_rule)>("cudacourse::_chain_rule");
  return op.call(gradient, slope, dtype);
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
  define(m, "_gated_backward(Tensor gradient, Tensor gate, Tensor x, str act) -> (Tensor, Tensor)");
}

TORCH_LIBRARY_IMPL(cudacourse, Meta, m) {
  m.impl("add", TORCH_FN(Meta<add_call>::kernel));
  m.impl("mul", TORCH_FN(Meta<mul_call>::kernel));
  m.impl("axpby", TORCH_FN(Meta<axpby_call>::kernel));
  m.impl("axpby.tensor", TORCH_FN(Meta<axpby_tensor_call>::kernel));
  m.impl("_chain_rule", TORCH_FN(Meta<chain_rule_call>::kernel));
  m.impl("muladd", TORCH_FN(Meta<muladd_call>::kernel));
  m.impl("gated", TORCH_FN(gated_meta));
  m.impl("transpose", TORCH_FN(transpose_meta));
  m.impl("_gated_backward", TORCH_FN(gated_backward_meta));
}

}  // namespace ops

at::Tensor add(const at::Tensor& a, const at::Tensor& b, const at::Scalar& alpha) {
  static const auto op = ops::find_operator<decltype(add)>("cudacourse::add");
  return op.call(a, b, alpha);
}

at::Tensor mul(const at::Tensor& a, const at::Tensor& b) {
  static const auto op = ops::find_operator<decltype(mul)>("cudacourse::mul");
  return op.call(a, b);
}

at::Tensor axpby(const at::Tensor& x, const at::Tensor& y, const at::Scalar& a,
                 const at::Scalar& b) {
  return ops::call_axpby(x, y, a, b);
}

at::Tensor axpby(const at::Tensor& x, const at::Tensor& y, const at::Tensor& a,
                 const at::Tensor& b) {
  return ops::call_axpby(x, y, a, b);
}

at::Tensor muladd(const at::Tensor& a, const at::Tensor& b, const at::Tensor& c) {
  static const auto op = ops::find_operator<decltype(muladd)>("cudacourse::muladd");
  return op.call(a, b, c);
}

at::Tensor gated(const at::Tensor& gate, const at::Tensor& x, std::string_view act) {
  static const auto op = ops::find_operator<decltype(gated)>("cudacourse::gated");
  return op.call(gate, x, act);
}

at::Tensor transpose(const at::Tensor& x, int64_t dim0, int64_t dim1) {
  static const auto op = ops::find_operator<decltype(transpose)>("cudacourse::transpose");
  return op.call(x, dim0, dim1);
}

}  // namespace cudacourse
