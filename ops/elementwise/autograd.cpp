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

// Each factor is kept only if the other needs a gradient. `shapes` ends with that of a term, if
// any.
template <class... Shapes>
Gradients product_backward(const Tensor& gradient, Needs needs, const Tensor& a, const Tensor& b,
                           const Shapes&... shapes) {
  const auto part = [&](size_t n, const Shape& shape) {
    if (!needs[n]) return Tensor();
    return sum_to(n < 2 ? cudacourse::mul(gradient, n == 0 ? b : a) : gradient, shape);
  };
  size_t n = 0;
  return {part(n++, shapes)...};
}

Tensor kept_for(const Tensor& other, const Tensor& factor) {
  return other.requires_grad() ? factor : Tensor();
}

// The tangent of a * b, added to `sum`.
Tensor with_product_tangent(const Tensor& a, const Tensor& b, Tensor sum) {
  if (has_tangent(a)) sum = cudacourse::muladd(tangent(a), primal(b), sum);
  if (has_tangent(b)) sum = cudacourse::muladd(primal(a), tangent(b), sum);
  return sum;
}

Tensor mul_autograd(const Tensor& a, const Tensor& b) {
  Tensor out = below_autograd([&] { return cudacourse::mul(a, b); });
  if (needs_gradient(a, b)) {
    record<product_backward<Shape, Shape>>("CudacourseMulBackward", out, {a, b}, kept_for(b, a),
                                           kept_for(a, b), a.sym_sizes(), b.sym_sizes());
  }
  if (has_tangent(a, b)) set_tangent(out, with_product_tangent(a, b, tangent(out)));
  return out;
}

Tensor muladd_autograd(const Tensor& a, const Tensor& b, const Tensor& c) {
  Tensor out = below_autograd([&] { return cudacourse::muladd(a, b, c); });
  if (needs_gradient(a, b, c)) {
    record<product_backward<Shape, Shape, Shape>>("CudacourseMuladdBackward", out, {a, b, c},
                                                  kept_for(b, a), kept_for(a, b), a.sym_sizes(),
                                                  b.sym_sizes(), c.sym_sizes());
  }
  if (has_tangent(a, b, c)) {
    set_tangent(out, with_product_tangent(a, b, cudacourse::add(tangent(out), tangent(c))));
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
  const Tensor slope = step.sub(step.square());
  if (act == "sigmoid") return {step, slope};
  return {gate.mul(step), step.addcmul(gate, slope)};
}

Gradients gated_gradients(const Tensor& gradient, Needs needs, const Tensor& gate, const Tensor& x,
                          const std::string& act) {
  Tensor of_gate;
  Tensor of_x;
  if (needs_gradient(gradient, gate, x) || has_tangent(gradient, gate, x)) {
    const auto [value, slope] = activate(gate, act);
    of_gate = slope.mul(x).mul(gradient);
    of_x = value.mul(gradient);
  } else {
    std::tie(of_gate, of_x) = gated_backward(gradient, gate, x, act);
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
    set_tangent(out, slope.mul(tangent(gate)).mul(primal(x)).add(value.mul(tangent(x))));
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
  m.impl("muladd", TORCH_FN(muladd_autograd));
  m.impl("gated", TORCH_FN(gated_autograd));
  m.impl("transpose", TORCH_FN(transpose_autograd));
  m.impl("_gated_backward", without_derivative());
}

}  // namespace cudacourse::ops
