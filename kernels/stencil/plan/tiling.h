// How a pass cuts its output into tiles, one for each block. A tile's `core` is the outputs that it
// writes, and its `span` is the cells that it keeps in shared memory: the core and its halo. A cell
// is one point of a tile, in the type that the stencil computes in.
#pragma once

#include "kernels/common/card.h"
#include "kernels/stencil/stencil.h"

namespace cudacourse::kernels::stencil {

struct TileAxis {
  int core = 1;
  int span = 1;
  int lead = 0;         // the fewest cells that lie before the core
  bool bounded = true;  // the boundary is applied after every step, not only to the input
  int64_t spacing = 1;  // between the cores of two tiles
  Divider tiles;
};

struct Tiling {
  static constexpr int kOutput = -1;  // numbers the output as one more tensor, before the fields

  std::array<TileAxis, 3> axes;
  unsigned packed = 0;  // a bit for each tensor whose rows can move in aligned packs
  int slice = 0;        // the cells from one plane to the next, or 0 for one plane
  int buffer = 0;       // and from one copy of a tile to the next
  int rows = 0;         // of all planes
  int row_packs = 0;    // in the body of a row: the part that is loaded in bulk
  int front_bytes = 0;
  // Whether the body includes the halo. If not, it is the core, which more often starts a cache
  // line.
  bool halo_in_body = false;

  CUDACOURSE_HOST_DEVICE bool is_packed(int tensor) const { return packed >> (tensor + 1) & 1; }
  CUDACOURSE_HOST_DEVICE int pitch() const { return axes[kX].span; }

  CUDACOURSE_HOST_DEVICE int row(const std::array<int, 3>& cell) const {
    return cell[kZ] * axes[kY].span + cell[kY];
  }

  CUDACOURSE_HOST_DEVICE int offset(const std::array<int, 3>& cell) const {
    return cell[kZ] * slice + cell[kY] * pitch() + cell[kX];
  }

  int64_t tiles(const Stencil& s) const {
    return s.batch.count * axes[kZ].tiles.divisor() * axes[kY].tiles.divisor() *
           axes[kX].tiles.divisor();
  }
};

struct Launch {
  Tiling tiling;
  Grid grid;
};

// The bytes of a cell, and the cells of a 16-byte pack.
inline int64_t cell_bytes(const Stencil& s) {
  return size_of(s.compute);
}

inline int64_t pack_cells(const Stencil& s) {
  return kPackBytes / cell_bytes(s);
}

// The room before a tile's cells: the tables of its rows, and slack to move the cells in.
inline int64_t front_bytes(const Stencil& s, int64_t rows) {
  return (s.has_fields() ? 4 : 2) * rows * static_cast<int64_t>(sizeof(int64_t)) +
         int64_t{2} * kSectorBytes;
}

// On a bounded axis, a tile keeps one radius of ghosts (tile/ghosts.cuh) beyond each end. A
// circular axis needs none, since a halo can just be loaded from the other end, unless the tile
// holds the `whole` axis, where ghosts take less room than a halo for every step.
inline bool is_bounded(const Axis& axis, bool whole) {
  return axis.boundary != Boundary::kValid && (axis.boundary != Boundary::kCircular || whole);
}

// Tiles that cover an axis with no gaps.
TileAxis cover(const Axis& axis, int64_t core, int64_t span, int64_t lead);

// Completes a tiling by looking at the alignment of the stencil's tensors.
Tiling make_tiling(const Stencil& s, const std::array<TileAxis, 3>& axes, int64_t buffer);

}  // namespace cudacourse::kernels::stencil
