// Derivatives of the elementwise operators.
#include "ops/common/autograd.h"

#include <ATen/ops/gelu.h>
#include <ATen/ops/gelu_backward.h>
#include <cudacourse/cudacourse.h>

#include "ops/common/library.h"
#include "ops/elementwise/elementwise.h"

namespace cudacourse::ops {
namespace {

Gradients axpby_backward(const Tensor& gradient, Needs needs, const Shape& x, const Shape& y,
                         const at::Scalar& a, const at::Scalar& b) {
  const auto scaled = [&](const Shape& shape, const at::Scalar& factor) {
    const Tensor total = sum_to(gradient, shape);
    return !factor.isSymbolic() && factor.toDouble() == 1 ? total : total.mul(factor);
  };
  return {needs[0] ? scaled(x, a) : Tensor(), needs[1] ? scaled(y, b) : Tensor()};
}

Tensor add_autograd(const Tensor& a, const Tensor& b, const at::Scalar& alpha) {
  Tensor out = below_autograd([&] { return cudacourse::add(a, b, alpha); });
  if (needs_gradient(a, b)) {
    record<axpby_backward>("CudacourseAddBackward", out, {a, b}, a.sym_sizes(), b.sym_sizes(),
                           at::Scalar(1), alpha);
  }
  if (has_tangent(a, b)) set_tangent(out, cudacourse::add(tangent(a), tangent(b), alpha));
  return out;
}

Tensor axpby_autograd(const Tensor& x, const Tensor& y, const at::Scalar& a, const at::Scalar& b) {
  Tensor out = below_autograd([&] { return cudacourse::axpby(x, y, a, b); });
  if (needs_gradient(x, y)) {
    record<axpby_backward>("CudacourseAxpbyBackward", out, {x, y}, x.sym_sizes(), y.sym_sizes(), a,
                           b);
  }
  if (has_tangent(x, y)) set_tangent(out, cudacourse::axpby(tangent(x), tangent(y), a, b));
  return out;
}

// A factor is kept only if the other needs a gradient.
Tensor kept_for(const Tensor& other, const Tensor& factor) {
  return other.requires_grad() ? factor : Tensor();
}

Gradients product_backward(const Tensor& gradient, Needs needs, const Tensor& a, const Tensor& b,
                           const Shape& a_shape, const Shape& b_shape) {
  return {needs[0] ? chain_to(gradient, b, a_shape) : Tensor(),
          needs[1] ? chain_to(gradient, a, b_shape) : Tensor()};
}

// The tangent of a * b, added to `sum`. That has the shape of the result, and its dtype.
Tensor with_product_tangent(const Tensor& a, const Tensor& b, Tensor sum) {
  const auto dtype = accumulator_dtype(sum.scalar_type());
  if (has_tangent(a)) sum = cudacourse::add(sum, chain_rule(tangent(a), primal(b), dtype));
  if (has_tangent(b)) sum = cudacourse::add(sum, chain_rule(tangent(b), primal(a), dtype));
  return sum;
}

Tensor as_product(const char* name, Tensor out, const Tensor& a, const Tensor& b) {
  if (needs_gradient(a, b)) {
    record<product_backward>(name, out, {a, b}, kept_for(b, a), kept_for(a, b), a.sym_sizes(),
                             b.sym_sizes());
  }
  if (has_tangent(a, b)) set_tangent(out, with_product_tangent(a, b, tangent(out)));
  return out;
}

Tensor mul_autograd(const Tensor& a, const Tensor& b) {
  return as_product("CudacourseMulBackward", below_autograd([&] { return cudacourse::mul(a, b); }),
                    a, b);
}

Tensor chain_rule_autograd(const Tensor& gradient, const Tensor& slope, at::ScalarType dtype) {
  return as_product("CudacourseChainRuleBackward",
                    below_autograd([&] { return chain_rule(gradient, slope, dtype); }), gradient,
                    slope);
}

Gradients muladd_backward(const Tensor& gradient, Needs needs, const Tensor& a, const Tensor& b,
                          const Shape& a_shape, const Shape& b_shape, const Shape& c_shape) {
  Gradients result = product_backward(gradient, needs, a, b, a_shape, b_shape);
  result.push_back(needs[2] ? sum_to(gradient, c_shape) : Tensor());
  return result;
}

Tensor muladd_autograd(const Tensor& a, const Tensor& b, const Tensor& c) {
  Tensor out = below_autograd([&] { return cudacourse::muladd(a, b, c); });
  if (needs_gradient(a, b, c)) {
    record<muladd_backward>("CudacourseMuladdBackward", out, {a, b, c}, kept_for(b, a),
                            kept_for(a, b), a.sym_sizes(), b.sym_sizes(), c.sym_sizes());
  }
  if (has_tangent(a, b, c)) {
    set_tangent(out, with_product_tangent(a, b, cudacourse::add(tangent(out), tangent(c))));
  }
  return out;
}

Gradients two_products_backward(const Tensor& gradient, Needs needs, const Tensor& x,
                                const Tensor& a, const Shape& x_shape, const Shape& a_shape,
                                const Tensor& y, const Tensor& b, const Shape& y_shape,
                                const Shape& b_shape) {
  const Gradients first = product_backward(gradient, needs, x, a, x_shape, a_shape);
  const Gradients second = product_backward(gradient, needs >> 2, y, b, y_shape, b_shape);
  return {first[0], first[1], second[0], second[1]};
}

Tensor axpby_tensor_autograd(const Tensor& x, const Tensor& y, const Tensor& a, const Tensor& b) {
  Tensor out = below_autograd([&] { return cudacourse::axpby(x, y, a, b); });
  if (needs_gradient(x, y, a, b)) {
    record<two_products_backward>("CudacourseAxpbyTensorBackward", out, {x, a, y, b},
                                  kept_for(a, x), kept_for(x, a), x.sym_sizes(), a.sym_sizes(),
                                  kept_for(b, y), kept_for(y, b), y.sym_sizes(), b.sym_sizes());
  }
  if (has_tangent(x, y, a, b)) {
    set_tangent(out, with_product_tangent(y, b, with_product_tangent(x, a, tangent(out))));
  }
  return out;
}

// An activation and its slope in torch's own operators, which have derivatives of every order.
std::pair<Tensor, Tensor> activate(const Tensor& given, std::string_view act) {
  const Tensor gate = given.to(accumulator_dtype(given.scalar_type()));
  if (act == "relu") return {gate.relu(), gate.gt(0)};
  if (act.starts_with("gelu")) {
    const char* form = act == "gelu" ? "none" : "tanh";
    return {at::gelu(gate, form), at::gelu_backward(gate.new_ones({}).expand_as(gate), gate, form)};
  }
  const Tensor step = gate.sigmoid();
  const Tensor slope = step.mul(gate.neg().sigmoid());  // 1 - step would cancel
  if (act == "sigmoid") return {step, slope};
  return {gate.mul(step), step.addcmul(gate, slope)};
}

Gradients gated_gradients(const Tensor& gradient, Needs needs, const Tensor& gate, const Tensor& x,
                          const std::string& act) {
  Tensor of_gate;
  Tensor of_x;
  if (needs_gradient(gradient, gate, x) || has_tangent(gradient, gate, x)) {
    const auto [value, slope] = activate(gate, act);
    const auto dtype = accumulator_dtype(gradient.scalar_type());
    of_gate = chain_rule(gradient, cudacourse::mul(slope, x.to(dtype)), dtype);
    of_x = chain_rule(gradient, value, dtype);
  } else {
    auto dtype = gradient.scalar_type();
    if (needs[0]) dtype = c10::promoteTypes(dtype, dtype_of_terms(gradient, gate.sym_sizes()));
    if (needs[1]) dtype = c10::promoteTypes(dtype, dtype_of_terms(gradient, x.sym_sizes()));
    std::tie(of_gate, of_x) = gated_backward(gradient.to(dtype), gate, x, act);
  }
  return {needs[0] ? sum_to(of_gate, gate.sym_sizes()) : Tensor(),
          needs[1] ? sum_to(of_x, x.sym_sizes()) : Tensor()};
}

Tensor gated_autograd(const Tensor& gate, const Tensor& x, std::string_view act) {
  Tensor out = below_autograd([&] { return cudacourse::gated(gate, x, act); });
  if (needs_gradient(gate, x)) {
    record<gated_gradients>("CudacourseGatedBackward", out, {gate, x}, gate, x, std::string(act));
  }
  if (has_tangent(gate, x)) {
    const auto [value, slope] = activate(primal(gate), act);
    const auto dtype = accumulator_dtype(out.scalar_type());
    set_tangent(out, chain_rule(tangent(gate), cudacourse::mul(slope, primal(x).to(dtype)), dtype)
                         .add(chain_rule(tangent(x), value, dtype)));
  }
  return out;
}

Gradients transpose_backward(const Tensor& gradient, Needs /*needs*/, int64_t dim0, int64_t dim1) {
  return {cudacourse::transpose(gradient, dim0, dim1)};
}

Tensor transpose_autograd(const Tensor& x, int64_t dim0, int64_t dim1) {
  Tensor out = below_autograd([&] { return cudacourse::transpose(x, dim0, dim1); });
  if (needs_gradient(x))
    record<transpose_backward>("CudacourseTransposeBackward", out, {x}, dim0, dim1);
  if (has_tangent(x)) set_tangent(out, cudacourse::transpose(tangent(x), dim0, dim1));
  return out;
}

}  // namespace

TORCH_LIBRARY_IMPL(cudacourse, Autograd, m) {
  m.impl("add", TORCH_FN(add_autograd));
  m.impl("mul", TORCH_FN(mul_autograd));
  m.impl("axpby", TORCH_FN(axpby_autograd));
  m.impl("axpby.tensor", TORCH_FN(axpby_tensor_autograd));
  m.impl("_chain_rule", TORCH_FN(chain_rule_autograd));
  m.impl("muladd", TORCH_FN(muladd_autograd));
  m.impl("gated", TORCH_FN(gated_autograd));
  m.impl("transpose", TORCH_FN(transpose_autograd));
  m.impl("_gated_backward", without_derivative());
}

}  // namespace cudacourse::ops
