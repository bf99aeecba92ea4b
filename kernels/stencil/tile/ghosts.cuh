// The boundary between fused steps. A ghost is a cell of a tile that lies beyond an end of the
// grid. All threads of a block make each call.
#pragma once

#include <utility>

#include "kernels/common/dtype.h"
#include "kernels/stencil/tile/tile.cuh"

namespace cudacourse::kernels::stencil {

// Copies to each ghost the cell that it repeats, or the fill value. Finding that cell is slow, so a
// thread remembers its first ghost, which is usually its only one.
class Ghosts {
 public:
  Ghosts() = default;
  __device__ Ghosts(const Tiling& tiling, const Stencil& s, const Tile& tile)
      : count_(shell(tiling, tile).count()) {
    if (threadIdx.x < count_) first_ = find(s, tiling, tile, threadIdx.x);
  }

  __device__ bool any() const { return count_ > 0; }

  // In each of kCopies copies of the tile, which lie `apart`.
  template <int kCopies = 1, class A>
  __device__ void refresh(const Stencil& s, const Tiling& tiling, const Tile& tile, A* cells,
                          int apart = 0) const {
    const auto copy = [&](Link link) {
      A values[kCopies];
#pragma unroll
      for (int k = 0; k < kCopies; ++k)
        values[k] = link.original == kOutside ? s.fill.as<A>() : cells[k * apart + link.original];
#pragma unroll
      for (int k = 0; k < kCopies; ++k) cells[k * apart + link.ghost] = values[k];
    };
    if (threadIdx.x < count_) copy(first_);
#pragma unroll 1
    for (int i = threadIdx.x + blockDim.x; i < count_; i += blockDim.x)
      copy(find(s, tiling, tile, i));
  }

 private:
  struct Link {
    int ghost;
    int original;
  };

  // A tile that streams its planes has the same ghosts in each, so this lists one plane's. A folded
  // axis has none to refresh, since fold_ghosts leaves zeros there.
  static __device__ Shell shell(const Tiling& tiling, const Tile& tile) {
    Shell shell;
#pragma unroll
    for (int a = kZ; a <= kX; ++a) {
      shell.outer[a] = a == kZ && tiling.slice == 0 ? Range{tile[a].core.lo, tile[a].core.lo + 1}
                                                    : tile[a].loaded;
      shell.inner[a] = shell.outer[a].clipped(tile[a].bounds);
      if (tile[a].fold > 0) shell.outer[a] = shell.inner[a];
    }
    return shell;
  }

  static __device__ __noinline__ Link find(const Stencil& s, const Tiling& tiling, const Tile& tile,
                                           int index) {
    const Cell ghost = shell(tiling, tile)[index];
    Cell original = ghost;
    bool outside = false;
#pragma unroll
    for (int a = kZ; a <= kX; ++a) {
      if (tile[a].bounds.has(ghost[a])) continue;
      const int64_t at = s.axes[a].resolve(tile[a].corner + ghost[a]);
      outside |= at == kOutside;
      original[a] = at - tile[a].corner;
    }
    return {tiling.offset(ghost), outside ? static_cast<int>(kOutside) : tiling.offset(original)};
  }

  int count_ = 0;
  Link first_{};
};

// A bit for each cell of a strip that lies beyond a constant boundary, and so keeps the fill value.
template <class A, int kRows>
__device__ uint64_t border_bits(const Tile& tile, int y, int x) {
  constexpr int kPack = kPackSize<A>;
  const auto is_border = [&](int a, int cell) {
    return tile[a].fills && !tile[a].repeats && !tile[a].bounds.has(cell);
  };
  if (!tile[kY].fills && !tile[kX].fills) return 0;
  uint64_t columns = 0, bits = 0;
#pragma unroll
  for (int i = 0; i < kPack; ++i) columns |= is_border(kX, x + i) << i;
#pragma unroll
  for (int row = 0; row < kRows; ++row)
    bits |= (is_border(kY, y + row) ? (1 << kPack) - 1 : columns) << row * kPack;
  return bits;
}

// The transpose of a refresh: calls add(cell, value) with each ghost that a step computed and the
// cell that it stands for, and leaves zeros beyond the end. Axis by axis, one thread takes each
// line, so the order of the additions is fixed.
template <class A, class Add>
__device__ void fold_ghosts(const Stencil& s, const Tiling& tiling, const Tile& tile, A* cells,
                            Add add) {
  Box box = tile.box(&Extent::loaded);
#pragma unroll
  for (int a = kZ; a <= kX; ++a) {
    const Range all = box[a], inside = all.clipped(tile[a].bounds);
    const int radius = tile[a].fold;
    if (radius == 0 || inside.size() == all.size()) continue;
    box[a] = {0, 1};
    Strips<1, 1>(box).share([&](const Cell& line) {
      const auto fold_end = [&](int end, int inwards) {
        const auto cell = [&](int depth) {
          Cell at = line;
          at[a] = end + depth * inwards;
          return at;
        };
#pragma unroll 1
        for (int beyond = 1; beyond <= radius; ++beyond) {
          add(cell(mirrored(beyond, s.axes[a].in, s.axes[a].boundary)),
              std::exchange(cells[tiling.offset(cell(-beyond))], 0));
          cells[tiling.offset(cell(-beyond - radius))] = 0;
        }
      };
      if (all.lo < inside.lo) fold_end(inside.lo, 1);
      if (all.hi > inside.hi) fold_end(inside.hi - 1, -1);
    });
    __syncthreads();
    box[a] = inside;
  }
}

}  // namespace cudacourse::kernels::stencil
