// Describes tensors to the histogram kernels. Each description holds the memory that it points to.
#pragma once

#include <vector>

#include "kernels/histogram/histogram.h"
#include "ops/common/dtype.h"
#include "ops/histogram/histogram.h"

namespace cudacourse::ops {

// The slices of a non-empty `x`. All but x may be undefined.
struct Sliced {
  struct Tensors {
    Tensor x;
    Tensor beside{};  // of the shape of x
    Tensor table{};   // the histograms; contiguous where dim is None
    Tensor min{};     // these two as histc takes them
    Tensor max{};
  };

  Tensors tensors;                      // or copies of them in a simpler layout
  kernels::histogram::Binning binning;  // without weights

  Sliced(Tensors given, int64_t bins, OptionalDim dim);
};

// Edges on the CPU are read here, and must ascend.
struct EdgeLists {
  std::vector<Tensor> tensors;  // those from the CPU are contiguous, and float64 or int64
  bool of_points = false;       // as in kernels::histogram::Edges

  EdgeLists(const Check& check, at::TensorList edges);
  int64_t bins() const;
};

}  // namespace cudacourse::ops
