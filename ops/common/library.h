// Defining operators, binding them to devices, and calling them through the dispatcher.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <algorithm>
#include <vector>

// Each family's run.h has a class template over a Device, whose `implement` registers its
// operators. An operator checks its arguments, allocates its results, describes the problem, and
// hands that to a Device that it makes from an input. cpu.cpp and cuda.cpp each define a Device,
// and bind it here.
//
// With only_checks (checks.h), an operator stops before it makes a Device. So the CPU's operators
// are the meta kernels too.
#define CUDACOURSE_BIND(key, Operators)    \
  TORCH_LIBRARY_IMPL(cudacourse, key, m) { \
    Operators::implement(m);               \
  }

namespace cudacourse::ops {

// In a build without CUDA, this also gives the operator a CUDA kernel that says how to get one.
void define(torch::Library& library, const char* schema, std::vector<at::Tag> tags = {});

// A string as a template argument.
template <size_t kSize>
struct Name {
  // NOLINTNEXTLINE(*-member-init): the copy fills it
  constexpr Name(const char (&given)[kSize]) { std::copy_n(given, kSize, text); }
  char text[kSize];
};

// `name` may end in a dot and an overload.
c10::OperatorHandle find_operator(std::string_view name);

// Calls an operator with the parameters of a function that has the operator's signature. Those are
// const exactly where it takes a reference.
template <Name kName, class Result = at::Tensor, class... Params>
Result call(Params&... params) {
  using Signature = Result(std::conditional_t<std::is_const_v<Params>, Params&, Params>...);
  static const auto op = find_operator(kName.text).template typed<Signature>();
  return op.call(std::move(params)...);
}

// The autocast kernel of an operator from `x` and more arguments, the last of which is its `dtype`,
// for one that torch runs in float32. The kernels read half types as they are, so this costs no
// copy.
torch::CppFunction autocast_to_float32();

}  // namespace cudacourse::ops
