// The vertical half of a separable window, for a thread that walks down a few columns. Each row
// adds to the sums of every output row whose window covers it, and those wait in registers.
#pragma once

#include "kernels/common/functors.h"

namespace cudacourse::kernels {

// Cells is a struct with an array of `values`, one for each column.
template <class Cells, int kMostTaps>
class ColumnSums {
 public:
  // Returns the sums that `row` completes. Unless `taps` is a constant, they wait in local memory.
  template <class W>
  __device__ Cells add_row(const Cells& row, const W* weights, int taps = kMostTaps) {
    const auto add = [&](int k, Cells sums) {
#pragma unroll
      for (int i = 0; i < sizeof(Cells) / sizeof(W); ++i) {
        sums.values[i] = multiply_add(weights[k], row.values[i], sums.values[i]);
      }
      return sums;
    };
    const Cells complete = add(taps - 1, waiting_[taps - 2]);
#pragma unroll
    for (int k = taps - 2; k > 0; --k) waiting_[k] = add(k, waiting_[k - 1]);
    waiting_[0] = add(0, Cells{});
    return complete;
  }

 private:
  Cells waiting_[kMostTaps - 1]{};
};

}  // namespace cudacourse::kernels
