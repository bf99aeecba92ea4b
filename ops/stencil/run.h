// Runs the stencil operators on one device's kernels.
#pragma once

#include <torch/library.h>

#include "kernels/stencil/stencil.h"
#include "ops/stencil/stencil.h"

namespace cudacourse::ops {

// One call's use of a device. It gets only stencils that are not empty.
class StencilDevice {
 public:
  virtual ~StencilDevice() = default;

  // Whether it takes this separable stencil in one pass.
  virtual bool takes_separable(const kernels::stencil::Stencil& /*stencil*/) const { return false; }

  // Sees all the steps first, and returns how many of them it takes in a pass.
  virtual int64_t plan(const kernels::stencil::Stencil& /*stencil*/) { return 1; }
  virtual void correlate(const kernels::stencil::Stencil& pass) = 0;

  // As kernels::stencil::correlate_weight_gradient.
  virtual void weight_gradient(const kernels::stencil::Stencil& stencil, int64_t chunks) = 0;
};

// These check their arguments and allocate their results.
Tensor run_stencil(StencilDevice&& device, Form form, const Tensor& x, const Tensor& weights,
                   std::string_view mode, const Numeric& value, const Tensor& source,
                   const Tensor& hold, int64_t steps);
Tensor run_separable(StencilDevice&& device, bool transposed, const Tensor& x,
                     at::TensorList weights, std::string_view mode, const Numeric& value);
Tensor run_box_sum(StencilDevice&& device, const Tensor& x, at::IntArrayRef radius,
                   std::string_view mode, const Numeric& value);
Tensor run_weight_gradient(StencilDevice&& device, const Tensor& x, const Tensor& gradient,
                           c10::SymIntArrayRef window, std::string_view mode, double value);

template <class Device, class Value>
void implement_public_stencils(torch::Library& m) {
  using Mode = std::string_view;
  m.impl(overload_for<Value>("stencil").c_str(),
         [](const Tensor& x, const Tensor& weights, Mode mode, const Value& value,
            const OptionalTensor& source, const OptionalTensor& hold, int64_t steps) {
           return run_stencil(Device(x), {}, x, weights, mode, value, or_undefined(source),
                              or_undefined(hold), steps);
         });
  m.impl(overload_for<Value>("separable_stencil").c_str(),
         [](const Tensor& x, at::TensorList weights, Mode mode, const Value& value) {
           return run_separable(Device(x), false, x, weights, mode, value);
         });
  m.impl(overload_for<Value>("box_sum").c_str(),
         [](const Tensor& x, at::IntArrayRef radius, Mode mode, const Value& value) {
           return run_box_sum(Device(x), x, radius, mode, value);
         });
}

// Registers every stencil operator for a Device, which is constructed from the input.
template <class Device>
void implement_stencils(torch::Library& m) {
  using Mode = std::string_view;
  implement_public_stencils<Device, at::Scalar>(m);
  implement_public_stencils<Device, Tensor>(m);
  m.impl("_stencil_adjoint",
         [](const Tensor& x, const Tensor& weights, Mode mode, const OptionalTensor& source,
            const OptionalTensor& hold, int64_t steps) {
           return run_stencil(Device(x), {.transposed = true}, x, weights, mode, {},
                              or_undefined(source), or_undefined(hold), steps);
         });
  m.impl("_stencil_absorbing", [](const Tensor& x, const Tensor& weights, Mode mode,
                                  const Tensor& hold, bool transposed, int64_t steps) {
    return run_stencil(Device(x), {transposed, true}, x, weights, mode, {}, {}, hold, steps);
  });
  m.impl("_separable_adjoint", [](const Tensor& x, at::TensorList weights, Mode mode) {
    return run_separable(Device(x), true, x, weights, mode, {});
  });
  m.impl("_stencil_weight_gradient", [](const Tensor& x, const Tensor& gradient,
                                        c10::SymIntArrayRef window, Mode mode, double value) {
    return run_weight_gradient(Device(x), x, gradient, window, mode, value);
  });
}

}  // namespace cudacourse::ops
