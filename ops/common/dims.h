// Merges the dimensions of N tensors that share a shape into a kernels::Layout.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/SmallVector.h>

#include <algorithm>
#include <numeric>

#include "kernels/common/layout.h"

namespace cudacourse::ops {

using kernels::ceil_div;
using kernels::Layout;

// The stride of `tensor` along dimension `d` of a shape of `rank` dimensions that it broadcasts to.
// An undefined tensor has stride 0.
inline int64_t broadcast_stride(const at::Tensor& tensor, int64_t d, int64_t rank) {
  if (!tensor.defined()) return 0;
  const int64_t own = d - rank + tensor.dim();
  return own < 0 || tensor.size(own) == 1 ? 0 : tensor.stride(own);
}

// Innermost first. Dimensions of size 1 are left out.
template <int N>
class Dims {
 public:
  struct Dim {
    int64_t size;
    std::array<int64_t, N> strides;
  };

  Dims() = default;

  // The dimensions of `shape` for which `wanted` holds, in row-major order.
  template <class Wanted, class... Tensors>
  Dims(at::IntArrayRef shape, Wanted wanted, const Tensors&... tensors) {
    const auto rank = static_cast<int64_t>(shape.size());
    for (int64_t d = rank - 1; d >= 0; --d) {
      if (wanted(d)) push({shape[d], {broadcast_stride(tensors, d, rank)...}});
    }
  }

  void push(const Dim& dim) {
    if (dim.size != 1) dims_.push_back(dim);
  }

  auto& list() { return dims_; }

  // Puts the dimensions in the memory order of tensor `n`. An insertion sort: stable, and no
  // malloc.
  Dims& sort_by(int n) {
    const auto inner = [n](const Dim& a, const Dim& b) { return a.strides[n] < b.strides[n]; };
    for (auto* dim = dims_.begin(); dim != dims_.end(); ++dim) {
      std::rotate(std::upper_bound(dims_.begin(), dim, *dim, inner), dim, dim + 1);
    }
    return *this;
  }

  // Joins neighbours that every tensor steps through as one.
  Dims& merge() {
    size_t kept = 0;
    for (const Dim& dim : dims_) {
      if (kept > 0 && continues(dims_[kept - 1], dim)) {
        dims_[kept - 1].size *= dim.size;
      } else {
        dims_[kept++] = dim;
      }
    }
    dims_.resize(kept);
    return *this;
  }

  // For one tensor whose strides are in bytes. Counts in wider units instead, and returns their
  // size: the largest divisor of `most` that splits the innermost run and every stride.
  int64_t widen(int64_t most) {
    if (dims_.empty() || dims_[0].strides[0] != 1) return 1;
    int64_t unit = std::gcd(most, dims_[0].size);
    for (size_t d = 1; d < dims_.size(); ++d) unit = std::gcd(unit, dims_[d].strides[0]);
    for (size_t d = 1; d < dims_.size(); ++d) dims_[d].strides[0] /= unit;
    dims_[0].size /= unit;
    if (dims_[0].size == 1) dims_.erase(dims_.begin());
    return unit;
  }

  // Where this is false, callers copy their inputs to a simpler layout.
  bool fits() const { return dims_.size() <= kernels::kMaxRank; }

  Layout<N> layout() const {
    TORCH_INTERNAL_ASSERT(fits());
    Layout<N> layout;
    layout.rank = std::max(1, static_cast<int>(dims_.size()));
    for (size_t d = 0; d < dims_.size(); ++d) {
      layout.sizes[d] = kernels::Divider(dims_[d].size);
      layout.strides[d] = dims_[d].strides;
      layout.count *= dims_[d].size;
    }
    return layout;
  }

 private:
  static bool continues(const Dim& inner, const Dim& outer) {
    for (int n = 0; n < N; ++n) {
      if (outer.strides[n] != inner.strides[n] * inner.size) return false;
    }
    return true;
  }

  c10::SmallVector<Dim, kernels::kMaxRank> dims_;
};

// The widest access, up to `most` bytes, that may start at the tensor's first element.
inline int64_t alignment(const at::Tensor& tensor, int64_t most) {
  return std::gcd(
      most, static_cast<int64_t>(reinterpret_cast<uintptr_t>(tensor.const_data_ptr()) % most));
}

// The dimensions of a view of elements of that size, in bytes. An element's own are the innermost.
inline Dims<1> in_bytes(at::IntArrayRef sizes, at::IntArrayRef strides, int64_t element) {
  Dims<1> dims;
  dims.push({element, {1}});
  for (size_t d = sizes.size(); d-- > 0;) dims.push({sizes[d], {strides[d] * element}});
  return dims.merge();
}

inline bool every_dim(int64_t /*d*/) {
  return true;
}

}  // namespace cudacourse::ops
