#include "ops/compact/comparison.h"

#include <algorithm>

namespace cudacourse::ops {

kernels::compact::Comparison check_comparison(const Tensor& x, std::string_view cmp,
                                              const Numeric& value) {
  constexpr Check check("select_if");
  constexpr std::array<std::string_view, 6> kNames = {"lt", "le", "gt", "ge", "eq", "ne"};
  check.dtype("x", x.scalar_type(), Accepts::kReals);
  value.check(check, "value", x);
  const auto* found = std::ranges::find(kNames, cmp);
  check.that(found != kNames.end(), "cmp must be lt, le, gt, ge, eq or ne, but is '", cmp, "'");
  return static_cast<kernels::compact::Comparison>(found - kNames.begin());
}

kernels::compact::Criterion to_criterion(const Tensor& x, kernels::compact::Comparison cmp,
                                         const Numeric& value) {
  const at::Scalar number = value.tensor.defined() ? read_host_number(value.tensor) : value.number;
  return kernels::compact::to_criterion<Types>(to_dtype(x.scalar_type()), cmp, to_exact(number));
}

Tensor to_mask(const Tensor& x, std::string_view cmp, const Numeric& value) {
  const auto compare = [&](const auto& rounded) {
    if (cmp == "lt") return x.lt(rounded);
    if (cmp == "le") return x.le(rounded);
    if (cmp == "gt") return x.gt(rounded);
    if (cmp == "ge") return x.ge(rounded);
    return cmp == "eq" ? x.eq(rounded) : x.eq(rounded).logical_not();  // DTensor lacks ne
  };
  const auto dtype = x.scalar_type();
  if (value.tensor.defined())
    return compare(value.tensor.detach().to(accumulator_dtype(dtype)).to(dtype));
  return compare(Types::floats(to_dtype(dtype), [&]<class T>() {
    return kernels::compact::round_to<T>(to_exact(value.number));
  }));
}

}  // namespace cudacourse::ops
