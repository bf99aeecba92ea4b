// The gradient of a stencil's weights: for each tap, the dot product of the output's gradient and
// the shifted input.
//
// A block loads a tile of the input, and cuts the window into patches whose sums fit in registers.
// For each patch, every thread sums over its strips, and each warp adds its totals to places of its
// own. Blocks take tiles in a fixed order and write one partial sum for each tap, so there are no
// atomics. Small windows run near read bandwidth, and multiply-adds limit larger ones.
//
// A 3x3 window is one patch, so a thread has 9 sums. For each 4 by 4 strip of the gradient that it
// takes, it reads the 6 by 6 inputs around it, and adds 16 products to each sum.
#include "kernels/stencil/launchers.h"
#include "kernels/stencil/step/windows.cuh"
#include "kernels/stencil/tile/load.cuh"

namespace cudacourse::kernels::stencil {
namespace {

constexpr int kWarps = SweepTuning::kGradientWarps;
// The shapes that a patch can have. The last covers any window, a few rows at a time.
using Patches = WindowSet<1, Line1<4>, Box2<1>, Box2<2>, Box3<1>, Footprint<0, 1, 4, false>>;

// Adds this thread's share of the tile to the sums of patch F. `inputs` is shifted to its centre.
template <class F, class A>
__device__ void sum_patch(const Stencil& s, const Tiling& tiling, const Tile& tile, const A* inputs,
                          A (&sums)[F::kDeep * F::kHigh * F::kWide]) {
  const Box core = tile.box(&Extent::core);
  Strips<F::kRows, kPackSize<A>>(core).share([&](const Cell& cell) {
    const Place place{tiling.row(cell), core[kY].hi - cell[kY], cell[kX]};
    const auto gradient =
        read_values<A, F::kRows>(s, tiling, tile, Stencil::kOutputGradient, place, core[kX]);
#pragma unroll
    for (int z = 0; z < F::kDeep; ++z) {
#pragma unroll
      for (int row = 0; row < F::kRows + F::kHigh - 1; ++row) {
        const auto line =
            F::read_line(inputs + tiling.offset({cell[kZ] + z - F::kDeep / 2,
                                                 cell[kY] + row - F::kHigh / 2, cell[kX]}));
#pragma unroll
        for (int y = 0; y < F::kHigh; ++y) {
#pragma unroll
          for (int i = 0; i < kPackSize<A>; ++i) {
            // An output without a gradient adds nothing, even if its window covers a NaN.
            if (!within(row - y, F::kRows) || gradient[row - y][i] == 0) continue;
#pragma unroll
            for (int x = 0; x < F::kWide; ++x) {
              A& sum = sums[F::index(z, y, x)];
              sum = multiply_add(gradient[row - y][i], line[x + i], sum);
            }
          }
        }
      }
    }
  });
}

template <class F, class A>
__device__ void sum_window(const Stencil& s, const Tiling& tiling, const Tile& tile,
                           const A* inputs, A* totals) {
  const int deep = s.axes[kZ].window, high = s.axes[kY].window, wide = s.axes[kX].window;
  // Patches have their centres on packs, so neighbours share a column. The left one sums it.
  const int skipped = (F::kWide / 2 - taps_before(s.axes[kX])) & (kPackSize<A> - 1);
  for (int z = 0; z < deep; z += F::kDeep) {
    for (int y = 0; y < high; y += F::kHigh) {
      for (int x = -skipped; x == -skipped || x + 1 < wide; x += F::kWide - 1) {
        A sums[F::kDeep * F::kHigh * F::kWide]{};
        const Cell centre{z + F::kDeep / 2 - taps_before(s.axes[kZ]),
                          y + F::kHigh / 2 - taps_before(s.axes[kY]),
                          x + F::kWide / 2 - taps_before(s.axes[kX])};
        sum_patch<F>(s, tiling, tile, inputs + tiling.offset(centre), sums);
#pragma unroll
        for (int k = 0; k < F::kDeep * F::kHigh * F::kWide; ++k) {
          const int tap_y = y + k / F::kWide % F::kHigh, tap_x = x + k % F::kWide;
          const bool exists =
              tap_y < high && within(tap_x, wide) && (k % F::kWide > 0 || x == -skipped);
          const A total = warp_reduce(sums[k], Sum<A>{});
          if (exists && lane_id() == 0)
            totals[((z + k / (F::kWide * F::kHigh)) * high + tap_y) * wide + tap_x] += total;
        }
      }
    }
  }
}

template <class A>
__global__ void __launch_bounds__(kWarps* kWarpSize)
    weight_gradient_tiles(const __grid_constant__ Stencil s, const __grid_constant__ Tiling tiling,
                          int patch, int64_t tiles) {
  const int taps = s.taps();
  A* totals = dynamic_shared<A>() + tiling.front_bytes / sizeof(A) + tiling.buffer;  // [warp][tap]
  for (int i = threadIdx.x; i < kWarps * taps; i += blockDim.x) totals[i] = 0;

  for (int64_t index = blockIdx.x; index < tiles; index += gridDim.x) {
    const Tile& tile = block_tile<A>(s, tiling, index, true);
    A* inputs = first_cell<A>(tiling, tile);
    start_load(s, tiling, tile, {tiling.rows, tiling.pitch(), tiling.row_packs, kWarps * kWarpSize},
               inputs);
    await_loads();
    Patches::pick(patch, [&]<class F>() {
      sum_window<F>(s, tiling, tile, inputs, totals + threadIdx.x / kWarpSize * taps);
    });
    __syncthreads();
  }

  __syncthreads();
  for (int tap = threadIdx.x; tap < taps; tap += blockDim.x) {
    A total = 0;
    for (int warp = 0; warp < kWarps; ++warp) total += totals[warp * taps + tap];
    static_cast<A*>(s.out)[int64_t{blockIdx.x} * taps + tap] = total;
  }
}

int choose_patch(const Stencil& s) {
  const auto is = [&](int64_t deep, int64_t side) {
    return s.axes[kZ].window == deep && s.axes[kY].window == side && s.axes[kX].window == side;
  };
  if (s.axes[kY].window == 1) return Patches::find<Line1<4>>();
  if (is(1, 3)) return Patches::find<Box2<1>>();
  if (is(1, 5)) return Patches::find<Box2<2>>();
  return is(3, 3) ? Patches::find<Box3<1>>() : Patches::find<Footprint<0, 1, 4, false>>();
}

}  // namespace

cudaError_t correlate_weight_gradient(const Stencil& stencil, int64_t chunks, cudaStream_t stream) {
  Stencil s = stack_batch(stencil);
  // Tiles count cells as the input does, which a valid axis shifts against the gradient.
  Field& gradient = s.fields[Stencil::kOutputGradient];
  const int64_t shift =
      gradient.offset({s.axes[kZ].shift(), s.axes[kY].shift(), s.axes[kX].shift()});
  gradient.data = static_cast<const char*>(gradient.data) - shift * size_of(gradient.dtype);
  const auto plan = plan_weight_gradient(s, current_card(), chunks);
  if (!plan) return launch_weight_gradient_points(stencil, chunks, stream);
  return with_float_type(s, [&]<class A>() {
    return launch(weight_gradient_tiles<A>, plan->grid, stream, s, plan->tiling, choose_patch(s),
                  plan->tiling.tiles(s));
  });
}

}  // namespace cudacourse::kernels::stencil
