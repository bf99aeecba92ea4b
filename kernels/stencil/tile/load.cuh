// Loads the input into a tile. Cells have the type A that the stencil computes in, so kernels need
// not know how the input is stored. All threads of a block make each call.
//
// The body of each row lies inside the grid, and moves in bulk (rows.cuh). The columns beside it,
// which are halo or lie beyond the grid, go one by one through the boundary rule.
#pragma once

#include <cuda_pipeline_primitives.h>

#include "kernels/stencil/tile/access.cuh"

namespace cudacourse::kernels::stencil {

// Starts up to kCount copies of cells or of packs, and returns a function that ends them.
// each(visit) must call visit(n, whether to copy, from, to) for each. What needs no conversion does
// not pass through registers, and lands by await_loads.
template <class A, class T, bool kPacks, int kCount, class Each>
__device__ auto start_copies(Each each) {
  if constexpr (std::is_same_v<T, A>) {
    each([](int, bool wanted, const T* from, A* to) {
      if (wanted) __pipeline_memcpy_async(to, from, kPacks ? kPackBytes : sizeof(A));
    });
    return [] {};
  } else {
    using Stored = std::conditional_t<kPacks, PackWord<A, T>, Bits<sizeof(T)>>;
    std::array<Stored, kCount> values{};
    each([&](int n, bool wanted, const T* from, A*) {
      if (wanted) values[n] = __ldg(reinterpret_cast<const Stored*>(from));
    });
    return [=] {
      each([&](int n, bool wanted, const T*, A* to) {
        if constexpr (kPacks) {
          if (wanted) store_shared_pack(to, widen<A, T>(values[n]));
        } else {
          if (wanted) *to = cast<A>(same_bits<T>(values[n]));
        }
      });
    };
  }
}

// Whether a thread loads the i-th cell of its share, and how far that lies from the first. Where
// the loads wait in registers, it repeats the first instead of skipping one: with a predicate for
// each, the compiler would run short of those and issue the loads one by one.
template <class A, class T>
__device__ std::pair<bool, int> spread_cell(int i, int room) {
  const bool exists = i == 0 || i * kWarpSize < room;
  if constexpr (std::is_same_v<T, A>) return {exists, i * kWarpSize};
  return {true, exists ? i * kWarpSize : 0};
}

// Copies a thread's share of the rows that the input has. Adding a row's offset to `column` gives
// the address of that share.
template <int kBatch, class A, class T, class Share>
__device__ void copy_share(const Tiling& tiling, Rows rows, Team team, Share share, const T* column,
                           A* cells) {
  constexpr bool kPacks = Share::kAccess == Access::kPack;
  constexpr int kAccesses = kPacks ? 1 : Share::kCells;
  column = opaque(column);
  for_each_batch<kBatch>(
      team, rows, row_table(tiling, Stencil::kInput), [&](int first, const auto& offsets) {
        A* to = cells + share.x + first * rows.pitch;
        start_copies<A, T, kPacks, kBatch * kAccesses>([&](auto visit) {
#pragma unroll
          for (int n = 0; n < kBatch * kAccesses; ++n) {
            const int k = n / kAccesses;
            const auto [exists, x] = spread_cell<A, T>(n % kAccesses, share.room);
            visit(n, offsets[k] >= 0 && exists, column + offsets[k] + x,
                  to + k * team.row_step * rows.pitch + x);
          }
        })();
      });
}

template <class A>
__device__ void fill_cells(const Stencil& s, A* cells, int count) {
  const Pack<A> value = repeat(s.fill.as<A>());
#pragma unroll 1
  for (int i = threadIdx.x * kPackSize<A>; i < count; i += blockDim.x * kPackSize<A>)
    store_shared_pack(cells + i, value);
}

// Gives the fill value to a column, in the rows that the input has.
template <class A>
__device__ void fill_column(const Stencil& s, const Tiling& tiling, Rows rows, Team team,
                            A* cells) {
#pragma unroll 1
  for (int row = team.first_row; row < rows.count; row += team.row_step) {
    if (row_table(tiling, Stencil::kInput)[row] >= 0) cells[row * rows.pitch] = s.fill.as<A>();
  }
}

// Gives the fill value to each row that lies beyond the input.
template <class A>
__device__ void fill_rows(const Stencil& s, const Tiling& tiling, Rows rows, A* cells) {
  const Pack<A> fill = repeat(s.fill.as<A>());
  const Team team(rows.packs, rows.threads);
  for_each_batch<5>(
      team, rows, row_table(tiling, Stencil::kInput), [&](int first, const auto& offsets) {
#pragma unroll
        for (int k = 0, row = first; k < offsets.size(); ++k, row += team.row_step) {
          if (row >= rows.count || offsets[k] >= 0) continue;
#pragma unroll 1
          for (int x = team.member * kPackSize<A>; x < rows.pitch; x += team.size * kPackSize<A>)
            store_shared_pack(cells + row * rows.pitch + x, fill);
        }
      });
}

// Splits the columns of a tile into the body and those beside it.
template <class A>
struct Columns {
  Range body;
  int before;
  int beside;
  bool packed;

