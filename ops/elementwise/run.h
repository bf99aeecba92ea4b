// Runs the elementwise operators on a Device, which has `run(map, formula)` and `run(transpose)`.
#pragma once

#include "ops/common/library.h"
#include "ops/elementwise/elementwise.h"
#include "ops/elementwise/transpose.h"

namespace cudacourse::ops {

template <class Device>
class Elementwise {
 public:
  static void implement(torch::Library& m) {
    m.impl("add", TORCH_FN(add));
    m.impl("mul", TORCH_FN(mul));
    m.impl("axpby", TORCH_FN(axpby));
    m.impl("axpby.tensor", TORCH_FN(axpby_tensor));
    m.impl("_chain_rule", TORCH_FN(chain_rule));
    m.impl("muladd", TORCH_FN(muladd));
    m.impl("gated", TORCH_FN(gated));
    m.impl("_gated_backward", TORCH_FN(gated_gradients));
    m.impl("transpose", TORCH_FN(transpose));
  }

 private:
  // A result without a dtype is not wanted, and stays undefined.
  template <int N, class Op>
  static auto run_for_all(Call<N> call, const Op& op,
                          std::array<OptionalDtype, Op::kResults> dtypes) {
    std::array<Tensor, Op::kResults> outs;
    const auto allocate = [&](const auto& empty) {
      for (size_t r = 0; r < outs.size(); ++r) {
        if (const OptionalDtype dtype = dtypes[r]) outs[r] = empty(*dtype);
      }
    };
    if (only_checks(on_device(call.inputs))) {
      allocate([&](at::ScalarType dtype) { return call.allocate(dtype); });
      return outs;
    }
    const Device device(on_device(call.inputs));
    const bool alike = are_alike(call.inputs);
    allocate([&](at::ScalarType dtype) {
      return alike ? device.empty(call.inputs[0].sizes(), dtype) : call.allocate(dtype);
    });
    const Tensor& out = outs[0].defined() ? outs[0] : outs.back();
    if (out.numel() == 0) return outs;
    auto map = describe_map<N>(call.inputs, out);
    if constexpr (Op::kIsGradient) {
      map.dtype = to_dtype(call.dtype);
      std::ranges::transform(outs, map.outs.begin(), to_output);
    }
    device.run(map, op);
    return outs;
  }

  template <int N, class Op>
  static Tensor run(Call<N> call, const Op& op, OptionalDtype stored = std::nullopt) {
    const at::ScalarType dtype = stored.value_or(call.dtype);
    return std::move(run_for_all(std::move(call), op, {dtype})[0]);
  }

  static Tensor add(const Tensor& a, const Tensor& b, const at::Scalar& alpha) {
    Call<2> call = add_call(a, b, alpha);
    return run(std::move(call), kernels::elementwise::Add{{}, to_number(alpha)});
  }

  static Tensor mul(const Tensor& a, const Tensor& b) {
    return run(mul_call(a, b), kernels::elementwise::Mul{});
  }

  static Tensor axpby(const Tensor& x, const Tensor& y, const at::Scalar& a, const at::Scalar& b) {
    Call<2> call = axpby_call(x, y, a, b);
    return run(std::move(call), kernels::elementwise::Axpby{{}, to_number(a), to_number(b)});
  }

  static Tensor axpby_tensor(const Tensor& x, const Tensor& y, const Tensor& a, const Tensor& b) {
    return run(axpby_tensor_call(x, y, a, b), kernels::elementwise::AxpbyOfTensors{});
  }

  static Tensor chain_rule(const Tensor& gradient, const Tensor& slope, at::ScalarType dtype) {
    return run(chain_rule_call(gradient, slope, dtype), kernels::elementwise::ChainRule{}, dtype);
  }

  static Tensor muladd(const Tensor& a, const Tensor& b, const Tensor& c) {
    return run(muladd_call(a, b, c), kernels::elementwise::Muladd{});
  }

  static Tensor gated(const Tensor& gate, const Tensor& x, std::string_view act) {
    return run(gated_call(gate, x), kernels::elementwise::Gated{{}, parse_activation(act)});
  }

  static TensorPair gated_gradients(const Tensor& gradient, const Tensor& gate, const Tensor& x,
                                    std::string_view act, OptionalDtype of_gate,
                                    OptionalDtype of_x) {
    const kernels::elementwise::GatedBackward op{{}, parse_activation(act)};
    const auto outs =
        run_for_all(gated_backward_call(gradient, gate, x, of_gate, of_x), op, {of_gate, of_x});
    return {or_stand_in(outs[0], gradient), or_stand_in(outs[1], gradient)};
  }

  static Tensor transpose(const Tensor& x, int64_t dim0, int64_t dim1) {
    if (only_checks(x)) return transpose_meta(x, dim0, dim1);
    const Device device(x);
    const Swapped swapped(x, dim0, dim1);
    Tensor out = device.empty(swapped.sizes(), x.scalar_type());
    if (out.numel() == 0) return out;
    const auto copy = swapped.describe_copy(out);
    if (const auto* tiled = std::get_if<kernels::transpose::Transpose>(&copy)) {
      device.run(*tiled);
    } else {
      device.run(std::get<Map<1>>(copy), kernels::elementwise::Copy{});
    }
    return out;
  }
};

}  // namespace cudacourse::ops
