// Numbers that may also come as 0-dim tensors. An operator that takes one has two overloads: the
// default takes a Scalar, and `tensor` a Tensor. Their kernels are templates on that type.
#pragma once

#include <utility>

#include "ops/common/checks.h"
#include "ops/common/dtype.h"

namespace cudacourse::ops {

// As in torch, a 0-dim CPU tensor goes with any device.
inline bool is_host_number(const Tensor& tensor) {
  return tensor.dim() == 0 && tensor.is_cpu();
}

at::Scalar read_host_number(const Tensor& tensor);

// Either of the two.
struct Numeric {
  at::Scalar number = 0;
  Tensor tensor;  // if defined, it replaces `number`

  Numeric() = default;
  Numeric(at::Scalar value, Tensor stored = {})
      : number(std::move(value)), tensor(std::move(stored)) {}
  Numeric(Tensor value) : tensor(std::move(value)) {}

  // Calls f(scalar) or f(tensor).
  template <class F>
  auto visit(const F& f) const {
    return tensor.defined() ? f(tensor) : f(number);
  }

  bool is_known_zero() const { return !tensor.defined() && number.toDouble() == 0; }

  // It must be real, and on the CPU or the device of `x`.
  void check(const Check& check, const char* argument, const Tensor& x,
             const char* x_argument = "x") const;

  // For a kernel that computes in `dtype`: a number if the host has it, else a tensor of that type.
  Numeric ready_for(at::ScalarType dtype) const;

  // For one that is ready. It must outlive the launch.
  kernels::AnyNumber describe() const {
    return {to_number(number), tensor.defined() ? tensor.const_data_ptr() : nullptr};
  }
};

}  // namespace cudacourse::ops
