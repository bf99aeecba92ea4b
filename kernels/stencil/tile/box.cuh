// Boxes of a tile's cells, and two ways for a block's threads to share them out by one flat index.
#pragma once

#include <array>

#include "kernels/stencil/tile/extent.h"

namespace cudacourse::kernels::stencil {

using Cell = std::array<int, 3>;
using Box = std::array<Range, 3>;

__device__ inline int volume(const Box& box) {
  return box[kZ].size() * box[kY].size() * box[kX].size();
}

// Leaves index / size in `index`, and returns the remainder. A float reciprocal is several times
// cheaper than integer division, and exact for indices below 2^20, which is more cells than shared
// memory holds.
__device__ inline int divmod(int& index, int size) {
  const float reciprocal = __fdividef(1, static_cast<float>(size));
  const int whole = index;
  index = static_cast<int>(fmaf(static_cast<float>(whole), reciprocal, 0.5F * reciprocal));
  return whole - index * size;
}

// A box cut into strips of kRows by kWidth cells. The first and last ones may stick out.
template <int kRows, int kWidth>
class Strips {
 public:
  __device__ explicit Strips(const Box& box)
      : lo_{box[kZ].lo, box[kY].lo, box[kX].lo & -kWidth},
        across_((box[kX].hi - lo_[kX] + kWidth - 1U) / kWidth),
        down_((box[kY].size() + kRows - 1U) / kRows),
        count_(across_ * down_ * box[kZ].size()) {}

  // Calls visit(first cell) for this thread's strips.
  template <class Visit>
  __device__ void share(Visit visit) const {
#pragma unroll 1
    for (int i = threadIdx.x; i < count_; i += blockDim.x) {
      int x = i, y = 0, z = 0;
      if (kRows > 1 || count_ > across_) {
        x = divmod(z = i, across_);
        y = divmod(z, down_);
      }
      visit(Cell{lo_[kZ] + z, lo_[kY] + y * kRows, lo_[kX] + x * kWidth});
    }
  }

 private:
  Cell lo_;
  int across_;
  int down_;
  int count_;
};

// The cells of `outer` that are not in `inner`, which lies inside it: first those before and behind
// it, then those above and below, then those beside.
struct Shell {
  Box outer;
  Box inner;

  __device__ int count() const { return volume(outer) - volume(inner); }

  __device__ Cell operator[](int index) const {
    const int in_planes = volume(outer) - volume({inner[kZ], outer[kY], outer[kX]});
    const int in_rows = volume(outer) - volume({inner[kZ], inner[kY], outer[kX]});
    const int split = index < in_planes ? kZ : index < in_rows ? kY : kX;
    index -= split == kZ ? 0 : split == kY ? in_planes : in_rows;
    Cell cell;
#pragma unroll
    for (int a = kX; a >= kZ; --a) {
      const Range range = a < split ? inner[a] : outer[a];
      const int gap = a == split ? inner[a].size() : 0;
      cell[a] = range.lo + (a == kZ ? index : divmod(index, range.size() - gap));
      if (cell[a] >= inner[a].lo) cell[a] += gap;
    }
    return cell;
  }
};

}  // namespace cudacourse::kernels::stencil
