// The stencil kernel that keeps its tile in shared memory. It takes any window that fits there, any
// boundary and any number of steps.
//
// A block loads a tile and its halo, and its threads share out the strips. Each step goes from one
// copy of the tile to the other. The input crosses the memory bus once, since halos come from L2,
// so one step of a small window runs at copy bandwidth. Fused steps are limited by shared memory's.
//
// With float32, a 3x3 window and a core of 16 rows by 128 outputs, there are 128 strips of 4 by 4,
// one for each thread. Thread 35 has the fourth strip of the second row of them: outputs 12 to 15
// of rows 4 to 7. For those it reads cells 11 to 16 of rows 3 to 8 from shared memory.
#pragma once

#include "kernels/stencil/launchers.h"
#include "kernels/stencil/step/tile_step.cuh"
#include "kernels/stencil/step/windows.cuh"
#include "kernels/stencil/tile/ghosts.cuh"
#include "kernels/stencil/tile/load.cuh"

namespace cudacourse::kernels::stencil {

// Correlates each strip of a box, and calls finish(sums, offset, rows). The sums then go to the
// tile `to`, or if that is null to the output.
template <class Window, class A, class W, class Finish>
__device__ void correlate_box(const Stencil& s, const Tiling& tiling, const Tile& tile,
                              const Box& box, const W* weights, const A* from, A* to,
                              Finish finish) {
  const int64_t out = tile[kX].out;
  Strips<Window::kRows, kPackSize<A>>(box).share([&](const Cell& cell) {
    const int at = tiling.offset(cell), rows = box[kY].hi - cell[kY];
    auto sums = Window::correlate(s, from + at, tiling.pitch(), tiling.slice, weights);
    finish(sums, at, rows);
    if (to == nullptr) return write_strip(s, tiling, sums, tiling.row(cell), rows, out + cell[kX]);
    store_strip(sums, to + at, tiling.pitch(), rows);
  });
}

// `window` picks one of Windows. A separable window is a row from FirstHalves and then a column,
// and any other has a `first_half` of -1. With kPlain, which takes fewer registers, there is one
// step and no fold.
template <class A, class W, class Windows, class FirstHalves, class Step, bool kPlain>
__global__ void __launch_bounds__(SweepTuning::kMostThreads, Windows::kBlocks)
    sweep_tiles(const __grid_constant__ Stencil s, const __grid_constant__ Tiling tiling,
                const __grid_constant__ HostWeights<A> host_weights, int window, int first_half,
                int copies) {
  const Tile& tile = block_tile<A>(s, tiling, blockIdx.x, Step::kHasFields);
  const Rows rows{tiling.rows, tiling.pitch(), tiling.row_packs, static_cast<int>(blockDim.x)};
  A* from = first_cell<A>(tiling, tile);
  A* to = from + tiling.buffer;
  A* staged = from + copies * tiling.buffer;
  const Step step(tiling, to + tiling.buffer,
                  reinterpret_cast<uint8_t*>(staged + host_weights.staged()));
  start_load(s, tiling, tile, rows, from);
  host_weights.stage(s, staged);
  step.start_load(s, tile);
  await_loads();
  step.prepare(s, tile, from);

  const auto box_at = [&](int left) {
    return kPlain ? tile.box(&Extent::core) : tile.computed(left);
  };
  FirstHalves::pick(first_half, [&]<class Window>() {
    Box box = box_at(0);
    box[kY] = tile[kY].loaded;
    const W* weights = host_weights.template read_by<Window, W>(staged);
    correlate_box<Window, A>(s, tiling, tile, box, weights, from, to, [](auto&&...) {});
    __syncthreads();
    std::swap(from, to);
    staged += s.weights.count;
  });

  const bool direct = kPlain && writes_packs<A>(tiling, tile);
  const Ghosts ghosts = !kPlain && s.steps > 1 ? Ghosts(tiling, s, tile) : Ghosts();
  for (int left = s.steps - 1;; --left) {
    const auto finish = [&](auto& sums, int at, int rows) {
      step.finish(s, sums, from, at, rows, left == 0);
    };
    Windows::pick(window, [&]<class Window>() {
      const W* weights = host_weights.template read_by<Window, W>(staged);
      correlate_box<Window, A>(s, tiling, tile, box_at(left), weights, from, direct ? nullptr : to,
                               finish);
    });
    if (direct) return;
    __syncthreads();
    if constexpr (kPlain) break;

    if (s.folds()) {
      fold_ghosts(s, tiling, tile, to, [&](const Cell& cell, A ghost) {
        step.add_fold(s, to, tiling.offset(cell), ghost, left == 0);
      });
    }
    if (left == 0) break;
    if (ghosts.any()) {
      ghosts.refresh(s, tiling, tile, to);
      __syncthreads();
    }
    std::swap(from, to);
  }
  store(s, tiling, tile, rows, to);
}

using SmallWindows =
    WindowSet<2, Line1<1>, Line1<2>, Line1<3>, Line1<4>, Star2<1>, Star2<2>, Star2<3>, Star2<4>,
              Star3<1>, Star3<2>, Star3<3>, Star3<4>, Box3<1>, Box2<1>, Box2<2>>;
using OtherWindows = WindowSet<1, AnyWindow<1>, AnyWindow<4>, AnyColumn, Box2<3>, Box2<4>>;
using NoWindows = WindowSet<0>;

template <class A, class W>
cudaError_t launch_sweep(const Stencil& s, Pattern pattern, const Launch& plan,
                         cudaStream_t stream) {
  const bool separable = s.column.count > 0;
  const auto run = [&]<class Window>() {
    constexpr bool kSmall = SmallWindows::find<Window>() >= 0;
    using Windows = std::conditional_t<kSmall, SmallWindows, OtherWindows>;
    using FirstHalves = std::conditional_t<kSmall, NoWindows, WindowSet<1, AnyRow>>;
    auto* kernel = sweep_tiles<A, W, Windows, FirstHalves, TileStep<A, false>, true>;
    if (s.steps > 1 || s.folds())
      kernel = sweep_tiles<A, W, Windows, FirstHalves, TileStep<A, false>, false>;
    if (s.has_fields()) kernel = sweep_tiles<A, W, Windows, FirstHalves, TileStep<A, true>, false>;
    return launch(kernel, plan.grid, stream, s, plan.tiling, HostWeights<A>(s, pattern),
                  Windows::template find<Window>(), separable ? 0 : -1,
                  tile_copies(s, plan.tiling));
  };
  if (separable) return run.template operator()<AnyColumn>();
  const int rank = pattern.rank, radius = pattern.radius;
  const bool star = pattern.star;
  if (rank == 1) return with_radius<Line1>(radius, run);
  if (rank == 2) return star ? with_radius<Star2>(radius, run) : with_radius<Box2>(radius, run);
  if (rank == 3 && star) return with_radius<Star3>(radius, run);
  if (rank == 3) return run.template operator()<Box3<1>>();
  if (plan.tiling.axes[kY].core == 1) return run.template operator()<AnyWindow<1>>();
  return run.template operator()<AnyWindow<4>>();
}

}  // namespace cudacourse::kernels::stencil
