// Picks the kernel for a transpose, and holds the two that move single elements.
//
// One takes any strides, in a tile that is shaped to fit the matrix. The other takes several small
// matrices at once. Memory bandwidth is their limit for elements of four bytes or more, and index
// arithmetic for narrower ones.
//
// For example, a 1,000 x 3 matrix of floats has tiles of 672 x 3. Thread 7 loads elements 7, 263
// and so on in row-major order: (row 2, column 1), then (87, 2). It stores elements 7, 263 and so
// on in column-major order: (7, 0), then (263, 0).
#include "kernels/common/opaque.cuh"
#include "kernels/transpose/tiles.cuh"

namespace cudacourse::kernels::transpose {
namespace {

constexpr int kBatch = 8;  // elements for each thread
constexpr int kElements = kBatch * kThreads;

// A tile has whole groups of rows, if there are any.
// The threads go through the tile row by row to load it, and column by column to store it.
template <class T, bool kHasGroups>
__global__ void __launch_bounds__(kThreads, resident_blocks(sizeof(T) <= 4 ? 6 : 4, kThreads))
    transpose_elements(const __grid_constant__ Transpose t, Tiles tiles, SmallDivider rows,
                       SmallDivider columns, SmallDivider group_rows, int pitch) {
  using Cell = std::conditional_t<sizeof(T) < 4, uint32_t, T>;  // fills a bank, at least
  Cell* cells = dynamic_shared<Cell>();
  const Tile<T> tile(t, tiles);
  const int height = min(tile.rows_left, tiles.rows), width = min(tile.columns_left, tiles.columns);
  T values[kBatch];
#pragma unroll
  for (int k = 0; k < kBatch; ++k) {
    const auto [row, column] = columns.divide(k * kThreads + threadIdx.x);
    const int64_t across = umin(column, width - 1) * t.column_stride;
    if constexpr (kHasGroups) {
      const auto [group, member] = group_rows.divide(umin(row, height - 1));
      values[k] = tile.in[static_cast<unsigned>(group) * t.group_stride +
                          static_cast<unsigned>(member) * t.row_stride + across];
    } else {
      values[k] = tile.in[umin(row, height - 1) * t.row_stride + across];
    }
  }
  __syncwarp();  // or the compiler moves some loads after the first store, which waits for its own
#pragma unroll
  for (int k = 0; k < kBatch; ++k) {
    const auto [row, column] = columns.divide(k * kThreads + threadIdx.x);
    if (row < height) cells[row * pitch + column] = values[k];
  }
  __syncthreads();
#pragma unroll
  for (int k = 0; k < kBatch; ++k) {
    const auto [column, row] = rows.divide(k * kThreads + threadIdx.x);
    if (row < height && column < width)
      tile.out[static_cast<unsigned>(column) * t.out_pitch + row] =
          static_cast<T>(cells[row * pitch + column]);
  }
}

template <class T>
cudaError_t launch_elements(const Transpose& t, cudaStream_t stream) {
  // The tile spans the matrix's short side if it can, and its long side is a multiple of 32.
  const bool flat = t.rows < t.columns;
  const int shorter =
      std::min(t.rows, t.columns) <= 2 * kWarpSize ? std::min(t.rows, t.columns) : kWarpSize;
  const int longer =
      least(std::max(t.rows, t.columns), kElements / shorter / kWarpSize * kWarpSize);
  const int group = std::max<int>(t.group_rows, 1);
  const int rows = (flat ? shorter : longer) / group * group, columns = flat ? longer : shorter;
  // A warp reads 32 / rows columns at once, so rows lie that many banks apart.
  const int pitch =
      rows < kWarpSize ? round_up(columns, kWarpSize) + ceil_div(kWarpSize, rows) : columns | 1;
  const Tiles tiles(t, rows, columns);
  return launch(group > 1 ? transpose_elements<T, true> : transpose_elements<T, false>,
                {tiles.count(t), kThreads, rows * pitch * std::max<size_t>(sizeof(T), 4)}, stream,
                t, tiles, SmallDivider(rows), SmallDivider(columns), SmallDivider(group), pitch);
}

// For small dense matrices. A block takes several whole ones, `share` elements in all. Its
// scattered loads hit in L1, so it needs no shared memory.
template <class T>
__global__ void __launch_bounds__(kThreads)
    transpose_small(const T* in, T* out, int64_t count, int share, SmallDivider rows,
                    SmallDivider columns) {
  const int64_t first = int64_t{blockIdx.x} * share;
  const unsigned length = least(count - first, share);
  in += first;
  out += first;
  T values[kBatch];
#pragma unroll
  for (int k = 0; k < kBatch; ++k) {
    const auto [line, row] = rows.divide(umin(k * kThreads + threadIdx.x, length - 1));
    const auto [matrix, column] = columns.divide(line);
    values[k] = in[opaque((matrix * rows.divisor + row) * columns.divisor + column)];
  }
#pragma unroll
  for (int k = 0; k < kBatch; ++k) {
    if (k * kThreads + threadIdx.x < length) out[k * kThreads + threadIdx.x] = values[k];
  }
}

template <class T>
cudaError_t launch_small(const Transpose& t, cudaStream_t stream) {
  const int area = t.rows * t.columns, share = kElements / area * area;
  const int64_t count = t.batch.count * area;
  return launch(transpose_small<T>, {ceil_div(count, share), kThreads}, stream,
                static_cast<const T*>(t.in), static_cast<T*>(t.out), count, share,
                SmallDivider(t.rows), SmallDivider(t.columns));
}

}  // namespace

cudaError_t transpose(const Transpose& t, cudaStream_t stream) {
  const bool small = t.is_dense() && t.rows * t.columns <= kElements;
  if (!small && is_wide(t)) return transpose_wide(t, stream);
  if (!small && is_skinny(t)) return transpose_skinny(t, stream);
  return with_element(t.element_bytes, [&]<class Element>() {
    using T = Bits<sizeof(Element)>;
    return small ? launch_small<T>(t, stream) : launch_elements<T>(t, stream);
  });
}

}  // namespace cudacourse::kernels::transpose
