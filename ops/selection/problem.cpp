// Describes tensors to the selection kernels.
#include <ATen/ops/empty_permuted.h>

#include "ops/common/dims.h"
#include "ops/selection/selection.h"

namespace cudacourse::ops {
namespace {

using kernels::selection::Coding;

// A copy whose lines are contiguous.
Tensor with_dims_last(const Tensor& x, DimSet dims) {
  at::DimVector order(x.dim());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_partition(order, [&](int64_t d) { return !dims[d]; });
  return at::empty_permuted(x.sizes(), order, x.options()).copy_(x);
}

template <class T>
T* data_or_null(const Tensor& tensor) {
  return tensor.defined() ? tensor.mutable_data_ptr<T>() : nullptr;
}

}  // namespace

Selection SelectionCall::describe() {
  Selection selection = wanted;
  selection.results =
      values.numel() / (x.numel() / count_reduced(x.sym_sizes(), dims).expect_int());
  Dims<1> along;
  Dims<2> lines;
  // A head takes the place of its dimension. Levels come first.
  const bool is_head = selection.kind == kernels::selection::Kind::kHead;
  int64_t stride = 1;  // in the results
  for (int64_t d = x.dim() - 1; d >= 0; --d) {
    if (!dims[d]) {
      lines.push({x.size(d), {x.stride(d), std::exchange(stride, stride * x.size(d))}});
      continue;
    }
    along.push({x.size(d), {x.stride(d)}});
    if (is_head) selection.result_stride = std::exchange(stride, stride * selection.results);
  }
  if (!is_head) selection.result_stride = stride;
  if (!indices.defined()) along.sort_by(0);
  if (!along.merge().fits() || !lines.sort_by(0).merge().fits()) {
    x = with_dims_last(x, dims);
    return describe();
  }
  selection.x = to_input(x);
  selection.along = along.layout();
  selection.lines = lines.layout();
  selection.coding = Coding(selection.x.dtype, selection.length(), selection.descends);
  selection.levels = to_input(levels);
  selection.level_stride = levels.defined() && levels.dim() == 1 ? levels.stride(0) : 0;
  selection.values = to_output(values);
  selection.indices = data_or_null<int64_t>(indices);
  selection.gaps = data_or_null<double>(gaps);
  selection.upper_indices = data_or_null<int64_t>(upper_indices);
  selection.weights = data_or_null<double>(weights);
  return selection;
}

Sampling SamplingCall::describe() {
  Sampling sampling;
  for (size_t which = 0; which < given.size(); ++which) {
    if (!given[which].defined() || !is_host_number(given[which])) continue;
    numbers[which] = read_host_number(std::exchange(given[which], {})).toDouble();
  }
  Dims<std::tuple_size_v<Sampling::Rows::Offsets>> rows;
  for (int64_t d = tokens.dim() - 1; d >= 0; --d) {
    Sampling::Rows::Offsets strides{};
    for (size_t which = 0; which < given.size(); ++which)
      strides[which] = broadcast_stride(given[which], d, tokens.dim());
    strides.back() = logits.stride(d);
    rows.push({tokens.size(d), strides});
  }
  if (!rows.merge().fits()) {
    logits = logits.contiguous();
    for (Tensor& each : given) each = each.defined() ? each.expand_as(tokens).contiguous() : each;
    return describe();
  }
  Dims<1> along;
  along.push({logits.size(-1), {logits.stride(-1)}});
  sampling.x = to_input(logits);
  sampling.along = along.layout();
  sampling.coding = Coding(sampling.x.dtype, sampling.length(), /*descends=*/true);
  sampling.rows = rows.layout();
  std::ranges::transform(given, sampling.given.begin(), to_input);
  sampling.numbers = numbers;
  sampling.tokens = tokens.mutable_data_ptr<int64_t>();
  return sampling;
}

}  // namespace cudacourse::ops
