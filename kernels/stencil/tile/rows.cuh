// How a block shares out the rows of a tile, to move them to or from global memory.
//
// A thread keeps its columns and walks down the rows, which leaves a table look-up and an addition
// for each access. Aligned rows move in packs. In other rows a thread's cells lie a warp apart, so
// that single accesses still coalesce.
#pragma once

#include "kernels/common/opaque.cuh"
#include "kernels/stencil/tile/tile.cuh"

namespace cudacourse::kernels::stencil {

// The shape of a tile's rows. A kernel that knows it at compile time gets tighter loops.
struct Rows {
  int count;
  int pitch;
  int packs;  // about how many make the body of a row
  int threads;
};

// Splits a block into teams, each a power of two of threads, that take a row at a time.
struct Team {
  int size;
  int member;
  int first_row;
  int row_step;

  __device__ Team(int wanted, int threads) {
    const int log2 = min(32 - __clz(max(wanted, 1) - 1), __ffs(threads) - 1);
    size = 1 << log2;
    member = threadIdx.x & (size - 1);
    first_row = threadIdx.x >> log2;
    row_step = threads >> log2;
  }
};

// How a thread moves its share: as an aligned pack, as that many cells a warp apart, or as one
// cell.
enum class Access : uint8_t { kPack, kSpread, kSingle };

// What one thread moves of each of its rows.
template <class A, Access kHow>
struct Share {
  static constexpr Access kAccess = kHow;
  static constexpr int kCells = kHow == Access::kSingle ? 1 : kPackSize<A>;
  static constexpr int kGap = kHow == Access::kSpread ? kWarpSize : 1;

  int x;
  int room;  // the cells from x to the end of the row

  __device__ bool has(int i) const { return kHow != Access::kSpread || i * kGap < room; }
};

// Calls move(share) until the team has covered `columns`. `dense` says that they lie side by side.
template <class A, class Move>
__device__ void for_each_share(Team team, Range columns, bool packed, bool dense, Move move) {
  constexpr int kPack = kPackSize<A>;
  const auto cover = [&]<Access kHow>(int x) {
#pragma unroll 1
    for (x += columns.lo; x < columns.hi; x += team.size * Share<A, kHow>::kCells)
      move(Share<A, kHow>{x, columns.hi - x});
  };
  if (packed) {
    cover.template operator()<Access::kPack>(team.member * kPack);
  } else if (dense && team.size >= kWarpSize) {
    cover.template operator()<Access::kSpread>((team.member - lane_id()) * kPack + lane_id());
  } else {
    cover.template operator()<Access::kSingle>(team.member);
  }
}

// Calls move(first row, offsets) on this thread's rows, a few at a time. They lie team.row_step
// apart, and an offset is negative if the table has none or the tile no such row.
template <int kBatch, class Move>
__device__ void for_each_batch(Team team, Rows rows, const int64_t* table, Move move) {
#pragma unroll 1
  for (int first = team.first_row; first < rows.count; first += kBatch * team.row_step) {
    std::array<int64_t, kBatch> offsets;
#pragma unroll
    for (int k = 0; k < kBatch; ++k) {
      const int row = first + k * team.row_step;
      offsets[k] = row < rows.count ? table[row] : kNoOffset;
    }
    move(first, offsets);
  }
}

}  // namespace cudacourse::kernels::stencil
