#include "ops/compact/views.h"

#include <numeric>

#include "ops/common/dims.h"
#include "ops/common/dtype.h"

namespace cudacourse::ops {
namespace {

Dims<1> row_in_bytes(const Tensor& x) {
  return in_bytes(x.sizes().slice(1), x.strides().slice(1), x.element_size());
}

}  // namespace

RowMajor::RowMajor(Tensor input, at::IntArrayRef shape) : tensor(std::move(input)) {
  const auto merged = [&] { return Dims<1>(shape, every_dim, tensor).merge(); };
  if (c10::multiply_integers(shape) == 0) {
    layout.count = 0;
  } else {
    if (!merged().fits()) tensor = tensor.expand(shape).contiguous();
    layout = merged().layout();
  }
  data = tensor.const_data_ptr();
  bytes = tensor.element_size();
}

RowsOf::RowsOf(Tensor input) : tensor(std::move(input)) {
  if (!row_in_bytes(tensor).fits()) tensor = tensor.contiguous();
  data = tensor.const_data_ptr();
  count = tensor.size(0);
  pitch = count > 1 ? tensor.stride(0) * tensor.element_size() : 0;

  Dims<1> units = row_in_bytes(tensor);
  unit_bytes = units.widen(std::gcd(alignment(tensor, sizeof(kernels::SixteenBytes)), pitch));
  layout = units.layout();
  width = kernels::Divider(layout.count);
  pitch /= unit_bytes;
}

kernels::compact::MarkedShape to_marked_shape(const Tensor& x) {
  kernels::compact::MarkedShape shape;
  shape.rank = static_cast<int>(x.dim());
  for (int d = 1; d < shape.rank; ++d) shape.sizes[d] = kernels::Divider(x.size(d));
  return shape;
}

kernels::compact::Grouping to_grouping(const Tensor& keys, const Grouped& out) {
  const auto& [order, offsets] = out;
  return {.keys = to_input(keys),
          .stride = keys.stride(0),
          .count = keys.numel(),
          .num_keys = offsets.numel() - 1,
          .order = order.mutable_data_ptr<int64_t>(),
          .offsets = offsets.mutable_data_ptr<int64_t>()};
}

}  // namespace cudacourse::ops
