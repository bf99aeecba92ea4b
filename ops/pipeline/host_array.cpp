#include "ops/pipeline/host_array.h"

#include <ATen/ops/empty.h>

namespace cudacourse::ops {

at::DimVector with_rows(const at::Tensor& model, int64_t rows) {
  at::DimVector shape(model.sizes());
  shape[0] = rows;
  return shape;
}

std::vector<HostArray> HostArray::of(at::TensorList tensors) {
  std::vector<HostArray> arrays;
  for (const at::Tensor& tensor : tensors) arrays.push_back({tensor, tensor, {}});
  return arrays;
}

at::Tensor HostArray::stored_rows(int64_t begin, int64_t count) const {
  const bool backwards = !flipped.empty() && flipped[0] == 0;
  return stored.narrow(0, backwards ? rows() - begin - count : begin, count);
}

at::Tensor HostArray::read(int64_t begin, int64_t end) const {
  if (is_tensor() && begin >= 0 && end <= rows()) return stored.slice(0, begin, end);
  const at::Tensor values = at::empty(with_rows(model, end - begin), model.dtype());
  for (int64_t row = begin, count = 0; row < end && values.numel() > 0; row += count) {
    const int64_t first = (row % rows() + rows()) % rows();
    count = std::min(end - row, rows() - first);
    const at::Tensor from = stored_rows(first, count);
    const at::Tensor to = values.narrow(0, row - begin, count).view(-1).view(from.scalar_type());
    to.view(from.sizes()).copy_(flipped.empty() ? from : from.flip(flipped));
  }
  return values;
}

// `values` must be contiguous.
void HostArray::write(int64_t begin, const at::Tensor& values) const {
  if (values.numel() == 0) return;
  const at::Tensor to = stored_rows(begin, values.size(0));
  const at::Tensor from = values.view(-1).view(to.scalar_type()).view(to.sizes());
  to.copy_(flipped.empty() ? from : from.flip(flipped));
}

}  // namespace cudacourse::ops
