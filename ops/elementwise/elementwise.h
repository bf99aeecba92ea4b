// The elementwise operators' checks.
#pragma once

#include <string_view>

#include "kernels/elementwise/activations.h"
#include "ops/common/dtype.h"
#include "ops/elementwise/layout.h"

namespace cudacourse::ops {

// The gradients of `gated` for those of its two tensors that are given a dtype, in one kernel. They
// have the shape of `gradient`. The other is a stand-in.
TensorPair gated_backward(const Tensor& gradient, const Tensor& gate, const Tensor& x,
                          std::string_view act, OptionalDtype of_gate, OptionalDtype of_x);

kernels::elementwise::Activation parse_activation(std::string_view act);

// A call whose arguments have been checked, but for their shapes.
template <int N>
struct Call {
  Check check{""};
  std::array<const char*, N> names{};
  Inputs<N> inputs;
  at::ScalarType dtype{};  // of the result, though a gradient may be stored in a narrower one

  // Checks the shapes too.
  Tensor allocate(at::ScalarType stored) const;
};

Call<2> add_call(const Tensor& a, const Tensor& b, const at::Scalar& alpha);
Call<2> mul_call(const Tensor& a, const Tensor& b);
Call<2> axpby_call(const Tensor& x, const Tensor& y, const at::Scalar& a, const at::Scalar& b);
Call<4> axpby_tensor_call(const Tensor& x, const Tensor& y, const Tensor& a, const Tensor& b);
Call<2> chain_rule_call(const Tensor& gradient, const Tensor& slope, at::ScalarType dtype);
Call<3> muladd_call(const Tensor& a, const Tensor& b, const Tensor& c);
Call<2> gated_call(const Tensor& gate, const Tensor& x);
Call<3> gated_backward_call(const Tensor& gradient, const Tensor& gate, const Tensor& x,
                            OptionalDtype of_gate, OptionalDtype of_x);

}  // namespace cudacourse::ops
