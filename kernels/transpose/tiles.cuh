// What the transposing kernels share. In each, a block moves one tile through shared memory, so
// that both its loads and its stores coalesce.
#pragma once

#include "kernels/common/launch.cuh"
#include "kernels/common/pack.cuh"
#include "kernels/common/small_divider.h"
#include "kernels/common/unit.h"
#include "kernels/transpose/transpose.h"

namespace cudacourse::kernels::transpose {

constexpr int kThreads = 256;

// How each matrix is cut into tiles. Their stores may lag `lead` rows behind (see wide.cu).
struct Tiles {
  int rows;  // of one tile
  int columns;
  Divider down;  // how many there are
  Divider across;
  int64_t stride_down;  // in the input, from one tile to the next

  Tiles(const Transpose& t, int height, int width, int lead = 0)
      : rows(height),
        columns(width),
        down(ceil_div(t.rows + lead, height)),
        across(ceil_div(t.columns, width)),
        stride_down(t.group_rows == 0 ? height * t.row_stride
                                      : height / t.group_rows * t.group_stride) {}

  int64_t count(const Transpose& t) const {
    return t.batch.count * down.divisor() * across.divisor();
  }
};

// This block's tile: its first element in the input and the output, and how many rows and columns
// the matrix has from there on.
template <class T>
struct Tile {
  const T* in;
  T* out;
  int64_t first_row;
  int rows_left;
  int columns_left;

  __device__ Tile(const Transpose& t, const Tiles& tiles) {
    constexpr int kPlenty = 1 << 20;  // more than any tile has, and it fits an int
    int64_t matrix = blockIdx.x;
    const int64_t above = tiles.down.divmod(matrix);
    first_row = above * tiles.rows;
    const int64_t first_column = tiles.across.divmod(matrix) * tiles.columns;
    const auto [from, to] = t.batch.offsets(matrix);
    in = static_cast<const T*>(t.in) + from + above * tiles.stride_down +
         first_column * t.column_stride;
    out = static_cast<T*>(t.out) + to + first_column * t.out_pitch + first_row;
    rows_left = least(t.rows - first_row, kPlenty);
    columns_left = least(t.columns - first_column, kPlenty);
  }
};

// The kernels of wide.cu and skinny.cu, and which problems they take.
bool is_wide(const Transpose& t);
cudaError_t transpose_wide(const Transpose& t, cudaStream_t stream);

bool is_skinny(const Transpose& t);
cudaError_t transpose_skinny(const Transpose& t, cudaStream_t stream);

}  // namespace cudacourse::kernels::transpose
