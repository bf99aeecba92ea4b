// Turns a typed function into an Override's `attempt`.
//
// The function takes the Sizes and then the ATen operator's arguments. It returns the results, or
// nothing if it declines. It sees only ordinary tensors, on one device and not empty.
#pragma once

#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/core/boxing/impl/make_boxed_from_unboxed_functor.h>

#include "ops/accelerate/overrides.h"

namespace cudacourse::ops {

// Newer versions of torch have no named tensors.
bool has_names(const auto& x) {
  if constexpr (requires { x.has_names(); }) return x.has_names();
  return false;
}

inline bool is_ordinary(const at::Tensor& x) {
  constexpr int64_t kMostDims = 8;  // far below the various limits of torch's kernels
  const at::ScalarType dtype = x.scalar_type();
  const bool is_real = dtype <= at::kDouble || dtype == at::kBool || dtype == at::kBFloat16;
  return is_real && !at::isTensorSubclassLike(x) && x.layout() == at::kStrided && !x.is_nested() &&
         !has_names(x) && x.numel() > 0 && x.dim() <= kMostDims;
}

template <class T>
decltype(auto) unbox(const c10::IValue& value) {
  if constexpr (std::is_same_v<T, at::Tensor>) {
    return value.toTensor();
  } else if constexpr (std::is_same_v<T, at::DimVector>) {
    return value.isNone() ? T() : value.toDimVector();
  } else {
    return value.to<T>();
  }
}

template <class Result, class... Params>
bool attempt_with(std::optional<Result> (*function)(Sizes, Params...), Sizes sizes,
                  torch::jit::Stack& stack) {
  const auto arguments = torch::jit::last(stack, sizeof...(Params));
  const at::Tensor& first = arguments[0].toTensor();
  const auto is_unusual = [&](const c10::IValue& each) {
    return each.isTensor() && !(each.toTensor().defined() && is_ordinary(each.toTensor()) &&
                                each.toTensor().device() == first.device());
  };
  if (std::ranges::any_of(arguments, is_unusual) || first.dim() == 0) return false;

  // Autocast has been through torch's operator already, and ours must not cast again.
  const c10::impl::ExcludeDispatchKeyGuard guard(c10::autocast_dispatch_keyset);
  std::optional<Result> result = [&]<size_t... i>(std::index_sequence<i...>) {
    return function(sizes, unbox<std::remove_cvref_t<Params>>(arguments[i])...);
  }(std::index_sequence_for<Params...>{});
  if (!result) return false;
  torch::jit::drop(stack, sizeof...(Params));
  c10::impl::push_outputs<Result, false>::call(std::move(*result), &stack);
  return true;
}

template <auto kFunction>
bool boxed(Sizes sizes, torch::jit::Stack& stack) {
  return attempt_with(kFunction, sizes, stack);
}

}  // namespace cudacourse::ops
