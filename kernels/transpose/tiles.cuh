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

// How each stack is cut into tiles. Their stores may lag `lead` rows behind (see wide.cu).
struct Tiles {
  int rows;  // of one tile
  int columns;
  int layers;
  Divider down;  // how many there are
  Divider across;
  Divider deep;

  Tiles(const Transpose& t, int height, int width, int lead = 0, int depth = 1)
      : rows(height),
        columns(width),
        layers(depth),
        down(ceil_div(t.rows + lead, height)),
        across(ceil_div(t.columns, width)),
        deep(ceil_div(t.layers, depth)) {}

  int64_t count(const Transpose& t) const {
    return t.batch.count * down.divisor() * across.divisor() * deep.divisor();
  }

  // Whether they have room for over `times` the elements. A tile takes almost as long however empty
  // it is.
  bool are_wasteful(const Transpose& t, int times) const {
    return count(t) * rows * layers * columns > times * t.batch.count * t.volume();
  }
};

// This block's tile: its first element in the input and the output, and how many rows, columns and
// layers the stack has from there on.
template <class T>
struct Tile {
  const T* in;
  T* out;
  int64_t first_row;
  int rows_left;
  int columns_left;
  int layers_left;

  __device__ Tile(const Transpose& t, const Tiles& tiles) {
    constexpr int kPlenty = 1 << 20;  // more than any tile has, and it fits an int
    uint32_t stack = blockIdx.x;
    const int64_t first_layer = int64_t{tiles.deep.divmod(stack)} * tiles.layers;
    first_row = int64_t{tiles.down.divmod(stack)} * tiles.rows;
    const int64_t first_column = int64_t{tiles.across.divmod(stack)} * tiles.columns;
    const auto [from, to] = t.batch.offsets(stack);
    in = static_cast<const T*>(t.in) + from + first_row * t.row_stride +
         first_layer * t.layer_stride + first_column * t.column_stride;
    out =
        static_cast<T*>(t.out) + to + first_column * t.out_pitch + first_layer * t.rows + first_row;
    rows_left = least(t.rows - first_row, kPlenty);
    columns_left = least(t.columns - first_column, kPlenty);
    layers_left = least(t.layers - first_layer, kPlenty);
  }
};

// The kernels of wide.cu and skinny.cu, and which problems they take. That of elements.cu takes
// any.
bool is_wide(const Transpose& t);
cudaError_t transpose_wide(const Transpose& t, cudaStream_t stream);

bool is_skinny(const Transpose& t);
cudaError_t transpose_skinny(const Transpose& t, cudaStream_t stream);

cudaError_t transpose_by_element(const Transpose& t, cudaStream_t stream);

}  // namespace cudacourse::kernels::transpose
