// The stencil kernel that keeps its tile in shared memory. It takes any window that fits there, any
// boundary and any number of steps.
//
// A block loads a tile and its halo, and its threads share out the strips. Each step goes from one
// copy of the tile to the other. The input crosses the memory bus once, since halos come from L2,
// so one step of a small window runs at copy bandwidth. Fused steps are limited by shared memory's.
#pragma once

#include "kernels/stencil/fields.cuh"
#include "kernels/stencil/ghosts.cuh"
#include "kernels/stencil/load.cuh"
#include "kernels/stencil/windows.cuh"

namespace cudacourse::kernels::stencil {

struct SweepTuning {
  static constexpr int kMostThreads = 512;
  static constexpr int kFewestThreads = 128;
  static constexpr int kPacksPerThread = 6;
};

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
    keep_strip(sums, to + at, tiling.pitch(), rows);
  });
}

// The most that a kernel can do. Each takes more registers than the one before.
enum class Work : uint8_t { kOneStep, kStepsAndFolds, kFields };

// `first_half` picks the row of a separable window, or is -1.
template <class A, class W, class Windows, class FirstHalves, Work kWork>
__global__ void __launch_bounds__(SweepTuning::kMostThreads, Windows::kBlocks)
    sweep_tiles(const __grid_constant__ Stencil s, const __grid_constant__ Tiling tiling,
                const __grid_constant__ HostWeights<A> host_weights, int window, int first_half,
                int buffers) {
  constexpr bool kPlain = kWork == Work::kOneStep, kFields = kWork == Work::kFields;
  const Tile& tile = block_tile<A>(s, tiling, blockIdx.x, kFields);
  const Rows rows{tiling.rows, tiling.pitch(), tiling.row_packs, static_cast<int>(blockDim.x)};
  A* from = first_cell<A>(tiling, tile);
  A* to = from + tiling.buffer;
  A* staged = from + buffers * tiling.buffer;
  const TileFields<A> fields(tiling, to + tiling.buffer,
                             reinterpret_cast<uint8_t*>(staged + host_weights.staged()));
  start_load(s, tiling, tile, rows, from);
  host_weights.stage(s, staged);
  if constexpr (kFields) fields.stage(s, tile);
  await_loads();
  if (kFields && s.absorbs) fields.absorb(tile, from);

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
      if constexpr (kFields) fields.apply(s, sums, from, at, rows, left == 0);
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
        const int at = tiling.offset(cell);
        if (!kFields || !fields.intercepts(s, at, ghost, left == 0)) to[at] += ghost;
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

template <class A, class W, class Windows, class FirstHalves, Work kWork>
cudaError_t launch_tiles(const Stencil& s, Pattern pattern, const Tiling& tiling, int window,
                         int first_half, cudaStream_t stream) {
  const bool direct = kWork == Work::kOneStep && tiling.is_packed(Tiling::kOutput) &&
                      s.axes[kX].out % kPackSize<A> == 0;
  const int buffers = direct && s.column.count == 0 ? 1 : tile_copies(s);
  const HostWeights<A> weights(s, pattern);
  const bool doubled = s.steps > 1 || s.has_fields();
  const unsigned wanted =
      tiling.buffer * (doubled ? 2 : 1) / (SweepTuning::kPacksPerThread * kPackSize<A>);
  const unsigned threads = std::clamp<unsigned>(std::bit_floor(wanted), SweepTuning::kFewestThreads,
                                                SweepTuning::kMostThreads);
  const Grid grid{tiling.tiles(s), threads,
                  static_cast<size_t>(tiling.front_bytes +
                                      sweep_bytes(s, tiling.buffer, buffers, weights.staged()))};
  return launch(sweep_tiles<A, W, Windows, FirstHalves, kWork>, grid, stream, s, tiling, weights,
                window, first_half, buffers);
}

using SmallWindows =
    WindowSet<2, Line1<1>, Line1<2>, Line1<3>, Line1<4>, Star2<1>, Star2<2>, Star2<3>, Star2<4>,
              Star3<1>, Star3<2>, Star3<3>, Star3<4>, Box3<1>, Box2<1>, Box2<2>>;
using OtherWindows = WindowSet<1, AnyWindow<1>, AnyWindow<4>, AnyColumn, Box2<3>, Box2<4>>;
using IntegerWindows = WindowSet<1, AnyWindow<1>, AnyWindow<4>, AnyColumn>;
using NoWindows = WindowSet<0>;

template <class A, class W>
cudaError_t launch_sweep(const Stencil& s, Pattern pattern, const Tiling& tiling,
                         cudaStream_t stream) {
  const bool separable = s.column.count > 0;
  const auto run = [&]<class Window>() {
    constexpr bool kSmall = SmallWindows::find<Window>() >= 0;
    using Windows = std::conditional_t<!kIsFloat<A>, IntegerWindows,
                                       std::conditional_t<kSmall, SmallWindows, OtherWindows>>;
    using FirstHalves = std::conditional_t<kSmall, NoWindows, WindowSet<1, AnyRow>>;
    // Integer stencils are box sums, which take one step.
    auto* launcher = launch_tiles<A, W, Windows, FirstHalves, Work::kOneStep>;
    if constexpr (kIsFloat<A>) {
      if (s.steps > 1 || s.folds())
        launcher = launch_tiles<A, W, Windows, FirstHalves, Work::kStepsAndFolds>;
      if (s.has_fields()) launcher = launch_tiles<A, W, Windows, FirstHalves, Work::kFields>;
    }
    return launcher(s, pattern, tiling, Windows::template find<Window>(), separable ? 0 : -1,
                    stream);
  };
  if (separable) return run.template operator()<AnyColumn>();
  if constexpr (kIsFloat<A>) {
    const int rank = pattern.rank, radius = pattern.radius;
    const bool star = pattern.star;
    if (rank == 1) return with_radius<Line1>(radius, run);
    if (rank == 2) return star ? with_radius<Star2>(radius, run) : with_radius<Box2>(radius, run);
    if (rank == 3 && star) return with_radius<Star3>(radius, run);
    if (rank == 3) return run.template operator()<Box3<1>>();
  }
  if (tiling.axes[kY].core == 1) return run.template operator()<AnyWindow<1>>();
  return run.template operator()<AnyWindow<4>>();
}

}  // namespace cudacourse::kernels::stencil
