// The autograd helper. An operator's autograd kernel takes three steps:
//
//   Tensor out = below_autograd([&] { return op(x, ...); });
//   if (needs_gradient(x)) record<backward>("OpBackward", out, {x}, what backward needs...);
//   if (has_tangent(x)) set_tangent(out, ...);
//
// `backward` takes the gradient of `out`. For several outputs, pass them as {first, second}: it
// then takes Gradients, which are undefined for outputs that no one used. What it needs may include
// an output, which is then saved with the tangent that it has at that point.
//
// Unlike torch::autograd::Function, this works under torch.func and has a forward mode. Backward
// functions call differentiable operators, which gives the higher orders.
#pragma once

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>
#include <c10/core/GradMode.h>
#include <torch/library.h>

#include <bitset>
#include <utility>
#include <vector>

#include "ops/common/checks.h"

namespace cudacourse::ops {

// One for each input given to `record`; undefined where it is not needed.
using Gradients = std::vector<Tensor>;
using Needs = std::bitset<32>;
using Shape = std::vector<c10::SymInt>;

template <class Call>
auto below_autograd(const Call& call) {
  const at::AutoDispatchBelowADInplaceOrView guard;
  return call();
}

// These two take undefined tensors too.
template <class... Tensors>
bool needs_gradient(const Tensors&... inputs) {
  return ((inputs.defined() && inputs.requires_grad()) || ...) && c10::GradMode::is_enabled();
}

template <class... Tensors>
bool has_tangent(const Tensors&... inputs) {
  return ((inputs.defined() && inputs._fw_grad(0).defined()) || ...);
}

// Zeros where `input` has no tangent.
Tensor tangent(const Tensor& input);

// `input` without its tangent.
inline Tensor primal(const Tensor& input) {
  return has_tangent(input) ? input._fw_primal(0) : input;
}

void set_tangent(const Tensor& out, const Tensor& tangent);

// The autograd kernel of an operator that has no derivative of its own: it raises if asked for one.
torch::CppFunction without_derivative();

// gradient * slope in the float `dtype`, but 0 where `gradient` is, even if the slope is not
// finite. So a NaN or an infinity that the loss does not use reaches no gradient.
Tensor chain_rule(const Tensor& gradient, const Tensor& slope, at::ScalarType dtype);

// The adjoint of broadcasting `shape` to that of `gradient`. Repeatable, unlike the engine's own.
// A sum is not rounded to a half type, since the input that it is for may be wider.
Tensor sum_to(const Tensor& gradient, c10::SymIntArrayRef shape);

// The dtype for terms that sum_to will take to that shape.
at::ScalarType dtype_of_terms(const Tensor& gradient, c10::SymIntArrayRef shape);

// The gradient of an input of that shape, by which the result has that slope.
inline Tensor chain_to(const Tensor& gradient, const Tensor& slope, c10::SymIntArrayRef shape) {
  return sum_to(chain_rule(gradient, slope, dtype_of_terms(gradient, shape)), shape);
}

namespace detail {

using BoxedBackward = Gradients (*)(const Gradients&, Needs, c10::ArrayRef<c10::IValue>);

void record(const char* name, BoxedBackward backward, c10::ArrayRef<Tensor> outs,
            c10::ArrayRef<Tensor> inputs, std::vector<c10::IValue> saved);

template <class T>
T unbox(const c10::IValue& value) {
  if constexpr (std::is_same_v<T, Shape>) {
    return value.toSymIntVector();
  } else if constexpr (std::is_same_v<T, Tensor>) {
    return value.isNone() ? Tensor() : value.toTensor();
  } else {
    return value.to<T>();
  }
}

template <class Given, class... Saved>
Gradients call_unboxed(Gradients (*backward)(const Given&, Needs, Saved...),
                       const Gradients& gradients, Needs needs, c10::ArrayRef<c10::IValue> saved) {
  // All the gradients or the only one, whichever `backward` takes.
  const Given& given = std::get<const Given&>(std::tie(gradients, gradients[0]));
  return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    return backward(given, needs, unbox<std::decay_t<Saved>>(saved[kIndex])...);
  }(std::index_sequence_for<Saved...>{});
}

}  // namespace detail

// Makes kBackward(gradient, needs, saved...) the derivative of `outs` with respect to `inputs`.
// Does nothing to integer results.
template <auto kBackward, class... Saved>
void record(const char* name, c10::ArrayRef<Tensor> outs, c10::ArrayRef<Tensor> inputs,
            const Saved&... saved) {
  const auto boxed = [](const Gradients& gradients, Needs needs,
                        c10::ArrayRef<c10::IValue> values) {
    return detail::call_unboxed(kBackward, gradients, needs, values);
  };
  detail::record(name, boxed, outs, inputs, {c10::IValue(saved)...});
}

}  // namespace cudacourse::ops
