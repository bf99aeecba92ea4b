// Compaction: schemas and the public functions. Where the size of a result depends on the data,
// there is no meta kernel; the Python package gives the operator a fake one.
#include <cudacourse/cudacourse.h>

#include "ops/common/library.h"
#include "ops/common/numeric.h"
#include "ops/compact/compact.h"

namespace cudacourse {
namespace ops {
namespace {

template <class Value>
Tensor call_select_if(const Tensor& x, std::string_view cmp, const Value& value) {
  static const auto op =
      find_operator<decltype(call_select_if<Value>)>("cudacourse::select_if", kOverloadFor<Value>);
  return op.call(x, cmp, value);
}

}  // namespace

Tensor masked_spread(const Tensor& values, const Tensor& mask) {
  static const auto op = find_operator<decltype(masked_spread)>("cudacourse::_masked_spread");
  return op.call(values, mask);
}

Tensor take_rows(const Tensor& rows, const Tensor& index) {
  static const auto op = find_operator<decltype(take_rows)>("cudacourse::_take_rows");
  return op.call(rows, index);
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
  define(m, "group_by_key(Tensor keys, SymInt num_keys) -> (Tensor order, Tensor offsets)");
  define(m, "_masked_spread(Tensor values, Tensor mask) -> Tensor");
  define(m, "_take_rows(Tensor rows, Tensor index) -> Tensor");
}

TORCH_LIBRARY_IMPL(cudacourse, Meta, m) {
  m.impl("compact", TORCH_FN(compact_meta));
  m.impl("uncompact", TORCH_FN(uncompact_meta));
  m.impl("group_by_key", TORCH_FN(group_by_key_meta));
  m.impl("_masked_spread", TORCH_FN(masked_spread_meta));
  m.impl("_take_rows", TORCH_FN(take_rows_meta));
}

}  // namespace ops

at::Tensor masked_select(const at::Tensor& x, const at::Tensor& mask) {
  static const auto op = ops::find_operator<decltype(masked_select)>("cudacourse::masked_select");
  return op.call(x, mask);
}

at::Tensor select_if(const at::Tensor& x, std::string_view cmp, const at::Scalar& value) {
  return ops::call_select_if(x, cmp, value);
}

at::Tensor select_if(const at::Tensor& x, std::string_view cmp, const at::Tensor& value) {
  return ops::call_select_if(x, cmp, value);
}

at::Tensor nonzero(const at::Tensor& x) {
  static const auto op = ops::find_operator<decltype(nonzero)>("cudacourse::nonzero");
  return op.call(x);
}

ops::Compacted compact(at::TensorList xs, const at::Tensor& mask,
                       std::optional<c10::SymInt> capacity) {
  static const auto op = ops::find_operator<decltype(compact)>("cudacourse::compact");
  return op.call(xs, mask, std::move(capacity));
}

at::Tensor uncompact(const at::Tensor& rows, const at::Tensor& index, c10::SymInt size) {
  static const auto op = ops::find_operator<decltype(uncompact)>("cudacourse::uncompact");
  return op.call(rows, index, std::move(size));
}

ops::Grouped group_by_key(const at::Tensor& keys, c10::SymInt num_keys) {
  static const auto op = ops::find_operator<decltype(group_by_key)>("cudacourse::group_by_key");
  return op.call(keys, std::move(num_keys));
}

}  // namespace cudacourse
