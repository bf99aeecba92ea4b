// Up to four steps of the 3D seven-point star in one pass.
//
// A block walks along z through a column of the grid, with one level for each step. A level keeps
// one plane in registers. When the plane above it arrives, the level completes its own, and hands
// that on as the next level's plane above. Neighbours on a row come by shuffle. Those in other
// warps passed through shared memory a turn earlier, so one barrier serves all levels. The limit is
// how fast one block can issue its multiply-adds. No registers are left to convert half types.
//
// With float32 and 4 steps, a plane is 34 rows by 128 cells, and lane 3 of warp 2 has cells 12 to
// 15 of rows 9 to 12 at every level. In the turn that brings input plane 7, level 0 completes step
// 1 of plane 6, level 1 step 2 of plane 5, and so on. Level 3 completes plane 3, which is written.
#include "kernels/stencil/launchers.h"
#include "kernels/stencil/step/plane_step.cuh"
#include "kernels/stencil/step/windows.cuh"
#include "kernels/stencil/tile/ghosts.cuh"
#include "kernels/stencil/tile/planes.cuh"

namespace cudacourse::kernels::stencil {
namespace {

using Star = Star3<1>;

template <class A, int kLevels>
struct Cascade {
  static constexpr bool kGeneral = kLevels == 2;  // also takes fields, or just one step
  static constexpr ColumnBlock kBlock = cascade_block(kPackSize<A>, kLevels);
  static constexpr int kRows = kBlock.rows, kWarps = ColumnBlock::kWarps, kRing = kBlock.ring;
  static constexpr int kWidth = kBlock.width, kHeight = kBlock.height;

  struct Shared {
    using Plane = A[kHeight * kWidth];
    alignas(kPackBytes) Plane ring[kRing];
    // Each later level's plane, for this turn and the next. Only the rows at the edges of each
    // warp's strips are written, unless there are ghosts to refresh.
    Plane edges[kLevels - 1][2];
    Plane result;  // for output that is not aligned
  };
  static_assert(sizeof(Shared) == kBlock.cells * sizeof(A));
};

template <class A, class W, int kRows>
struct Level {
  Strip<A, kRows> centre;
  Strip<A, kRows> sums;  // its correlation so far, which has only the taps on the plane below

  // Returns the correlation of the centre plane, which `cells` holds too.
  __device__ Strip<A, kRows> complete(const Strip<A, kRows>& above, const A* cells,
                                      const W* weights) const {
    Strip<A, kRows> result = sums;
#pragma unroll
    for (int row = 0; row < kRows + 2; ++row) {
      const Pack<A> pack = within(row - 1, kRows)
                               ? centre[row - 1]
                               : load_shared_pack(cells + (row - 1) * kWarpSize * kPackSize<A>);
      Star::add_line(Star::shuffle_line<kRows>(pack, row), 1, row, weights, result);
    }
    add_plane(above, 2, weights, result);
    return result;
  }

  __device__ void advance(const Strip<A, kRows>& above, const W* weights) {
    sums = {};
    add_plane(centre, 0, weights, sums);
    centre = above;
  }

