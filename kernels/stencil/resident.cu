// Many steps of a 3x3 window, with the tile in registers.
//
// A warp holds a band of the tile, one pack of each row to a lane. In a step, the neighbours to the
// left and right come by shuffle, and only the band's two edge rows pass through shared memory.
// That leaves little but the multiply-adds, whose rate is the limit. A tile at an end of the grid
// that is not constant returns to shared memory after each step, where its ghosts are refreshed or
// folded.
//
// With float32, 8 warps and bands of 16 rows, a tile is 128 rows by 128 columns. Lane 3 of warp 2
// holds columns 12 to 15 of rows 32 to 47. It gets column 11 from lane 2 and column 16 from lane 4,
// and rows 31 and 48 from warps 1 and 3. After 8 steps, the 112 by 112 cells in the middle are
// right.
#include "kernels/stencil/launchers.h"
#include "kernels/stencil/step/band_step.cuh"
#include "kernels/stencil/step/windows.cuh"
#include "kernels/stencil/tile/load.cuh"

namespace cudacourse::kernels::stencil {
namespace {

template <class A, class F, int kRows>
struct Band {
  static constexpr int kPack = kPackSize<A>;
  static constexpr int kPitch = kWarpSize * kPack;

  Strip<A, kRows> rows;
  int idle_steps = 0;  // the last ones, from which this band can no longer reach the core

  static __device__ int warp() { return threadIdx.x / kWarpSize; }

  // `before` and `finisher` are from BandStep::run.
  template <class W, class Before, class Finisher>
  __device__ void take_steps(int steps, const W* weights, A* edges, Before before,
                             Finisher finisher) {
    const int warps = blockDim.x / kWarpSize;
    const auto edge = [&](int of_warp, int side) {
      return opaque_shared(edges, (4 * of_warp + side) * kPitch + lane_id() * kPack);
    };
    A* own = edge(warp(), 0);
    const A* above = edge(max(warp() - 1, 0), 1);
    const A* below = edge(min(warp() + 1, warps - 1), 0);
    int half = 0;  // steps take turns between the two halves of a warp's room
#pragma unroll 1
    for (; steps > 0; --steps, half ^= 2 * kPitch) {
      before();
      store_shared_pack(own + half, rows.front());
      store_shared_pack(own + half + kPitch, rows.back());
      __syncthreads();
      if (steps <= idle_steps) continue;
      const auto finish = finisher();
      Strip<A, kRows> sums{};
#pragma unroll
      for (int row = 0; row < kRows + 2; ++row) {
        const Pack<A> pack = row == 0      ? load_shared_pack(above + half)
                             : row > kRows ? load_shared_pack(below + half)
                                           : rows[row - 1];
        F::add_line(F::template shuffle_line<kRows>(pack, row), 0, row, weights, sums);
        if (row >= 2) finish(row - 2, sums[row - 2]);  // no later row reads it
      }
    }
  }
};

template <class A, class W, class F, class Step>
__global__ void __launch_bounds__(ResidentTuning::kMostWarps* kWarpSize, 1)
    step_in_registers(const __grid_constant__ Stencil s, const __grid_constant__ Tiling tiling,
                      const __grid_constant__ HostWeights<A> host_weights) {
  constexpr int kRows = Step::kRows;
  using Band = Band<A, F, kRows>;
  __shared__ A staged[F::kHigh * F::kWide];
  const Tile& tile = block_tile<A>(s, tiling, blockIdx.x, s.has_fields());
  const Rows rows{tiling.rows, Band::kPitch, kWarpSize, static_cast<int>(blockDim.x)};
  const int y = Band::warp() * kRows, x = lane_id() * Band::kPack, own = y * Band::kPitch + x;
  A* cells = first_cell<A>(tiling, tile);
  A* edges = cells + tiling.buffer;
  A* extra = edges + blockDim.x / kWarpSize * ResidentTuning::kEdgePacksPerWarp * Band::kPack;

  Band band;
  Step step(tile, y, x, extra + own);
  const bool has_ghosts = tile.repeats();
  const Range core = tile[kY].core.moved(-y);
  // The shuffle shows the compiler that a warp is idle as a whole.
  band.idle_steps = shuffle_from(has_ghosts ? 0 : max(0, max(core.lo - kRows + 1, 1 - core.hi)), 0);
  const Ghosts ghosts = has_ghosts && !s.folds() ? Ghosts(tiling, s, tile) : Ghosts();

  await_earlier_kernels();
  start_load(s, tiling, tile, rows, cells);
  host_weights.stage(s, staged);
  const W* weights = host_weights.template read_by<F, W>(staged);
  step.start_load(s, tiling, tile);
  await_loads();
  step.prepare(s, tile);

  const int in_a_row = has_ghosts ? 1 : s.steps;  // steps between two trips through shared memory
  for (int left = s.steps - in_a_row;; --left) {
    band.rows = load_strip<kRows>(cells + own, Band::kPitch);
    step.run(s, band.rows, left == 0, [&](auto before, auto finisher) {
      band.take_steps(in_a_row, weights, edges, before, finisher);
    });
    if (left == 0 && !(has_ghosts && s.folds()) && writes_packs<A>(tiling, tile)) {
      if (!tile[kX].core.has(x)) return;
#pragma unroll
      for (int row = 0; row < kRows; row += 4) {
        const Strip<A, 4> piece{band.rows[row], band.rows[row + 1], band.rows[row + 2],
                                band.rows[row + 3]};
        write_strip(s, tiling, piece, y + row, 4, tile[kX].out + x);
      }
      return;
    }
    store_strip(band.rows, cells + own, Band::kPitch);
    __syncthreads();
    if (has_ghosts && s.folds()) {
      fold_ghosts(s, tiling, tile, cells, [&](const Cell& cell, A ghost) {
        step.add_fold(s, tiling, tile, cells, cell, ghost);
      });
    }
    if (left == 0) break;
    if (!ghosts.any()) continue;
    ghosts.refresh(s, tiling, tile, cells);
    __syncthreads();
  }
  store(s, tiling, tile, rows, cells);
}

template <class A, class W, class F>
auto kernel_for(const Stencil& s, int rows) {
  constexpr int kShort = ResidentTuning::kShortRows, kTall = ResidentTuning::kTallRows;
  if (s.edits_input()) return step_in_registers<A, W, F, BandStep<A, kShort, true>>;
  return rows == kTall ? step_in_registers<A, W, F, BandStep<A, kTall, false>>
                       : step_in_registers<A, W, F, BandStep<A, kShort, false>>;
}

}  // namespace

cudaError_t launch_resident(const Stencil& s, const Schedule& schedule, const Launch& plan,
                            cudaStream_t stream) {
  return with_float_type(s, [&]<class A>() {
    const auto kernel = with_weight_type<A>(schedule.pattern, [&]<class W>() {
      return schedule.pattern.star ? kernel_for<A, W, Star2<1>>(s, schedule.strip_rows)
                                   : kernel_for<A, W, Box2<1>>(s, schedule.strip_rows);
    });
    return launch(kernel, plan.grid, stream, s, plan.tiling, HostWeights<A>(s, schedule.pattern));
  });
}

}  // namespace cudacourse::kernels::stencil
