// Describes tensors to the kernels of the segments.
#include "ops/common/dims.h"
#include "ops/common/dtype.h"
#include "ops/segment/segment.h"

namespace cudacourse::ops {
namespace {

int64_t row_stride(const Tensor& tensor) {
  return tensor.defined() ? tensor.stride(0) : 0;
}

// Every dimension but the first, in the memory order of tensor `leader`.
template <class... Tensors>
auto columns_of(const Tensor& shaped, int leader, const Tensors&... tensors) {
  const auto is_column = [](int64_t d) { return d > 0; };
  return Dims<sizeof...(Tensors)>(shaped.sizes(), is_column, tensors...).sort_by(leader).merge();
}

}  // namespace

SegmentProblem::SegmentProblem(Tensors described, int64_t entries) : tensors(std::move(described)) {
  Tensors& t = tensors;
  t.in.resize(in.size());
  t.given.resize(given.size());
  const Tensor& result = *std::ranges::find_if(t.out, &Tensor::defined);
  const auto merged = [&] {
    return columns_of(result, t.in[0].defined() ? kIn : kOut, t.in[0], t.in[1], result, t.given[0]);
  };
  if (!merged().fits()) {
    const auto lay_out = [&](Tensor& each) {
      if (each.defined()) each = each.contiguous();
    };
    std::ranges::for_each(t.in, lay_out);
    std::ranges::for_each(t.given, lay_out);
  }
  segments = {to_indices(t.offsets), entries};
  columns = merged().layout();
  row_strides = {row_stride(t.in[0]), row_stride(t.in[1]), row_stride(result),
                 row_stride(t.given[0])};
  std::ranges::transform(t.in, in.begin(), to_input);
  std::ranges::transform(t.given, given.begin(), to_input);
  std::ranges::transform(t.out, out.begin(), to_output);
  if (t.order.defined()) {
    order = to_indices(t.order);
    rows = (t.given[0].defined() ? t.given[0] : t.in[0]).size(0);
  }
  if (t.owners.defined()) owners = to_indices(t.owners);
  weights = to_input(t.weights);
  weight_stride = row_stride(t.weights);
}

RowDotsProblem::RowDotsProblem(std::array<Tensor, 2> inputs, const Tensor& sources,
                               const Tensor& targets, const Tensor& result)
    : tensors(std::move(inputs)) {
  const auto merged = [&] { return columns_of(tensors[1], 1, tensors[0], tensors[1]); };
  if (!merged().fits()) tensors = {tensors[0].contiguous(), tensors[1].contiguous()};
  columns = merged().layout();
  for (size_t n = 0; n < tensors.size(); ++n) {
    in[n] = tensors[n].const_data_ptr();
    rows[n] = tensors[n].size(0);
    row_strides[n] = tensors[n].stride(0);
  }
  dtype = to_dtype(tensors[0].scalar_type());
  index = {to_indices(sources), targets.defined() ? to_indices(targets) : kernels::Indices{}};
  out = result.mutable_data_ptr();
}

}  // namespace cudacourse::ops
