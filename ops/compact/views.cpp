#include "ops/compact/views.h"

#include <numeric>

#include "ops/common/dims.h"
#include "ops/common/dtype.h"

namespace cudacourse::ops {
namespace {

// The dimensions of one row, in bytes. An element's own bytes are the innermost.
Dims<1> row_in_bytes(const Tensor& x) {
  const int64_t bytes = x.element_size();
  Dims<1> dims;
  dims.push({bytes, {1}});
  for (int64_t d = x.dim() - 1; d > 0; --d) dims.push({x.size(d), {x.stride(d) * bytes}});
  return dims.merge();
}

}  // namespace

RowMajor::RowMajor(Tensor input, at::IntArrayRef shape) : tensor(std::move(input)) {
  const auto fold = [&] { return Dims<1>(shape, every_dim, tensor).merge(); };
  if (c10::multiply_integers(shape) == 0) {
    layout.count = 0;
  } else {
    if (!fold().fits()) tensor = tensor.expand(shape).contiguous();
    layout = fold().layout();
  }
  data = tensor.const_data_ptr();
  bytes = tensor.element_size();
}

RowsOf::RowsOf(Tensor input) : tensor(std::move(input)) {
  if (!row_in_bytes(tensor).fits()) tensor = tensor.contiguous();
  data = tensor.const_data_ptr();
  count = tensor.size(0);
  pitch = count > 1 ? tensor.stride(0) * tensor.element_size() : 0;

  // A unit divides the run of neighbouring bytes, and the address of every such run.
  Dims<1> bytes = row_in_bytes(tensor);
  auto& outer = bytes.list();
  int64_t run = 1;
  if (!outer.empty() && outer[0].strides[0] == 1) {
    run = outer[0].size;
    outer.erase(outer.begin());
  }
  constexpr int64_t kWidest = sizeof(kernels::SixteenBytes);
  const auto address = static_cast<int64_t>(reinterpret_cast<uintptr_t>(data) % kWidest);
  unit_bytes = kWidest;
  for (const int64_t step : {run, pitch, address}) unit_bytes = std::gcd(unit_bytes, step);
  for (const auto& dim : outer) unit_bytes = std::gcd(unit_bytes, dim.strides[0]);

  Dims<1> units;
  units.push({run / unit_bytes, {1}});
  for (const auto& dim : outer) units.push({dim.size, {dim.strides[0] / unit_bytes}});
  layout = units.layout();
  width = kernels::Divider(layout.count);
  pitch /= unit_bytes;
}

kernels::RowIndex to_row_index(const Tensor& index) {
  return {index.const_data_ptr<int64_t>(), index.numel(), index.stride(0)};
}

kernels::MarkedShape to_marked_shape(const Tensor& x) {
  kernels::MarkedShape shape;
  shape.rank = static_cast<int>(x.dim());
  for (int d = 1; d < shape.rank; ++d) shape.sizes[d] = kernels::Divider(x.size(d));
  return shape;
}

kernels::Grouping to_grouping(const Tensor& keys, const Grouped& out) {
  const auto& [order, offsets] = out;
  return {.keys = to_input(keys),
          .stride = keys.stride(0),
          .count = keys.numel(),
          .num_keys = static_cast<int>(offsets.numel() - 1),
          .order = order.mutable_data_ptr<int64_t>(),
          .offsets = offsets.mutable_data_ptr<int64_t>()};
}

}  // namespace cudacourse::ops
