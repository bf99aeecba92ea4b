// Spreads: schemas, autocast rules and the functions that call them.
#include <cudacourse/cudacourse.h>

#include "ops/common/library.h"
#include "ops/spread/spread.h"

namespace cudacourse {
namespace ops {

Tensor extremes_backward(const Tensor& x, const Tensor& gradient, const Tensor& extreme,
                         const Tensor& ties, const OptionalTensor& other_gradient,
                         const OptionalTensor& other_extreme, const OptionalTensor& other_ties,
                         at::IntArrayRef dims) {
  return call<"_extremes_backward">(x, gradient, extreme, ties, other_gradient, other_extreme,
                                    other_ties, dims);
}

Tensor var_mean_backward(const Tensor& x, const Tensor& of_var, const Tensor& mean,
                         const OptionalTensor& of_mean, at::IntArrayRef dims, c10::SymInt count,
                         const at::Scalar& correction) {
  return call<"_var_mean_backward">(x, of_var, mean, of_mean, dims, count, correction);
}

Tensor logsumexp_backward(const Tensor& x, const Tensor& gradient, const Tensor& peak,
                          const Tensor& excess, at::IntArrayRef dims) {
  return call<"_logsumexp_backward">(x, gradient, peak, excess, dims);
}

Tensor token_stats_backward(const Tensor& logits, const Tensor& targets, const Tensor& statistics,
                            const OptionalTensor& of_logprob, const OptionalTensor& of_entropy) {
  return call<"_token_stats_backward">(logits, targets, statistics, of_logprob, of_entropy);
}

Tensor softmax_backward(const Tensor& gradient, const Tensor& y, int64_t dim,
                        const OptionalTensor& offsets, bool is_log, at::ScalarType dtype) {
  return call<"_softmax_backward">(gradient, y, dim, offsets, is_log, dtype);
}

TORCH_LIBRARY_FRAGMENT(cudacourse, m) {
  for (const char* schema : {
           "softmax(Tensor x, int dim, Tensor? offsets=None, *, ScalarType? dtype=None) -> Tensor",
           "log_softmax(Tensor x, int dim, Tensor? offsets=None, *, ScalarType? dtype=None) -> "
           "Tensor",
           "_softmax_backward(Tensor gradient, Tensor y, int dim, Tensor? offsets, bool is_log, "
           "ScalarType dtype) -> Tensor",
           "_extremes_backward(Tensor x, Tensor gradient, Tensor extreme, Tensor ties, Tensor? "
           "other_gradient, Tensor? other_extreme, Tensor? other_ties, int[] dims) -> Tensor",
           "_var_mean_backward(Tensor x, Tensor of_var, Tensor mean, Tensor? of_mean, int[] dims, "
           "SymInt count, Scalar correction) -> Tensor",
           "_logsumexp_backward(Tensor x, Tensor gradient, Tensor peak, Tensor excess, int[] dims) "
           "-> Tensor",
           "_token_stats_backward(Tensor logits, Tensor targets, Tensor statistics, Tensor? "
           "of_logprob, Tensor? of_entropy) -> Tensor",
       }) {
    define(m, schema);
  }
}

TORCH_LIBRARY_IMPL(cudacourse, AutocastCUDA, m) {
  m.impl("softmax", autocast_to_float32());
  m.impl("log_softmax", autocast_to_float32());
}

}  // namespace ops

at::Tensor softmax(const at::Tensor& x, int64_t dim, const std::optional<at::Tensor>& offsets,
                   std::optional<at::ScalarType> dtype) {
  return ops::call<"softmax">(x, dim, offsets, dtype);
}

at::Tensor log_softmax(const at::Tensor& x, int64_t dim, const std::optional<at::Tensor>& offsets,
                       std::optional<at::ScalarType> dtype) {
  return ops::call<"log_softmax">(x, dim, offsets, dtype);
}

}  // namespace cudacourse
