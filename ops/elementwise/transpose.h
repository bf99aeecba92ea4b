// Works out what kind of copy a transpose is.
#pragma once

#include <variant>

#include "kernels/transpose/transpose.h"
#include "ops/elementwise/layout.h"

namespace cudacourse::ops {

Tensor transpose_meta(const Tensor& x, int64_t dim0, int64_t dim1);

// A tensor with two dimensions swapped. It holds the tensor, or a copy in a simpler layout.
class Swapped {
 public:
  Swapped(Tensor x, int64_t dim0, int64_t dim1);

  at::IntArrayRef sizes() const { return sizes_; }

  // Tiles, where the input runs along another dimension than `out`. Otherwise a plain map.
  std::variant<kernels::transpose::Transpose, Map<1>> describe_copy(const Tensor& out) const;

 private:
  Tensor x_;
  at::DimVector sizes_;
  at::DimVector strides_;
};

}  // namespace cudacourse::ops
