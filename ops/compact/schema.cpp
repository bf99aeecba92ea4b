// Compaction: schemas and the public functions.
#include <cudacourse/cudacourse.h>

#include "ops/common/library.h"
#include "ops/compact/compact.h"

namespace cudacourse {
namespace ops {

Tensor masked_spread(const Tensor& values, const Tensor& mask) {
  return call<"_masked_spread">(values, mask);
}

TORCH_LIBRARY_FRAGMENT(cudacourse, m) {
  const std::vector waits{at::Tag::dynamic_output_shape, at::Tag::cudagraph_unsafe};
  define(m, "masked_select(Tensor x, Tensor mask) -> Tensor", waits);
  define(m, "select_if(Tensor x, str cmp, Scalar value) -> Tensor", waits);
  define(m, "select_if.tensor(Tensor x, str cmp, Tensor value) -> Tensor", waits);
  define(m, "nonzero(Tensor x) -> Tensor", waits);
  define(m,
         "compact(Tensor[] xs, Tensor mask, SymInt? capacity=None) "
         "-> (Tensor[] rows, Tensor index, Tensor count)");
  define(m, "uncompact(Tensor rows, Tensor index, SymInt size) -> Tensor");
  define(m, "gather_rows(Tensor x, Tensor index) -> Tensor");
  define(m, "group_by_key(Tensor keys, SymInt num_keys) -> (Tensor order, Tensor offsets)");
  define(m, "_masked_spread(Tensor values, Tensor mask) -> Tensor");
}

}  // namespace ops

at::Tensor masked_select(const at::Tensor& x, const at::Tensor& mask) {
  return ops::call<"masked_select">(x, mask);
}

at::Tensor select_if(const at::Tensor& x, std::string_view cmp, const at::Scalar& value) {
  return ops::call<"select_if">(x, cmp, value);
}

at::Tensor select_if(const at::Tensor& x, std::string_view cmp, const at::Tensor& value) {
  return ops::call<"select_if.tensor">(x, cmp, value);
}

at::Tensor nonzero(const at::Tensor& x) {
  return ops::call<"nonzero">(x);
}

ops::Compacted compact(at::TensorList xs, const at::Tensor& mask,
                       std::optional<c10::SymInt> capacity) {
  return ops::call<"compact", ops::Compacted>(xs, mask, capacity);
}

at::Tensor uncompact(const at::Tensor& rows, const at::Tensor& index, c10::SymInt size) {
  return ops::call<"uncompact">(rows, index, size);
}

at::Tensor gather_rows(const at::Tensor& x, const at::Tensor& index) {
  return ops::call<"gather_rows">(x, index);
}

ops::Grouped group_by_key(const at::Tensor& keys, c10::SymInt num_keys) {
  return ops::call<"group_by_key", ops::Grouped>(keys, num_keys);
}

}  // namespace cudacourse