  static __device__ void add_plane(const Strip<A, kRows>& plane, int z, const W* weights,
                                   Strip<A, kRows>& to) {
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
#pragma unroll
      for (int i = 0; i < kPackSize<A>; ++i)
        to[row][i] = multiply_add(weights[Star::index(z, 1, 1)], plane[row][i], to[row][i]);
    }
  }
};

template <class A, class W, class Step, int kLevels = Step::kLevels>
__global__ void __launch_bounds__(ColumnBlock::kWarps* kWarpSize,
                                  Cascade<A, kLevels>::kBlock.blocks)
    cascade(const __grid_constant__ Stencil s, const __grid_constant__ Tiling tiling,
            const __grid_constant__ HostWeights<A> host_weights) {
  using C = Cascade<A, kLevels>;
  constexpr int kRows = C::kRows, kRing = C::kRing, kPitch = C::kWidth;
  const Tile& tile = block_tile<A, true>(s, tiling, blockIdx.x, Step::has_fields(s));
  auto& shared = *reinterpret_cast<typename C::Shared*>(first_cell<A>(tiling, tile));
  const W* weights = host_weights.template read_by<Star, W>(nullptr);
  const int y = threadIdx.x / kWarpSize * kRows + 1;
  const int x = lane_id() * kPackSize<A>;
  const int own = y * kPitch + x;
  const PlaneLoader<A, C::kHeight, kPitch, C::kWarps, 4 * kLevels, false> loader(s, tiling, tile,
                                                                                 shared.ring);
  const StripWriter<A, kRows, false> writer(s, tiling, tile, y, x);
  const Ghosts ghosts = tile.repeats() ? Ghosts(tiling, s, tile) : Ghosts();
  const unsigned border = border_bits<A, kRows>(tile, y, x);
  const bool at_border = __any_sync(kAllLanes, border != 0);
  const A fill = s.fill.as<A>();
  const int steps = C::kGeneral ? s.steps : kLevels;
  const int planes = tile[kZ].core.hi + steps;
  const Range inside = tile[kZ].bounds;
  const auto ring = [&](int plane) { return shared.ring[(plane + 2U * kRing) % kRing]; };
  Step step(s, reinterpret_cast<A*>(&shared + 1));

  // The first turns only fill the ring and the levels, and what they add up is never written.
  Level<A, W, kRows> levels[kLevels]{};

#pragma unroll 1
  for (int turn = 2 - kRing; turn < planes; ++turn) {
    __pipeline_wait_prior(kRing - 3);
    __syncthreads();
    if (const int next = turn + kRing - 2; next < planes) loader.start(s, tile, next, ring(next));
    __pipeline_commit();

    step.prepare(s, tiling, tile, turn, ring(turn), own, {y, kRows, x, turn - 1});
    const int now = turn & 1;
    if (ghosts.any()) {
      ghosts.refresh<kLevels - 1>(s, tiling, tile, shared.edges[0][now], 2 * C::kHeight * kPitch);
      __syncthreads();
#pragma unroll
      for (int level = 1; level < kLevels; ++level)
        levels[level].centre = load_strip<kRows>(shared.edges[level - 1][now] + own, kPitch);
    }

    auto above = load_strip<kRows>(ring(turn) + own, kPitch);
#pragma unroll
    for (int level = 0; level < kLevels; ++level) {
      if (level >= steps) break;
      const int z = turn - 1 - level;
      const A* cells = level == 0 ? ring(z) : shared.edges[level - 1][now];
      auto result = levels[level].complete(above, cells + own, weights);
      step.finish(s, level, levels[level].centre, result);
      levels[level].advance(above, weights);
      if (level > 0) {
        A* edges = shared.edges[level - 1][now ^ 1] + own;
#pragma unroll
        for (int row = 0; row < kRows; ++row) {
          if (row == 0 || row == kRows - 1 || ghosts.any())
            store_shared_pack(edges + row * kPitch, above[row]);
        }
      }
      above = result;
      if (level < kLevels - 1 && (at_border || !inside.has(z)))
        replace(above, inside.has(z) ? border : kAllCells, [&](int, int) { return fill; });
    }
    if (const int z = turn - steps; z >= steps) writer.write(s, above, z, 0, shared.result);
  }
}

template <class A, int kLevels, bool kTransposed = false>
using Steps =
    PlaneSteps<A, Cascade<A, kLevels>::kBlock, Cascade<A, kLevels>::kGeneral, kTransposed>;

}  // namespace

cudaError_t launch_cascade(const Stencil& s, const Schedule& schedule, const Launch& plan,
                           cudaStream_t stream) {
  return with_float_type(s, [&]<class A>() {
    const auto kernel = with_weight_type<A>(schedule.pattern, [&]<class W>() {
      if (s.steps > 2)
        return s.steps == 3 ? cascade<A, W, Steps<A, 3>> : cascade<A, W, Steps<A, 4>>;
      return s.edits_input() ? cascade<A, W, Steps<A, 2, true>> : cascade<A, W, Steps<A, 2>>;
    });
    return launch(kernel, plan.grid, stream, s, plan.tiling, HostWeights<A>(s, schedule.pattern));
  });
}

}  // namespace cudacourse::kernels::stencil
