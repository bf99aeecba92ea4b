// Reductions: schemas, meta kernels, and the public functions.
#include <cudacourse/cudacourse.h>

#include "ops/common/library.h"
#include "ops/reduce/run.h"

namespace cudacourse {
namespace ops {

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

TORCH_LIBRARY_IMPL(cudacourse, Meta, m) {
  Reductions<void>::implement(m);
}

}  // namespace ops

at::Tensor sum(const at::Tensor& x, at::OptionalIntArrayRef dim, bool keepdim,
               std::optional<at::ScalarType> dtype) {
  static const auto op = ops::find_operator<decltype(sum)>("cudacourse::sum");
  return op.call(x, dim, keepdim, dtype);
}

at::Tensor mean(const at::Tensor& x, at::OptionalIntArrayRef dim, bool keepdim,
                std::optional<at::ScalarType> dtype) {
  static const auto op = ops::find_operator<decltype(mean)>("cudacourse::mean");
  return op.call(x, dim, keepdim, dtype);
}

at::Tensor amax(const at::Tensor& x, at::OptionalIntArrayRef dim, bool keepdim) {
  static const auto op = ops::find_operator<decltype(amax)>("cudacourse::amax");
  return op.call(x, dim, keepdim);
}

at::Tensor amin(const at::Tensor& x, at::OptionalIntArrayRef dim, bool keepdim) {
  static const auto op = ops::find_operator<decltype(amin)>("cudacourse::amin");
  return op.call(x, dim, keepdim);
}

std::tuple<at::Tensor, at::Tensor> aminmax(const at::Tensor& x, at::OptionalIntArrayRef dim,
                                           bool keepdim) {
  static const auto op = ops::find_operator<decltype(aminmax)>("cudacourse::aminmax");
  return op.call(x, dim, keepdim);
}

at::Tensor argmax(const at::Tensor& x, std::optional<int64_t> dim, bool keepdim) {
  static const auto op = ops::find_operator<decltype(argmax)>("cudacourse::argmax");
  return op.call(x, dim, keepdim);
}

at::Tensor argmin(const at::Tensor& x, std::optional<int64_t> dim, bool keepdim) {
  static const auto op = ops::find_operator<decltype(argmin)>("cudacourse::argmin");
  return op.call(x, dim, keepdim);
}

std::tuple<at::Tensor, at::Tensor> var_mean(const at::Tensor& x, at::OptionalIntArrayRef dim,
                                            const at::Scalar& correction, bool keepdim) {
  static const auto op = ops::find_operator<ops::TensorPair(
      const at::Tensor&, at::OptionalIntArrayRef, const at::Scalar&, bool)>("cudacourse::var_mean");
  return op.call(x, dim, correction, keepdim);
}

at::Tensor logsumexp(const at::Tensor& x, at::OptionalIntArrayRef dim, bool keepdim,
                     std::optional<at::ScalarType> dtype) {
  static const auto op = ops::find_operator<decltype(logsumexp)>("cudacourse::logsumexp");
  return op.call(x, dim, keepdim, dtype);
}

at::Tensor dot(const at::Tensor& a, const at::Tensor& b, int64_t dim) {
  static const auto op = ops::find_operator<decltype(dot)>("cudacourse::dot");
  return op.call(a, b, dim);
}

}  // namespace cudacourse
