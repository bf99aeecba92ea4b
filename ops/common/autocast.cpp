// Under autocast, an operator takes the dtype that torch's counterpart does. Those that are not
// here are left alone.
#include <ATen/autocast_mode.h>
#include <cudacourse/cudacourse.h>

#include "ops/common/library.h"

namespace cudacourse::ops {
namespace {

using at::Tensor;
using OptionalDtype = std::optional<at::ScalarType>;
using WithoutAutocast = c10::impl::ExcludeDispatchKeyGuard;

// The kernels read half types as they are, so widening costs no copy.
OptionalDtype widened(const Tensor& x, OptionalDtype dtype) {
  return !dtype && at::isReducedFloatingType(x.scalar_type()) ? at::kFloat : dtype;
}

template <auto kReduce>
Tensor reduce_in_float32(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim,
                         OptionalDtype dtype) {
  const WithoutAutocast guard(c10::autocast_dispatch_keyset);
  return kReduce(x, dim, keepdim, widened(x, dtype));
}

Tensor cumsum_in_float32(const Tensor& x, int64_t dim, const std::optional<Tensor>& offsets,
                         bool exclusive, bool reverse, OptionalDtype dtype) {
  const WithoutAutocast guard(c10::autocast_dispatch_keyset);
  return cudacourse::cumsum(x, dim, offsets, exclusive, reverse, widened(x, dtype));
}

template <c10::DeviceType kDevice>
Tensor dot_in_half(const Tensor& a, const Tensor& b, int64_t dim) {
  const WithoutAutocast guard(c10::autocast_dispatch_keyset);
  const at::ScalarType half = at::autocast::get_autocast_dtype(kDevice);
  return cudacourse::dot(at::autocast::cached_cast(half, a, kDevice),
                         at::autocast::cached_cast(half, b, kDevice), dim);
}

}  // namespace

TORCH_LIBRARY_IMPL(cudacourse, AutocastCUDA, m) {
  m.impl("sum", TORCH_FN(reduce_in_float32<cudacourse::sum>));
  m.impl("logsumexp", TORCH_FN(reduce_in_float32<cudacourse::logsumexp>));
  m.impl("cumsum", TORCH_FN(cumsum_in_float32));
  m.impl("dot", TORCH_FN(dot_in_half<c10::kCUDA>));
}

TORCH_LIBRARY_IMPL(cudacourse, AutocastCPU, m) {
  m.impl("logsumexp", TORCH_FN(reduce_in_float32<cudacourse::logsumexp>));
  m.impl("dot", TORCH_FN(dot_in_half<c10::kCPU>));
}

}  // namespace cudacourse::ops
