#include "ops/common/numeric.h"

namespace cudacourse::ops {

at::Scalar read_host_number(const Tensor& tensor) {
  const auto [data, dtype] = to_input(tensor);
  if (kernels::is_float(dtype)) return Types::load<double>(data, dtype, 0);
  return Types::load<int64_t>(data, dtype, 0);
}

void Numeric::check(const Check& check, const char* argument, const Tensor& x,
                    const char* x_argument) const {
  if (number.isComplex()) check.that(false, argument, " must be real, but is ", number);
  if (!tensor.defined()) return;
  check.that(tensor.dim() == 0, argument, " must be a number or a 0-dim tensor, but has shape ",
             tensor.sym_sizes());
  check.dtype(argument, tensor.scalar_type(), Accepts::kReals);
  check.host_or_same_device(argument, tensor, x_argument, x);
}

Numeric Numeric::ready_for(at::ScalarType dtype) const {
  if (!tensor.defined()) return *this;
  return tensor.is_cpu() ? Numeric(read_host_number(tensor)) : Numeric(tensor.to(dtype));
}

}  // namespace cudacourse::ops
