// Elementwise operators: argument checks and result types.
#include <c10/core/DefaultDtype.h>

#include "ops/elementwise/elementwise.h"

namespace cudacourse::ops {
namespace {

// What torch's type promotion goes by. A 0-dim tensor has less say than one with dimensions, and a
// number still less: each decides only if it is of a higher kind.
struct Typed {
  enum Say : uint8_t { kNumber, kZeroDim, kDims };

  at::ScalarType dtype;
  Say say;

  int kind() const { return dtype == at::kBool ? 0 : c10::isFloatingType(dtype) ? 2 : 1; }
};

Typed typed(const Tensor& tensor) {
  return {tensor.scalar_type(), tensor.dim() > 0 ? Typed::kDims : Typed::kZeroDim};
}

Typed typed(const at::Scalar& number) {
  if (number.isFloatingPoint()) return {c10::get_default_dtype_as_scalartype(), Typed::kNumber};
  return {number.isBoolean() ? at::kBool : at::kLong, Typed::kNumber};
}

Typed typed(Typed known) {
  return known;
}

// Torch does not promote uint16 with other integers. These are NumPy's answers.
at::ScalarType promote_dtypes(at::ScalarType a, at::ScalarType b) {
  if (b == at::kUInt16) std::swap(a, b);
  if (a != at::kUInt16 || c10::isFloatingType(b)) return c10::promoteTypes(a, b);
  return c10::isSignedType(b) ? c10::promoteTypes(at::kInt, b) : a;
}

template <class First, class Second>
Typed promoted(const First& first, const Second& second) {
  Typed louder = typed(first);
  Typed other = typed(second);
  if (louder.say < other.say) std::swap(louder, other);
  const bool heard = louder.say == other.say || other.kind() > louder.kind();
  return {heard ? promote_dtypes(louder.dtype, other.dtype) : louder.dtype, louder.say};
}

template <int N>
Call<N> checked(const char* name, std::array<const char*, N> names, Inputs<N> inputs) {
  const Check check(name);
  const Tensor& home = on_device(inputs);
  for (int n = 0; n < N; ++n) {
    check.dtype(names[n], inputs[n].scalar_type(), Accepts::kReals);
    check.number_or_same_device(names[n], inputs[n], names[&home - inputs.data()], home);
  }
  const at::ScalarType dtype = promoted(inputs[0], inputs[1]).dtype;
  return {check, names, std::move(inputs), dtype};
}

}  // namespace

kernels::elementwise::Activation parse_activation(std::string_view act) {
  constexpr std::array<std::string_view, 5> kNames = {"silu", "gelu", "gelu_tanh", "relu",
                                                      "sigmoid"};
  const auto* found = std::ranges::find(kNames, act);
  Check("gated").that(found != kNames.end(),
                      "act must be silu, gelu, gelu_tanh, relu or sigmoid, but is '", act, "'");
  return static_cast<kernels::elementwise::Activation>(found - kNames.begin());
}

template <int N>
Tensor Call<N>::allocate(at::ScalarType stored) const {
  c10::SymDimVector shape = check.broadcast(names[0], inputs[0], names[1], inputs[1]);
  for (int n = 2; n < N; ++n) {
    std::string earlier = names[0];
    for (int k = 1; k < n; ++k) earlier.append(", ").append(names[k]);
    shape = check.broadcast(earlier.c_str(), shape, names[n], inputs[n].sym_sizes());
  }
  return empty_in_order_of(inputs, shape, on_device(inputs).options().dtype(stored));
}

template struct Call<2>;
template struct Call<3>;
template struct Call<4>;

Call<2> add_call(const Tensor& a, const Tensor& b, const at::Scalar& alpha) {
  Call<2> call = checked<2>("add", {"a", "b"}, {a, b});
  const bool floats = at::isFloatingType(call.dtype);
  if (alpha.isComplex() || (alpha.isFloatingPoint() && !floats)) {
    call.check.that(false, "alpha must be ", floats ? "real" : "an integer",
                    " for a result of dtype ", dtype_name(call.dtype), ", but is ", alpha);
  }
  return call;
}

Call<2> mul_call(const Tensor& a, const Tensor& b) {
  return checked<2>("mul", {"a", "b"}, {a, b});
}

Call<2> axpby_call(const Tensor& x, const Tensor& y, const at::Scalar& a, const at::Scalar& b) {
  Call<2> call = checked<2>("axpby", {"x", "y"}, {x, y});
  Numeric(a).check(call.check, "a", x);
  Numeric(b).check(call.check, "b", x);
  call.dtype = promoted(promoted(x, a), promoted(y, b)).dtype;
  return call;
}

Call<4> axpby_tensor_call(const Tensor& x, const Tensor& y, const Tensor& a, const Tensor& b) {
  Call<4> call = checked<4>("axpby", {"x", "y", "a", "b"}, {x, y, a, b});
  call.dtype = promoted(promoted(x, a), promoted(y, b)).dtype;
  return call;
}

Call<2> chain_rule_call(const Tensor& gradient, const Tensor& slope, at::ScalarType dtype) {
  Call<2> call = checked<2>("_chain_rule", {"gradient", "slope"}, {gradient, slope});
  call.check.dtype("dtype", dtype, Accepts::kFloats);
  call.dtype = c10::promoteTypes(gradient.scalar_type(), dtype);
  return call;
}

Call<3> muladd_call(const Tensor& a, const Tensor& b, const Tensor& c) {
  Call<3> call = checked<3>("muladd", {"a", "b", "c"}, {a, b, c});
  call.dtype = promoted(promoted(a, b), c).dtype;
  return call;
}

Call<2> gated_call(const Tensor& gate, const Tensor& x) {
  Check("gated").dtype("gate", gate.scalar_type(), Accepts::kFloats);
  return checked<2>("gated", {"gate", "x"}, {gate, x});
}

Call<3> gated_backward_call(const Tensor& gradient, const Tensor& gate, const Tensor& x,
                            OptionalDtype of_gate, OptionalDtype of_x) {
  Call<3> call = checked<3>("_gated_backward", {"gradient", "gate", "x"}, {gradient, gate, x});
  call.check.dtype("gradient", gradient.scalar_type(), Accepts::kFloats);
  call.check.that(of_gate || of_x, "one of the gradients must be wanted");
  call.dtype = gradient.scalar_type();
  for (const OptionalDtype wanted : {of_gate, of_x}) {
    if (!wanted) continue;
    call.check.dtype("each dtype", *wanted, Accepts::kFloats);
    call.dtype = c10::promoteTypes(call.dtype, *wanted);
  }
  return call;
}

}  // namespace cudacourse::ops
