// Derivatives of the elementwise operators.
#include "ops/common/autograd.h"

#include <ATen/ops/gelu.h>
#include <ATen/ops/gelu_backward.h>
#include <cudacourse/cudacourse.h>

#include "ops/common/library.h"
#include "ops/elementwise/elementwise.h"

namespace cudacourse::ops {
namespace {

Gradients axpby_backward(const Tensor& gradient, Needs needs, const Like& x, const Like& y,
                         const at::Scalar& a, const at::Scalar& b) {
  const auto scaled = [&](const Like& input, const at::Scalar& factor) {
    if (!factor.isSymbolic() && factor.toDouble() == 1) return sum_to(gradient, input);
    const auto wide = gradient.options().dtype(accumulator_dtype(gradient.scalar_type()));
    return chain_to(gradient, gradient.new_ones({}, wide).mul(factor), input);
  };
  return {needs[0] ? scaled(x, a) : Tensor(), needs[1] ? scaled(y, b) : Tensor()};
}

Tensor add_autograd(const Tensor& a, const Tensor& b, const at::Scalar& alpha) {
  Tensor out = below_autograd([&] { return cudacourse::add(a, b, alpha); });
  if (needs_gradient(a, b)) {
    record<axpby_backward>("CudacourseAddBackward", out, {a, b}, like(a), like(b), at::Scalar(1),
                           alpha);
  }
  if (has_tangent(a, b)) set_tangent(out, cudacourse::add(tangent(a), tangent(b), alpha));
  return out;
}

Tensor axpby_autograd(const Tensor& x, const Tensor& y, const at::Scalar& a, const at::Scalar& b) {
  Tensor out = below_autograd([&] { return cudacourse::axpby(x, y, a, b); });
  if (needs_gradient(x, y)) {
    record<axpby_backward>("CudacourseAxpbyBackward", out, {x, y}, like(x), like(y), a, b);
  }
  if (has_tangent(x, y)) set_tangent(out, cudacourse::axpby(tangent(x), tangent(y), a, b));
  return out;
}

// A factor is kept only if the other needs a gradient.
Tensor kept_for(const Tensor& other, const Tensor& factor) {
  return other.requires_grad() ? factor : Tensor();
}

Gradients product_backward(const Tensor& gradient, Needs needs, const Tensor& a, const Tensor& b,
                           const Like& a_like, const Like& b_like) {
  return {needs[0] ? chain_to(gradient, b, a_like) : Tensor(),
          needs[1] ? chain_to(gradient, a, b_like) : Tensor()};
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
    record<product_backward>(name, out, {a, b}, kept_for(b, a), kept_for(a, b), like(a), like(b));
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
                          const Like& a_like, const Like& b_like, const Like& c_like) {
  Gradients result = product_backward(gradient, needs, a, b, a_like, b_like);
  result.push_back(needs[2] ? sum_to(gradient, c_like) : Tensor());
  return result;
}

Tensor muladd_autograd(const Tensor& a, const Tensor& b, const Tensor& c) {
  Tensor out = below_autograd([&] { return cudacourse::muladd(a, b, c); });
  if (needs_gradient(a, b, c)) {
    record<muladd_backward>("CudacourseMuladdBackward", out, {a, b, c}, kept_for(b, a),
                            kept_for(a, b), like(a), like(b), like(c));
  }
  if (has_tangent(a, b, c)) {
    set_tangent(out, with_product_tangent(a, b, cudacourse::add(tangent(out), tangent(c))));
  }
  return out;
}

Gradients two_products_backward(const Tensor& gradient, Needs needs, const Tensor& x,
                                const Tensor& a, const Like& x_like, const Like& a_like,
                                const Tensor& y, const Tensor& b, const Like& y_like,
                                const Like& b_like) {
  const Gradients first = product_backward(gradient, needs, x, a, x_like, a_like);
  const Gradients second = product_backward(gradient, needs >> 2, y, b, y_like, b_like);
  return {first[0], first[1], second[0], second[1]};
}

Tensor axpby_tensor_autograd(const Tensor& x, const Tensor& y, const Tensor& a, const Tensor& b) {
  Tensor out = below_autograd([&] { return cudacourse::axpby(x, y, a, b); });
  if (needs_gradient(x, y, a, b)) {
    record<two_products_backward>("CudacourseAxpbyTensorBackward", out, {x, a, y, b},
                                  kept_for(a, x), kept_for(x, a), like(x), like(a), kept_for(b, y),
                                  kept_for(y, b), like(y), like(b));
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

Tensor chain_sum_autograd(const Tensor& gradient, const Tensor& slope, at::IntArrayRef dims,
                          at::ScalarType dtype, std::optional<std::string_view> act) {
  if (!has_derivative(gradient, slope))
    return below_autograd([&] { return chain_sum(gradient, slope, dims, dtype, act); });
  const Tensor terms =
      chain_rule(gradient, act ? activate(slope, *act).first : slope, accumulator_dtype(dtype));
  return cudacourse::sum(terms, dims, /*keepdim=*/true, dtype);
}

TensorPair gated_backward_autograd(const Tensor& gradient, const Tensor& gate, const Tensor& x,
                                   std::string_view act, OptionalDtype of_gate,
                                   OptionalDtype of_x) {
  if (!has_derivative(gradient, gate, x))
    return below_autograd([&] { return gated_backward(gradient, gate, x, act, of_gate, of_x); });
  const auto [value, slope] = activate(gate, act);
  const Tensor wide = x.to(accumulator_dtype(gradient.scalar_type()));
  const Tensor unwanted = or_stand_in({}, gradient);
  return {of_gate ? chain_rule(gradient, cudacourse::mul(slope, wide), *of_gate) : unwanted,
          of_x ? chain_rule(gradient, value, *of_x) : unwanted};
}

Gradients gated_gradients(const Tensor& gradient, Needs needs, const Tensor& gate, const Tensor& x,
                          const std::string& act) {
  const auto if_whole = [&](bool is_needed, const Tensor& input) -> OptionalDtype {
    if (!is_needed || !repeated_dims(gradient, input.sym_sizes()).empty()) return std::nullopt;
    return input.scalar_type();
  };
  const OptionalDtype of_gate = if_whole(needs[0], gate), of_x = if_whole(needs[1], x);
  Gradients result(2);
  // Where the gate repeats, its activation and slope can wait until after the sum.
  if (needs[0] && !of_gate) {
    const Like wide{gate.sym_sizes().vec(), accumulator_dtype(gradient.scalar_type())};
    const Tensor sum = chain_to(gradient, x, wide);
    result[0] =
        std::get<0>(gated_backward(sum, gate, sum.new_ones({}), act, gate.scalar_type(), {}));
  }
  if (needs[1] && !of_x && gate.dim() == 0) {
    const Tensor sum = sum_to(gradient, x.sym_sizes());
    result[1] = std::get<1>(gated_backward(sum, gate, x, act, {}, x.scalar_type()));
  } else if (needs[1] && !of_x) {
    result[1] = chain_to(gradient, gate, like(x), act);
  }
  if (of_gate || of_x) {
    const TensorPair whole = gated_backward(gradient, gate, x, act, of_gate, of_x);
    if (of_gate) result[0] = std::get<0>(whole);
    if (of_x) result[1] = std::get<1>(whole);
  }
  return result;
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

// A view, as in torch. Whatever takes the gradient next reads it in place.
Gradients transpose_backward(const Tensor& gradient, Needs /*needs*/, int64_t dim0, int64_t dim1) {
  return {gradient.dim() > 0 ? gradient.transpose(dim0, dim1) : gradient};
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
  m.impl("_chain_sum", TORCH_FN(chain_sum_autograd));
  m.impl("_gated_backward", TORCH_FN(gated_backward_autograd));
}

}  // namespace cudacourse::ops
