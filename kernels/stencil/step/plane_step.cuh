// The steps of a block that streams its planes (see fields.cuh). A thread's strip lies at the same
// offset, `own`, in every plane. Nothing of the fields is kept in shared memory, but for the
// `spare` planes in which held cells are set aside.
#pragma once

#include "kernels/stencil/plan/kernels.h"
#include "kernels/stencil/step/fields.cuh"
#include "kernels/stencil/tile/load.cuh"

namespace cudacourse::kernels::stencil {

// Sets aside the held cells of plane z, where each warp has kRows rows.
template <int kRows, class A>
__device__ void set_plane_aside(const Stencil& s, const Tiling& tiling, const Tile& tile, int z,
                                A* cells, A* aside) {
  constexpr int kTaller = kRows + 1;  // so that one strip each covers the halo too
  const Box box{Range{0, 1}, tile[kY].loaded, tile[kX].loaded};
  set_box_aside<kTaller>(tiling, box, cells, aside, [&](const Cell& cell, int rows) {
    return read_hold<A, kTaller>(s, tiling, tile, {cell[kY], rows, cell[kX], z}, box[kX]);
  });
}

// Collects a strip of what was set aside, and leaves zeros for a later plane.
template <int kRows, class A>
__device__ Strip<A, kRows> take_back(A* aside, int pitch) {
  const auto strip = load_strip<kRows>(aside, pitch);
  store_strip(Strip<A, kRows>{}, aside, pitch);
  return strip;
}

// One step.
template <class A, ColumnBlock kBlock, bool kFields>
struct PlaneStep {
  static constexpr bool kHasFields = kFields;
  static constexpr int kRows = kBlock.rows, kPitch = kBlock.width, kCells = kBlock.height * kPitch;

  A* spare;

  __device__ PlaneStep(const Stencil& s, A* planes) : spare(planes) {
    if (kFields && s.transposed_hold) fill_cells(s, spare, kCells);
  }

  // For plane z, before it is read. `sums` is this thread's correlation of that plane so far.
  __device__ void prepare(const Stencil& s, const Tiling& tiling, const Tile& tile, int z, A* cells,
                          int own, Strip<A, kRows>& sums) const {
    if (!kFields || !s.transposed_hold || z < 0) return;
    set_plane_aside<kRows>(s, tiling, tile, z, cells, spare);
    add_where(sums, kAllCells, take_back<kRows>(spare + own, kPitch));
  }

  // Turns a complete correlation into the result of the step.
  __device__ void finish(const Stencil& s, const Tiling& tiling, const Tile& tile, Place place,
                         Strip<A, kRows>& sums) const {
    if constexpr (kFields) {
      StripFields<A, kRows> fields;
      if (!s.transposed_hold) fields.read(s, tiling, tile, place, tile[kX].core);
      fields.apply(s, sums, [&] {
        return read_values<A, kRows>(s, tiling, tile, Stencil::kInput, place, tile[kX].core);
      });
    }
  }
};

// Several steps, where each level is one plane behind the level before it. A plane's fields are
// read once, and move from level to level with it.
template <class A, ColumnBlock kBlock, bool kFields, bool kTransposed>
struct PlaneSteps {
  static constexpr int kLevels = kBlock.halo;
  static constexpr int kRows = kBlock.rows, kPitch = kBlock.width, kCells = kBlock.height * kPitch;

  A* spare;  // two planes, which take turns
  // With kTransposed, `source` carries what the plane has set aside.
  StripFields<A, kRows, false> fields[kLevels]{};

  static __device__ bool has_fields(const Stencil& s) { return kFields && s.has_fields(); }

  __device__ PlaneSteps(const Stencil& s, A* planes) : spare(planes) {
    if constexpr (kTransposed) fill_cells(s, spare, 2 * kCells);
  }

  // When plane z has arrived in `cells`. `place` is this thread's strip of the plane before.
  __device__ void prepare(const Stencil& s, const Tiling& tiling, const Tile& tile, int z, A* cells,
                          int own, Place place) {
    if (has_fields(s) && z > 1) {
#pragma unroll
      for (int level = kLevels - 1; level > 0; --level) fields[level] = fields[level - 1];
      fields[0].read(s, tiling, tile, place, tile[kX].computed(s.steps - 1));
    }
    if (kTransposed && z >= 0) {
      fields[0].source = take_back<kRows>(spare + (~z & 1) * kCells + own, kPitch);
      set_plane_aside<kRows>(s, tiling, tile, z, cells, spare + (z & 1) * kCells);
    }
  }

  // Turns a level's correlation of the strip `before` into the result of its step.
  __device__ void finish(const Stencil& s, int level, const Strip<A, kRows>& before,
                         Strip<A, kRows>& sums) {
    if constexpr (kTransposed) {
      if (level == static_cast<int>(s.steps) - 1)
        return add_where(sums, kAllCells, fields[level].source);
      set_aside(sums, fields[level].held, fields[level].source);
    } else if constexpr (kFields) {
      fields[level].apply(s, sums, [&] { return before; });
    }
  }
};

}  // namespace cudacourse::kernels::stencil
