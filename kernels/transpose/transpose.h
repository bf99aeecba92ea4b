// A dense copy of a tensor that lies in memory in another order.
#pragma once

#include "kernels/common/layout.h"
#include "kernels/common/stream.h"

namespace cudacourse::kernels::transpose {

// A batch of matrices: out[b][column][row] = in[b][row][column]. Strides are in elements.
struct Transpose {
  enum Side : uint8_t { kIn, kOut };

  const void* in = nullptr;
  void* out = nullptr;
  int64_t element_bytes = 1;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t row_stride = 0;     // of the input
  int64_t column_stride = 0;  // likewise
  int64_t out_pitch = 0;      // between the rows of the output, which are contiguous
  Layout<2> batch;
  // Matrices with a short side come in stacks, so that a tile has longer stretches of memory:
  // out[b][column][layer][row] = in[b][row][layer][column].
  int64_t layers = 1;
  int64_t layer_stride = 0;  // of the input

  bool reads_whole_rows() const {
    return column_stride == 1 && row_stride == layers * columns &&
           (layers == 1 || layer_stride == columns);
  }
  bool writes_whole_rows() const { return out_pitch == layers * rows; }

  int64_t volume() const { return rows * layers * columns; }  // of one stack

  // Whether the stacks lie end to end on both sides.
  bool is_dense() const {
    const bool in_turn = batch.count == 1 || (batch.rank == 1 && batch.strides[0][kIn] == volume());
    return reads_whole_rows() && writes_whole_rows() && in_turn;
  }
};

cudaError_t transpose(const Transpose& problem, cudaStream_t stream);

}  // namespace cudacourse::kernels::transpose
