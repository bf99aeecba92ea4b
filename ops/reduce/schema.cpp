// Reductions: schemas, autocast rules and the public functions.
#include <ATen/autocast_mode.h>
#include <cudacourse/cudacourse.h>

#include "ops/common/library.h"
#include "ops/reduce/reduce.h"

namespace cudacourse {
namespace ops {
namespace {

template <c10::DeviceType kDevice>
Tensor dot_in_half(const Tensor& a, const Tensor& b, int64_t dim) {
  const c10::impl::ExcludeDispatchKeyGuard guard(c10::autocast_dispatch_keyset);
  const at::ScalarType half = at::autocast::get_autocast_dtype(kDevice);
  return cudacourse::dot(at::autocast::cached_cast(half, a, kDevice),
                         at::autocast::cached_cast(half, b, kDevice), dim);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(cudacourse, m) {
  for (const char* schema : {
           "sum(Tensor x, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) -> "
           "Tensor",
           "mean(Tensor x, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) -> "
           "Tensor",
           "amax(Tensor x, int[1]? dim=None, bool keepdim=False) -> Tensor",
           "amin(Tensor x, int[1]? dim=None, bool keepdim=False) -> Tensor",
           "aminmax(Tensor x, int[1]? dim=None, bool keepdim=False) -> (Tensor min, Tensor max)",
           "argmax(Tensor x, int? dim=None, bool keepdim=False) -> Tensor",
           "argmin(Tensor x, int? dim=None, bool keepdim=False) -> Tensor",
           "var_mean(Tensor x, int[1]? dim=None, *, Scalar correction=1, bool keepdim=False) -> "
           "(Tensor var, Tensor mean)",
           "logsumexp(Tensor x, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) "
           "-> Tensor",
           "dot(Tensor a, Tensor b, int dim=-1) -> Tensor",
       }) {
    define(m, schema);
  }
}

// Each takes the dtype that torch's counterpart does.
TORCH_LIBRARY_IMPL(cudacourse, AutocastCUDA, m) {
  m.impl("sum", autocast_to_float32());
  m.impl("logsumexp", autocast_to_float32());
  m.impl("dot", TORCH_FN(dot_in_half<c10::kCUDA>));
}

TORCH_LIBRARY_IMPL(cudacourse, AutocastCPU, m) {
  m.impl("logsumexp", autocast_to_float32());
  m.impl("dot", TORCH_FN(dot_in_half<c10::kCPU>));
}

}  // namespace ops

at::Tensor sum(const at::Tensor& x, at::OptionalIntArrayRef dim, bool keepdim,
               std::optional<at::ScalarType> dtype) {
  return ops::call<"sum">(x, dim, keepdim, dtype);
}

at::Tensor mean(const at::Tensor& x, at::OptionalIntArrayRef dim, bool keepdim,
                std::optional<at::ScalarType> dtype) {
  return ops::call<"mean">(x, dim, keepdim, dtype);
}

at::Tensor amax(const at::Tensor& x, at::OptionalIntArrayRef dim, bool keepdim) {
  return ops::call<"amax">(x, dim, keepdim);
}

at::Tensor amin(const at::Tensor& x, at::OptionalIntArrayRef dim, bool keepdim) {
  return ops::call<"amin">(x, dim, keepdim);
}

std::tuple<at::Tensor, at::Tensor> aminmax(const at::Tensor& x, at::OptionalIntArrayRef dim,
                                           bool keepdim) {
  return ops::call<"aminmax", ops::TensorPair>(x, dim, keepdim);
}

at::Tensor argmax(const at::Tensor& x, std::optional<int64_t> dim, bool keepdim) {
  return ops::call<"argmax">(x, dim, keepdim);
}

at::Tensor argmin(const at::Tensor& x, std::optional<int64_t> dim, bool keepdim) {
  return ops::call<"argmin">(x, dim, keepdim);
}

std::tuple<at::Tensor, at::Tensor> var_mean(const at::Tensor& x, at::OptionalIntArrayRef dim,
                                            const at::Scalar& correction, bool keepdim) {
  return ops::call<"var_mean", ops::TensorPair>(x, dim, correction, keepdim);
}

at::Tensor logsumexp(const at::Tensor& x, at::OptionalIntArrayRef dim, bool keepdim,
                     std::optional<at::ScalarType> dtype) {
  return ops::call<"logsumexp">(x, dim, keepdim, dtype);
}

at::Tensor dot(const at::Tensor& a, const at::Tensor& b, int64_t dim) {
  return ops::call<"dot">(a, b, dim);
}

}  // namespace cudacourse
