// Tensors as the compaction kernels read them. Each view holds its tensor, or a copy in a simpler
// layout.
#pragma once

#include "kernels/compact/compact.h"
#include "kernels/compact/group.h"
#include "ops/compact/compact.h"

namespace cudacourse::ops {

// A tensor, broadcast to `shape` and read in row-major order.
struct RowMajor : kernels::compact::Elements {
  Tensor tensor;

  RowMajor(Tensor input, at::IntArrayRef shape);
  explicit RowMajor(const Tensor& input) : RowMajor(input, input.sizes()) {}
};

// The slices along dimension 0, which must not be empty ones.
struct RowsOf : kernels::compact::Rows {
  Tensor tensor;

  explicit RowsOf(Tensor input);
};

// For a tensor that has elements.
kernels::compact::MarkedShape to_marked_shape(const Tensor& x);

kernels::compact::Grouping to_grouping(const Tensor& keys, const Grouped& out);

}  // namespace cudacourse::ops
