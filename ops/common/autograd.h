// The autograd helper. An operator's autograd kernel takes three steps:
//
//   Tensor out = below_autograd([&] { return op(x, ...); });
//   if (needs_gradient(x)) record<backward>("OpBackward", out, {x}, what backward needs...);
//   if (has_tangent(x)) set_tangent(out, ...);
//
// `backward` takes the gradient of `out`. For several outputs, pass them as {first, second}: it
// then takes Gradients, which are undefined for outputs that no one used. What it needs may include
// an output.
//
// A backward operator has no derivative of its own. Its autograd kernel goes on to its fused kernel
// only if no input has_derivative, and otherwise does the same in operators that have one.
//
// Unlike torch::autograd::Function, this works under torch.func and has a forward mode. Backward
// functions call differentiable operators, which gives the higher orders.
#pragma once

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>
#include <c10/core/GradMode.h>
#include <c10/util/FunctionRef.h>
#include <torch/library.h>

#include <bitset>
#include <utility>
#include <vector>

#include "ops/common/checks.h"

namespace cudacourse::ops {

// One for each input given to `record`; undefined where it is not needed.
using Gradients = std::vector<Tensor>;
using Needs = std::bitset<64>;
using Shape = std::vector<c10::SymInt>;

// What the gradient of an input must be like.
struct Like {
  Shape shape;
  at::ScalarType dtype{};
};

inline Like like(const Tensor& input) {
  return {input.sym_sizes().vec(), input.scalar_type()};
}

template <class Call>
auto below_autograd(const Call& call) {
  const at::AutoDispatchBelowADInplaceOrView guard;
  return call();
}

// These three take undefined tensors too.
template <class... Tensors>
bool needs_gradient(const Tensors&... inputs) {
  return ((inputs.defined() && inputs.requires_grad()) || ...) && c10::GradMode::is_enabled();
}

template <class... Tensors>
bool has_tangent(const Tensors&... inputs) {
  return ((inputs.defined() && inputs._fw_grad(0).defined()) || ...);
}

template <class... Tensors>
bool has_derivative(const Tensors&... inputs) {
  return needs_gradient(inputs...) || has_tangent(inputs...);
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

// The sum of that over `dims`, which count from the end and are kept. `slope` broadcasts to
// `gradient`. With `act`, the slope is that activation of it.
Tensor chain_sum(const Tensor& gradient, const Tensor& slope, at::IntArrayRef dims,
                 at::ScalarType dtype, std::optional<std::string_view> act = std::nullopt);

// The dimensions of `result` along which an input of that shape was repeated, counted from the end.
at::DimVector repeated_dims(const Tensor& result, c10::SymIntArrayRef shape);

// The adjoint of broadcasting to the shape of `gradient`. Repeatable, unlike the engine's own. For
// a bare shape, a sum is not rounded to a half type, since the input that it is for may be wider.
Tensor sum_to(const Tensor& gradient, c10::SymIntArrayRef shape);
Tensor sum_to(const Tensor& gradient, const Like& input);

// The gradient of an input by which the result has that slope, in one pass.
Tensor chain_to(const Tensor& gradient, const Tensor& slope, const Like& input,
                std::optional<std::string_view> act = std::nullopt);

namespace detail {

using BoxedBackward = Gradients (*)(const Gradients&, Needs, c10::ArrayRef<c10::IValue>);

void record(const char* name, BoxedBackward backward, c10::ArrayRef<Tensor> outs,
            c10::ArrayRef<Tensor> inputs, c10::function_ref<void()> before_saving,
            std::vector<c10::IValue> saved);

template <class T>
c10::IValue box(const T& value) {
  return value;
}

// As one list, which compiled autograd can take.
inline c10::IValue box(Like input) {
  input.shape.emplace_back(static_cast<int64_t>(input.dtype));
  return c10::SymIntArrayRef(input.shape);
}

template <class T>
T unbox(const c10::IValue& value) {
  if constexpr (std::is_same_v<T, Shape>) {
    return value.toSymIntVector();
  } else if constexpr (std::is_same_v<T, Like>) {
    const Shape list = value.toSymIntVector();
    return {{list.begin(), list.end() - 1}, static_cast<at::ScalarType>(list.back().expect_int())};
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

template <auto kBackward>
Gradients call_boxed(const Gradients& gradients, Needs needs, c10::ArrayRef<c10::IValue> saved) {
  return call_unboxed(kBackward, gradients, needs, saved);
}

}  // namespace detail

// Makes kBackward(gradient, needs, saved...) the derivative of `outs` with respect to `inputs`.
// Does nothing to integer results.
template <auto kBackward, class... Saved>
void record(const char* name, c10::ArrayRef<Tensor> outs, c10::ArrayRef<Tensor> inputs,
            const Saved&... saved) {
  detail::record(name, detail::call_boxed<kBackward>, outs, inputs, [] {}, {detail::box(saved)...});
}

// Takes the last two steps, for an operator whose derivatives are both in terms of its output. That
// must have its history before `set_tangents` uses it, and its tangent before it is saved.
template <auto kBackward, class... Saved>
void record_both_modes(const char* name, const Tensor& out, c10::ArrayRef<Tensor> inputs,
                       c10::function_ref<void()> set_tangents, const Saved&... saved) {
  const auto forward = [&] {
    if (std::ranges::any_of(inputs, has_tangent<Tensor>)) set_tangents();
  };
  if (std::ranges::none_of(inputs, needs_gradient<Tensor>)) return forward();
  detail::record(name, detail::call_boxed<kBackward>, out, inputs, forward,
                 {detail::box(saved)...});
}

}  // namespace cudacourse::ops