  __device__ Columns(const Stencil& s, const Tiling& tiling, const Tile& tile) {
    constexpr int kPack = kPackSize<A>;
    const Range loaded = tile[kX].loaded;
    const Range wanted = tiling.halo_in_body ? loaded : tile[kX].core;
    body = wanted.rounded_out(kPack).clipped(tile[kX].grid);
    before = max(body.lo - loaded.lo, 0);
    beside = before + max(loaded.hi - body.hi, 0);
    packed = tiling.is_packed(Stencil::kInput) && body.hi % kPack == 0;
  }

  __device__ int side(int i) const {
    return i < before ? body.lo - before + i : body.hi + i - before;
  }
};

// A load that converts waits for the body before it asks for the cells beside it. Prefetching them
// saves that second trip to memory.
template <class A, class T>
__device__ void prefetch_sides(const Tiling& tiling, const Tile& tile, Rows rows,
                               const Columns<A>& columns, const T* data, int64_t stride) {
  int row = threadIdx.x;
  if (row >= rows.count * columns.beside) return;
  const int x = columns.side(divmod(row, columns.beside));
  const int64_t start = row_table(tiling, Stencil::kInput)[row];
  if (start < 0 || !tile[kX].grid.has(x)) return;
  asm volatile("prefetch.global.L1 [%0];" ::"l"(data + start + (tile[kX].corner + x) * stride));
}

template <class A>
__device__ void start_load(const Stencil& s, const Tiling& tiling, const Tile& tile, Rows rows,
                           A* cells) {
  const Field& input = s.fields[Stencil::kInput];
  const int64_t stride = input.strides[kX];
  const Columns<A> columns(s, tiling, tile);
  with_stored_type<A>(input.dtype, [&]<class T>() {
    const T* data = static_cast<const T*>(input.data);
    if constexpr (!std::is_same_v<T, A>) prefetch_sides(tiling, tile, rows, columns, data, stride);
    const Team team(rows.packs, rows.threads);
    for_each_share<A>(team, columns.body, columns.packed, stride == 1, [&](auto share) {
      // A batch that converts must land before the next starts, so it takes all the rows that it
      // can.
      constexpr int kBatch = !std::is_same_v<T, A> && share.kAccess == Access::kPack ? 9 : 5;
      const T* from = data + (tile[kX].corner + share.x) * stride;
      rows.count == 1 ? copy_share<1>(tiling, rows, team, share, from, cells)
                      : copy_share<kBatch>(tiling, rows, team, share, from, cells);
    });

    const Team sides(columns.beside, rows.threads);
#pragma unroll 1
    for (int i = sides.member; i < columns.beside && sides.first_row < rows.count;
         i += sides.size) {
      const int x = columns.side(i);
      const int64_t column = tile[kX].offset(s.axes[kX], x, stride);
      if (column < 0) {
        fill_column(s, tiling, rows, sides, cells + x);
      } else {
        copy_share<2>(tiling, rows, sides, Share<A, Access::kSingle>{x}, data + column, cells);
      }
    }
  });
  if (tile[kY].fills || tile[kZ].fills) fill_rows(s, tiling, rows, cells);
}

// Waits for every load that the block has started.
__device__ inline void await_loads() {
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
}

}  // namespace cudacourse::kernels::stencil
