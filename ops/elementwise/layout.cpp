#include "ops/elementwise/layout.h"

#include <ATen/ops/empty_like.h>
#include <ATen/ops/empty_strided.h>

#include <numeric>

#include "ops/common/dims.h"
#include "ops/common/dtype.h"

namespace cudacourse::ops {
namespace {

// Positive if the inputs put dimension `i` outside dimension `j`, negative if inside, and 0 if they
// do not say. The first input that has both decides.
int compare_dims(at::TensorList inputs, c10::SymIntArrayRef shape, int64_t i, int64_t j) {
  for (const Tensor& input : inputs) {
    const int64_t added = static_cast<int64_t>(shape.size()) - input.dim();
    const auto repeats = [&](int64_t d) {
      return d < added || (is_one(input.sym_size(d - added)) && !is_one(shape[d])) ||
             TORCH_GUARD_OR_FALSE(input.sym_stride(d - added).sym_eq(0));
    };
    if (repeats(i) || repeats(j)) continue;
    const auto stride_i = input.sym_stride(i - added);
    const auto stride_j = input.sym_stride(j - added);
    if (TORCH_GUARD_OR_FALSE(stride_i.sym_lt(stride_j))) return -1;
    if (TORCH_GUARD_OR_FALSE(stride_i.sym_gt(stride_j))) return 1;
    if (TORCH_GUARD_OR_FALSE(shape[i].sym_gt(shape[j]))) return 1;
  }
  return 0;
}

// The inputs' offsets, in the memory order of `out`.
template <int N>
Layout<N> merge_dims(Inputs<N>& inputs, const Tensor& out) {
  Dims<N> dims;
  typename Dims<N>::Dim dim{out.numel(), {}};
  if (are_alike(inputs)) {
    dim.strides.fill(1);
    dims.push(dim);
    return dims.layout();
  }
  const auto merged = [&](const auto&... each) {
    return Dims<N + 1>(out.sizes(), every_dim, each..., out).sort_by(N).merge();
  };
  Dims<N + 1> with_out = std::apply(merged, inputs);
  if (!with_out.fits()) {
    for (Tensor& input : inputs) {
      if (input.dim() > 0) input = at::empty_like(out, input.options()).copy_(input);
    }
    with_out = std::apply(merged, inputs);
  }
  for (const auto& [size, strides] : with_out.list()) {
    dim.size = size;
    std::copy_n(strides.begin(), N, dim.strides.begin());
    dims.push(dim);
  }
  return dims.layout();
}

}  // namespace

Tensor empty_in_order_of(at::TensorList inputs, c10::SymIntArrayRef shape,
                         const at::TensorOptions& options) {
  if (std::all_of(inputs.begin(), inputs.end(),
                  [](const Tensor& input) { return input.is_contiguous_or_false(); })) {
    return empty_result(shape, options);
  }
  at::DimVector order(shape.size());  // innermost first
  std::iota(order.rbegin(), order.rend(), 0);
  for (size_t next = 1; next < order.size(); ++next) {
    size_t moving = next;
    for (size_t other = next; other-- > 0;) {
      const int comparison = compare_dims(inputs, shape, order[other], order[moving]);
      if (comparison < 0) break;
      if (comparison > 0) std::swap(order[other], order[std::exchange(moving, other)]);
    }
  }
  c10::SymDimVector strides(shape.size());
  c10::SymInt stride = 1;
  for (const int64_t d : order) {
    strides[d] = stride;
    stride *= shape[d].max(1);
  }
  return at::empty_strided_symint(shape, strides, for_result(options));
}

template <int N>
Map<N> describe_map(Inputs<N>& inputs, const Tensor& out) {
  Map<N> map{{}, merge_dims<N>(inputs, out), {to_output(out)}, to_dtype(out.scalar_type())};
  for (size_t n = 0; n < inputs.size(); ++n) {
    if (is_host_number(inputs[n])) {
      map.inputs[n].constant = to_number(read_host_number(inputs[n]));
    } else {
      map.inputs[n] = {inputs[n].const_data_ptr(), to_dtype(inputs[n].scalar_type()), {}};
    }
  }
  return map;
}

template Map<2> describe_map<2>(Inputs<2>& inputs, const Tensor& out);
template Map<3> describe_map<3>(Inputs<3>& inputs, const Tensor& out);
template Map<4> describe_map<4>(Inputs<4>& inputs, const Tensor& out);

}  // namespace cudacourse::ops
