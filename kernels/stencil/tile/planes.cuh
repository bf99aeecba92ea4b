// Moves a tile that streams its planes: it keeps only a few, in a ring buffer in shared memory.
//
// A warp takes a row, so a thread has one share of each of a few rows, and a cell or two beside
// them. All planes lie alike, so it works out once where those are, and keeps that in registers.
// The rows must be dense, and the offsets within a plane must fit in an int. All threads make each
// call.
#pragma once

#include "kernels/stencil/tile/load.cuh"

namespace cudacourse::kernels::stencil {

// Copies a lane's share of those rows whose offset is not negative. `room` is as in a Share.
template <int kRows, class A, class T, class Offset>
__device__ void copy_body(bool packed, int room, const T* data, const Offset* rows, A* cells,
                          int apart) {
  const auto copy = [&]<bool kPacks>() {
    constexpr int kAccesses = kPacks ? 1 : kPackSize<A>;
    start_copies<A, T, kPacks, kRows * kAccesses>([&](auto visit) {
#pragma unroll
      for (int n = 0; n < kRows * kAccesses; ++n) {
        const int k = n / kAccesses;
        const auto [exists, x] = spread_cell<A, T>(n % kAccesses, room);
        visit(n, rows[k] >= 0 && exists, data + rows[k] + x, cells + k * apart + x);
      }
    })();
  };
  packed ? copy.template operator()<true>() : copy.template operator()<false>();
}

template <class A, int kHeight, int kWidth, int kWarps, int kMostBeside, bool kConverts = true>
class PlaneLoader {
 public:
  // No load touches the cells that hold the fill value, so they are written once.
  template <size_t kRing>
  __device__ PlaneLoader(const Stencil& s, const Tiling& tiling, const Tile& tile,
                         A (&ring)[kRing][kHeight * kWidth]) {
    if (tile[kY].fills || tile[kX].fills) fill_cells(s, ring[0], kRing * kHeight * kWidth);
    const int64_t grid = s.batch.offsets(tile.grid)[Stencil::kInput];
    const auto locate = [&](int row, int64_t column) {
      const int64_t at =
          row < kHeight ? row_table(tiling, Stencil::kInput)[row] + column : kNoOffset;
      return at < 0 ? -1 : static_cast<int>(at - grid);
    };
    const Columns<A> columns(s, tiling, tile);
    const int x = columns.body.lo + lane_id() * (columns.packed ? kPack : 1);
    const int warp = threadIdx.x / kWarpSize;
    grid_ = grid;
    packed_ = columns.packed;
    room_ = columns.body.hi - x;
    cell_ = warp * kWidth + x;
#pragma unroll
    for (int k = 0; k < kRows; ++k)
      rows_[k] = locate(warp + k * kWarps, room_ > 0 ? tile[kX].corner + x : kNoOffset);
#pragma unroll
    for (int k = 0; k < kSides; ++k) {
      int row = threadIdx.x + k * kThreads;
      const int side = columns.side(divmod(row, max(columns.beside, 1)));
      sides_[k] = columns.beside > 0 ? locate(row, tile[kX].offset(s.axes[kX], side, 1)) : -1;
      side_cells_[k] = row * kWidth + side;
    }
  }

  __device__ void start(const Stencil& s, const Tile& tile, int z, A* cells) const {
    const Field& input = s.fields[Stencil::kInput];
    const int64_t plane = field_plane(s, tile, Stencil::kInput, z);
    if (plane < 0) return fill_cells(s, cells, kHeight * kWidth);
    with_stored_type<A, kConverts>(input.dtype, [&]<class T>() {
      const T* data = opaque(static_cast<const T*>(input.data) + grid_ + plane);
      const auto end_sides = start_copies<A, T, false, kSides>([&](auto visit) {
#pragma unroll
        for (int k = 0; k < kSides; ++k)
          visit(k, sides_[k] >= 0, data + sides_[k], cells + side_cells_[k]);
      });
      copy_body<kRows>(packed_, room_, data, rows_, cells + cell_, kWarps * kWidth);
      end_sides();
    });
  }

 private:
  static constexpr int kPack = kPackSize<A>;
  static constexpr int kThreads = kWarps * kWarpSize;
  static constexpr int kRows = ceil_div(kHeight, kWarps);
  static constexpr int kSides = ceil_div(kHeight * kMostBeside, kThreads);

  int64_t grid_;
  bool packed_;
  int room_;
  int cell_;
  int rows_[kRows];  // offsets within a plane, or -1
  int sides_[kSides];
  int side_cells_[kSides];
};

// Writes a thread's strips to the planes of the output.
template <class A, int kRows, bool kConverts = true>
class StripWriter {
 public:
  // The strip starts at row y and column x of the tile.
  __device__ StripWriter(const Stencil& s, const Tiling& tiling, const Tile& tile, int y, int x) {
    const Range core = tile[kX].core;
    packed_ = writes_packs<A>(tiling, tile);
    const int column = packed_ ? x : core.lo + lane_id();
    cell_ = column - (x - lane_id() * kPack);
    room_ = core.hi - column;
    first_ = ((tile.grid * s.axes[kZ].out + tile[kZ].out) * s.axes[kY].out + tile[kY].out + y) *
                 s.out_pitch +
             tile[kX].out + column;
    rows_ = core.has(column) ? tile[kY].core.moved(-y) : Range{};
  }

  // Writes the strip `down` rows lower, in plane z. If rows are not aligned, the warp's strips go
  // through `scratch`, so that neighbouring lanes can write neighbouring cells.
  __device__ void write(const Stencil& s, const Strip<A, kRows>& strip, int z, int down,
                        A* scratch) const {
    const int pitch = s.out_pitch;
    const Range rows = rows_.moved(-down);
    const int64_t first =
        first_ + int64_t{z} * (static_cast<int>(s.axes[kY].out) * pitch) + down * pitch;
    scratch += threadIdx.x / kWarpSize * kRows * kPitch;
    if (!packed_) {
      store_strip(strip, scratch + lane_id() * kPack, kPitch);
      __syncwarp();
    }
    with_output<A, kConverts>(s, [&]<class T>(T* out) {
      out = opaque(out + first);
      if (packed_) {
#pragma unroll
        for (int row = 0; row < kRows; ++row) {
          if (rows.has(row)) write_pack(out + row * pitch, strip[row]);
        }
        return;
      }
#pragma unroll
      for (int n = 0; n < kRows * kPack; ++n) {
        const int row = n / kPack, x = n % kPack * kWarpSize;
        if (rows.has(row) && x < room_)
          write_cell(out + row * pitch + x, scratch[row * kPitch + cell_ + x]);
      }
    });
  }

 private:
  static constexpr int kPack = kPackSize<A>;
  static constexpr int kPitch = kWarpSize * kPack;

  int64_t first_;
  Range rows_;
  int cell_;
  int room_;
  bool packed_;
};

}  // namespace cudacourse::kernels::stencil
