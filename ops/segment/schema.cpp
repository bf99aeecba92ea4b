// Segments: schemas and the functions that call them.
#include <cudacourse/cudacourse.h>

#include "ops/common/library.h"
#include "ops/segment/segment.h"

namespace cudacourse {
namespace ops {

Tensor segment_spread(const Tensor& values, const Tensor& offsets, c10::SymInt size) {
  return call<"_segment_spread">(values, offsets, size);
}

Tensor scatter_products(const Tensor& gradient, const Tensor& sources,
                        const OptionalTensor& targets, const OptionalTensor& weights,
                        c10::SymInt size) {
  return call<"_scatter_products">(gradient, sources, targets, weights, size);
}

Tensor row_dots(const Tensor& gradient, const Tensor& sources, const OptionalTensor& targets,
                const Tensor& x) {
  return call<"_row_dots">(gradient, sources, targets, x);
}

Tensor segment_reduce_backward(const Tensor& gradient, const Tensor& x, const Tensor& offsets,
                               const OptionalTensor& order, std::string_view reduce) {
  return call<"_segment_reduce_backward">(gradient, x, offsets, order, reduce);
}

TORCH_LIBRARY_FRAGMENT(cudacourse, m) {
  for (const char* schema : {
           "segment_reduce(Tensor x, Tensor offsets, str reduce, Tensor? order=None, Tensor? "
           "weights=None, *, Scalar? empty=None) -> Tensor",
           "scatter_reduce(Tensor x, Tensor index, SymInt size, str reduce, *, Scalar? empty=None) "
           "-> Tensor",
           "_segment_spread(Tensor x, Tensor offsets, SymInt size) -> Tensor",
           "_scatter_products(Tensor gradient, Tensor sources, Tensor? targets, Tensor? weights, "
           "SymInt size) -> Tensor",
           "_row_dots(Tensor gradient, Tensor sources, Tensor? targets, Tensor x) -> Tensor",
           "_segment_reduce_backward(Tensor gradient, Tensor x, Tensor offsets, Tensor? order, str "
           "reduce) -> Tensor",
       }) {
    define(m, schema);
  }
}

}  // namespace ops

at::Tensor segment_reduce(const at::Tensor& x, const at::Tensor& offsets, std::string_view reduce,
                          const std::optional<at::Tensor>& order,
                          const std::optional<at::Tensor>& weights,
                          const std::optional<at::Scalar>& empty) {
  return ops::call<"segment_reduce">(x, offsets, reduce, order, weights, empty);
}

at::Tensor scatter_reduce(const at::Tensor& x, const at::Tensor& index, c10::SymInt size,
                          std::string_view reduce, const std::optional<at::Scalar>& empty) {
  return ops::call<"scatter_reduce">(x, index, size, reduce, empty);
}

}  // namespace cudacourse
