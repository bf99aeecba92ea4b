// Where a block's tile lies, and which of its cells matter at each step.
//
// A block that fuses steps loads a halo of one radius for each. With every step the cells that are
// right shrink by a radius, until only the core is left. Neighbouring blocks repeat that work in
// their own halos, so they never wait for each other.
#pragma once

#include "kernels/common/launch.cuh"
#include "kernels/common/pack.cuh"
#include "kernels/stencil/box.cuh"
#include "kernels/stencil/tiling.h"

namespace cudacourse::kernels::stencil {

// An offset for what no tensor holds. It stays negative when others are added to it.
constexpr int64_t kBeyond = -(int64_t{1} << 61);

// A tile along one axis. Ranges count cells from the start of the tile.
struct Extent {
  int64_t corner;  // where cell 0 lies in the input
  int64_t out;     // and in the output
  Range core;
  Range grid;    // the input's elements
  Range bounds;  // the same on a bounded axis, and endless on another
  Range loaded;  // what the first step reads
  int radius;
  bool fills;    // some of what the first step reads is the fill value
  bool repeats;  // some is a ghost that must be refreshed or folded
  int fold;      // the radius on a folded axis, and 0 on another

  // What a step must compute if `left` more follow it.
  __device__ Range computed(int left) const {
    const Range range = core.grown(left * radius).clipped(bounds);
    return {range.lo <= bounds.lo + fold ? bounds.lo - fold : range.lo,
            range.hi >= bounds.hi - fold ? bounds.hi + fold : range.hi};
  }

  // The core starts at a multiple of `unit`.
  __device__ Extent(const Axis& axis, const TileAxis& cut, int64_t index, int steps, int unit)
      : radius(axis.radius()), fold(axis.folded ? radius : 0) {
    constexpr int kFar = 1 << 29;
    out = index * cut.spacing;
    corner = out + steps * axis.shift();
    core = {0, static_cast<int>(least(cut.core, axis.out - out))};
    grid = {-static_cast<int>(least(corner, kFar)),
            static_cast<int>(least(axis.in - corner, kFar))};
    bounds = cut.bounded ? grid : Range{-kFar, kFar};
    loaded = computed(steps - 1).grown(radius);
    fills = (loaded.lo < grid.lo || loaded.hi > grid.hi) && axis.fills();
    repeats =
        (loaded.lo < bounds.lo || loaded.hi > bounds.hi) && axis.boundary != Boundary::kConstant;

    // So far, cells were counted from the core. Make room for the halo.
    const int lead = (max(cut.lead, -loaded.lo) + unit - 1) & -unit;
    core = core.moved(lead), grid = grid.moved(lead), bounds = bounds.moved(lead),
    loaded = loaded.moved(lead);
    corner -= lead, out -= lead;
  }
  Extent() = default;

  // The offset of a cell in a field with this stride, or kBeyond.
  __device__ int64_t offset(const Axis& axis, int cell, int64_t stride) const {
    if (grid.has(cell)) return (corner + cell) * stride;
    const int64_t at = axis.resolve(corner + cell);
    return at == kOutside ? kBeyond : at * stride;
  }
};

// It lives in shared memory, which spares each thread the work and the registers.
struct Tile {
  std::array<Extent, 3> axes;
  int64_t grid;  // which one of the batch

  __device__ const Extent& operator[](int a) const { return axes[a]; }

  __device__ bool repeats() const { return axes[kY].repeats || axes[kX].repeats; }

  __device__ Box box(Range Extent::* range) const {
    return {axes[kZ].*range, axes[kY].*range, axes[kX].*range};
  }

  __device__ Box computed(int left) const {
    return {axes[kZ].computed(left), axes[kY].computed(left), axes[kX].computed(left)};
  }

  // The cells whose `source` and `hold` matter.
  __device__ Box under_fields(const Stencil& s) const {
    return s.absorbs ? box(&Extent::loaded) : computed(s.steps - 1);
  }
};

// Dynamic shared memory starts with a table for each tensor: where it keeps each row of the tile.
// So the boundaries of y and z are worked out once for a row, not for each cell.
__device__ inline int64_t* row_table(const Tiling& tiling, int tensor) {
  return dynamic_shared<int64_t>() + (tensor + 1) * tiling.rows;
}

// The cells come after the tables, with at least two packs of slack before them. An asynchronous
// copy is a tenth faster between addresses that lie alike in their sectors, so the tile is moved to
// suit.
template <class A>
__device__ A* first_cell(const Tiling& tiling, const Tile& tile) {
  char* lowest = dynamic_shared<char>() + tiling.front_bytes - kSectorBytes;
  const unsigned wanted = static_cast<unsigned>(tile[kX].corner) / kPackSize<A> * kPackBytes;
  return reinterpret_cast<A*>(lowest + (wanted - __cvta_generic_to_shared(lowest)) % kSectorBytes);
}

// Where the output keeps a plane, and where a field does.
__device__ inline int64_t output_plane(const Stencil& s, const Tile& tile, int z) {
  if (!tile[kZ].core.has(z)) return kBeyond;
  return (tile[kZ].out + z) * s.axes[kY].out * s.out_pitch;
}

__device__ inline int64_t field_plane(const Stencil& s, const Tile& tile, int field, int z) {
  return tile[kZ].offset(s.axes[kZ], z, s.fields[field].strides[kZ]);
}

// Places tile `index` and fills the tables. Those of a tile that streams its planes leave z out.
template <class A, bool kStreams = false>
__device__ const Tile& block_tile(const Stencil& s, const Tiling& tiling, int64_t index,
                                  bool fields) {
  __shared__ Tile tile;
  if (const int a = threadIdx.x; a <= kX) {
    const int64_t x = tiling.axes[kX].tiles.divmod(index);
    const int64_t y = tiling.axes[kY].tiles.divmod(index);
    const int64_t z = tiling.axes[kZ].tiles.divmod(index);
    tile.axes[a] = Extent(s.axes[a], tiling.axes[a],
                          a == kX   ? x
                          : a == kY ? y
                                    : z,
                          s.steps, a == kX ? kPackSize<A> : 1);
    if (a == kZ) tile.grid = index;
  }
  __syncthreads();

#pragma unroll 1
  for (int row = threadIdx.x; row < tiling.rows; row += blockDim.x) {
    int z = row;
    const int y = divmod(z, tiling.axes[kY].span);
    const auto& [deep, down, across] = s.axes;
    const int64_t out = (tile.grid * deep.out * down.out + tile[kY].out + y) * s.out_pitch;
    row_table(tiling, Tiling::kOutput)[row] =
        tile[kY].core.has(y) ? out + (kStreams ? 0 : output_plane(s, tile, z)) : kBeyond;
    const auto starts = s.batch.offsets(tile.grid);
    const auto list = [&](int field, Range planes, Range rows) {
      const bool wanted = rows.has(y) && (kStreams || planes.has(z));
      row_table(tiling, field)[row] =
          !wanted ? kBeyond
                  : starts[field] + tile[kY].offset(down, y, s.fields[field].strides[kY]) +
                        (kStreams ? 0 : field_plane(s, tile, field, z));
    };
    list(Stencil::kInput, tile[kZ].loaded, tile[kY].loaded);
    if (fields) {
      const Box box = tile.under_fields(s);
      list(Stencil::kSource, box[kZ], box[kY]);
      list(Stencil::kHold, box[kZ], box[kY]);
    }
  }
  __syncthreads();
  return tile;
}

}  // namespace cudacourse::kernels::stencil
