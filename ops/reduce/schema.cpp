// Reductions: schemas, autocast rules and the public functions.
#include <ATen/autocast_mode.h>
#include <cudacourse/cudacourse.h>

#include "ops/common/autograd.h"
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

TensorPair amin_forward(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim) {
  return call<"_amin_forward", TensorPair>(x, dim, keepdim);
}

TensorPair amax_forward(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim) {
  return call<"_amax_forward", TensorPair>(x, dim, keepdim);
}

TensorQuad aminmax_forward(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim) {
  return call<"_aminmax_forward", TensorQuad>(x, dim, keepdim);
}

TensorTriple var_mean_forward(const Tensor& x, at::OptionalIntArrayRef dim,
                              const at::Scalar& correction, bool keepdim) {
  return call<"_var_mean_forward", TensorTriple>(x, dim, correction, keepdim);
}

TensorTriple logsumexp_forward(const Tensor& x, at::OptionalIntArrayRef dim, bool keepdim,
                               OptionalDtype dtype, bool keeps_excess) {
  return call<"_logsumexp_forward", TensorTriple>(x, dim, keepdim, dtype, keeps_excess);
}

TensorTriple token_stats_forward(const Tensor& logits, const Tensor& targets,
                                 const OptionalTensor& stored_temperature,
                                 const at::Scalar& temperature, int64_t ignore_index) {
  return call<"_token_stats_forward", TensorTriple>(logits, targets, stored_temperature,
                                                    temperature, ignore_index);
}

Tensor chain_sum(const Tensor& gradient, const Tensor& slope, at::IntArrayRef dims,
                 at::ScalarType dtype, std::optional<std::string_view> act) {
  return call<"_chain_sum">(gradient, slope, dims, dtype, act);
}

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
           "token_stats(Tensor logits, Tensor targets, *, Scalar temperature=1.0, int "
           "ignore_index=-100) -> (Tensor logprob, Tensor entropy)",
           "token_stats.tensor(Tensor logits, Tensor targets, Tensor temperature, *, int "
           "ignore_index=-100) -> (Tensor logprob, Tensor entropy)",
           "_amin_forward(Tensor x, int[1]? dim, bool keepdim) -> (Tensor, Tensor)",
           "_amax_forward(Tensor x, int[1]? dim, bool keepdim) -> (Tensor, Tensor)",
           "_aminmax_forward(Tensor x, int[1]? dim, bool keepdim) -> (Tensor, Tensor, Tensor, "
           "Tensor)",
           "_var_mean_forward(Tensor x, int[1]? dim, *, Scalar correction, bool keepdim=False) -> "
           "(Tensor, Tensor, Tensor)",
           "_logsumexp_forward(Tensor x, int[1]? dim, bool keepdim, *, ScalarType? dtype, bool "
           "keeps_excess) -> (Tensor, Tensor, Tensor)",
           "_token_stats_forward(Tensor logits, Tensor targets, Tensor? stored_temperature, Scalar "
           "temperature, int ignore_index) -> (Tensor, Tensor, Tensor)",
           "_chain_sum(Tensor gradient, Tensor slope, int[] dims, ScalarType dtype, str? act) -> "
           "Tensor",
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

std::tuple<at::Tensor, at::Tensor> token_stats(const at::Tensor& logits, const at::Tensor& targets,
                                               const at::Scalar& temperature,
                                               int64_t ignore_index) {
  return ops::call<"token_stats", ops::TensorPair>(logits, targets, temperature, ignore_index);
}

std::tuple<at::Tensor, at::Tensor> token_stats(const at::Tensor& logits, const at::Tensor& targets,
                                               const at::Tensor& temperature,
                                               int64_t ignore_index) {
  return ops::call<"token_stats.tensor", ops::TensorPair>(logits, targets, temperature,
                                                          ignore_index);
}

}  // namespace cudacourse
