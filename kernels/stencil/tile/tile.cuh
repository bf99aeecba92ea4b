// A block's tile: where it lies, and how its shared memory is laid out.
#pragma once

#include "kernels/common/launch.cuh"
#include "kernels/common/pack.cuh"
#include "kernels/stencil/tile/box.cuh"

namespace cudacourse::kernels::stencil {

// One copy lives in shared memory, which spares each thread the work and the registers.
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

  // The cells at which the steps read their fields.
  __device__ Box under_fields(const Stencil& s) const {
    return s.edits_input() ? box(&Extent::loaded) : computed(s.steps - 1);
  }
};

// Dynamic shared memory starts with a table for each tensor: where it keeps each row of the tile.
// So the boundaries of y and z are worked out once for a row, not for each cell.
__device__ inline int64_t* row_table(const Tiling& tiling, int tensor) {
  return dynamic_shared<int64_t>() + (tensor + 1) * tiling.rows;
}

// The cells come after the tables, with at least two packs of slack before them. An asynchronous
// copy is a tenth faster between addresses that lie at the same place in their sectors, so the tile
// is moved by a pack where that makes them alike.
template <class A>
__device__ A* first_cell(const Tiling& tiling, const Tile& tile) {
  char* lowest = dynamic_shared<char>() + tiling.front_bytes - kSectorBytes;
  const unsigned wanted = static_cast<unsigned>(tile[kX].corner) / kPackSize<A> * kPackBytes;
  return reinterpret_cast<A*>(lowest + (wanted - __cvta_generic_to_shared(lowest)) % kSectorBytes);
}

// Where the output keeps a plane, and where a field does.
__device__ inline int64_t output_plane(const Stencil& s, const Tile& tile, int z) {
  if (!tile[kZ].core.has(z)) return kNoOffset;
  return (tile[kZ].out + z) * s.axes[kY].out * s.out_pitch;
}

__device__ inline int64_t field_plane(const Stencil& s, const Tile& tile, int field, int z) {
  return tile[kZ].offset(s.axes[kZ], z, s.fields[field].strides[kZ]);
}

// Places tile `index` and fills the tables, with those of the other `fields` if asked. A tile that
// streams its planes holds only a few at a time, so its tables leave z out.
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
        tile[kY].core.has(y) ? out + (kStreams ? 0 : output_plane(s, tile, z)) : kNoOffset;
    const auto starts = s.batch.offsets(tile.grid);
    const auto list = [&](int field, Range planes, Range rows) {
      const bool wanted = rows.has(y) && (kStreams || planes.has(z));
      row_table(tiling, field)[row] =
          !wanted ? kNoOffset
                  : starts[field] + tile[kY].offset(down, y, s.fields[field].strides[kY]) +
                        (kStreams ? 0 : field_plane(s, tile, field, z));
    };
    list(Stencil::kInput, tile[kZ].loaded, tile[kY].loaded);
    if (fields) {
      const Box box = tile.under_fields(s);
#pragma unroll
      for (int field = 1; field < Stencil::kFields; ++field) list(field, box[kZ], box[kY]);
    }
  }
  __syncthreads();
  return tile;
}

}  // namespace cudacourse::kernels::stencil
