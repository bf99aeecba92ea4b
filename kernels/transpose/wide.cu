// Transposes matrices with two long sides, 16 bytes at a time both ways, at any alignment.
//
// Threads load packs along the rows of a tile into shared memory. Each then gathers a pack down a
// column of the tile, element by element, and stores that. Memory bandwidth is the limit.
//
// For example, with aligned floats a tile is 64 x 64. Thread 37 loads columns 20 to 23 of rows 2,
// 18, 34 and 50. After the barrier it gathers rows 52 to 55 of column 0, which are one pack of the
// output, and then the same rows of columns 16, 32 and 48.
#include "kernels/transpose/tiles.cuh"

namespace cudacourse::kernels::transpose {
namespace {

constexpr int kLeastSide = 48;

// A tile of packs in shared memory. A warp gathers eight packs that lie below one another, for each
// of four columns. An XOR swizzle of the column puts those eight in different banks.
template <class T, bool kAligned>
struct PackTile {
  static constexpr int kPack = kPackSize<T>;
  // Taller where the output is not aligned, so that the kLead extra rows cost less.
  static constexpr int kRows = std::max(64, (kAligned ? 8 : 16) * kPack);
  static constexpr int kAcross = kAligned || sizeof(T) == 8 ? 16 : 8;  // packs
  static constexpr int kColumns = kAcross * kPack;
  // Stores are always aligned. If the output's rows are not, the packs of a tile start up to this
  // many elements before it, so the block loads this many rows above the tile too.
  static constexpr int kLead = kAligned ? 0 : kPack;
  static constexpr int kPacks = (kLead + kRows) * kAcross;

  static __device__ T* at(unsigned row, unsigned column) {
    return dynamic_shared<T>() + row * kColumns + (column ^ row / kPack % 8 * kPack);
  }
};

template <class T, bool kAligned, class Shared = PackTile<T, kAligned>>
__device__ void load_packs(const Transpose& t, const Tile<T>& tile) {
  constexpr int kRowsAtOnce = kThreads / Shared::kAcross;
  constexpr int kLoads = ceil_div(Shared::kPacks, kThreads);
  const int first = threadIdx.x / Shared::kAcross;
  const int column = threadIdx.x % Shared::kAcross * Shared::kPack;
  const int begin = tile.first_row == 0 ? Shared::kLead : 0;
  const int end = Shared::kLead + min(tile.rows_left, Shared::kRows);
  const int room = tile.columns_left - column;
  const auto from = [&](int row) {
    return tile.in + (row - Shared::kLead) * t.row_stride + column;
  };
  if (room >= (kAligned ? 1 : 2) * Shared::kPack) {
    Fetch<T, kAligned> fetches[kLoads];
#pragma unroll
    for (int k = 0, row = first; k < kLoads; ++k, row += kRowsAtOnce) {
      if (begin <= row && row < end) fetches[k].start(from(row));
    }
#pragma unroll
    for (int k = 0, row = first; k < kLoads; ++k, row += kRowsAtOnce) {
      if (row < end) store_shared_pack(Shared::at(row, column), fetches[k].get());
    }
  } else if (!kAligned && room > 0) {
#pragma unroll 1
    for (int row = first; row < end; row += kRowsAtOnce) {
      if (row >= begin) store_shared_pack(Shared::at(row, column), load_part(from(row), room));
    }
  }
}

template <class T, bool kAligned, class Shared = PackTile<T, kAligned>>
__device__ void store_packs(const Transpose& t, const Tile<T>& tile) {
  constexpr int kPack = Shared::kPack;
  constexpr int kDown = Shared::kRows / kPack / 8;  // groups of eight packs
  // A warp's four columns must lie in different 32-bit words too, so they are this far apart.
  constexpr int kPerWord = ceil_div(4, sizeof(T));
#pragma unroll 2
  for (unsigned group = threadIdx.x / kWarpSize; group < kDown * Shared::kColumns / 4;
       group += kThreads / kWarpSize) {
    const unsigned quad = group / kDown;
    const int column = (quad / kPerWord * 4 + lane_id() / 8) * kPerWord + quad % kPerWord;
    T* out = tile.out + column * t.out_pitch;
    const int row = (group % kDown * 8 + lane_id() % 8) * kPack -
                    (kAligned ? 0 : misalignment(out) / sizeof(T));
    if (column >= tile.columns_left || row >= tile.rows_left) continue;
    Pack<T> pack;
#pragma unroll
    for (int i = 0; i < kPack; ++i) pack[i] = *Shared::at(Shared::kLead + row + i, column);
    const int begin = tile.first_row == 0 ? 0 : -kPack;
    if (kAligned || (begin <= row && row + kPack <= tile.rows_left)) {
      store_pack(out + row, pack);
    } else {
#pragma unroll
      for (int i = 0; i < kPack; ++i) {
        if (begin <= row + i && row + i < tile.rows_left) out[row + i] = pack[i];
      }
    }
  }
}

template <class T, bool kAligned>
__global__ void __launch_bounds__(kThreads)
    transpose_packs(const __grid_constant__ Transpose t, Tiles tiles) {
  const Tile<T> tile(t, tiles);
  load_packs<T, kAligned>(t, tile);
  __syncthreads();
  store_packs<T, kAligned>(t, tile);
}

template <class T, bool kAligned>
cudaError_t launch_packs(const Transpose& t, cudaStream_t stream) {
  using Shared = PackTile<T, kAligned>;
  const Tiles tiles(t, Shared::kRows, Shared::kColumns, kAligned ? 0 : Shared::kPack - 1);
  if (tiles.are_wasteful(t, kAligned ? 4 : 2)) return transpose_by_element(t, stream);
  return launch(transpose_packs<T, kAligned>,
                {tiles.count(t), kThreads, Shared::kPacks * kPackBytes}, stream, t, tiles);
}

template <class T>
bool is_aligned(const Transpose& t) {
  const auto whole = [](int64_t elements) { return elements % kPackSize<T> == 0; };
  return misalignment(t.in) == 0 && whole(t.rows) && whole(t.columns) && whole(t.row_stride) &&
         t.batch.strides_divide(Transpose::kIn, kPackSize<T>);
}

}  // namespace

bool is_wide(const Transpose& t) {
  return t.element_bytes < kPackBytes && t.column_stride == 1 && t.layers == 1 &&
         std::min(t.rows, t.columns) >= kLeastSide;
}

cudaError_t transpose_wide(const Transpose& t, cudaStream_t stream) {
  return with_unsigned(t.element_bytes, [&]<class T>() {
    return is_aligned<T>(t) ? launch_packs<T, true>(t, stream) : launch_packs<T, false>(t, stream);
  });
}

}  // namespace cudacourse::kernels::transpose
