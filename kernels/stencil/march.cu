// One step of a 3D window, one plane at a time.
//
// A block marches along z through a column of the grid, while the next planes load into a ring in
// shared memory. A thread reads its strip of each plane once, and adds it to the sums of every
// output plane whose window covers it; those wait in registers. So there is next to no halo in z,
// and memory bandwidth is the limit.
//
// With float32 and a radius of 1, a column is 16 rows by 128 outputs, and lane 3 of warp 2 has
// outputs 12 to 15 of rows 4 and 5. When plane 7 arrives, it starts those sums for output plane 8,
// adds to those for plane 7, and completes and writes those for plane 6. Planes 8 and 9 are
// loading.
#include "kernels/stencil/launchers.h"
#include "kernels/stencil/step/plane_step.cuh"
#include "kernels/stencil/step/windows.cuh"
#include "kernels/stencil/tile/planes.cuh"

namespace cudacourse::kernels::stencil {
namespace {

template <class A, class F>
struct March {
  static constexpr int kRadius = F::kDeep / 2;
  static constexpr ColumnBlock kBlock = march_block(kPackSize<A>, kRadius, false);
  static constexpr int kRows = kBlock.rows, kWarps = ColumnBlock::kWarps, kRing = kBlock.ring;
  static constexpr int kWidth = kBlock.width, kHeight = kBlock.height;

  struct Shared {
    alignas(kPackBytes) A ring[kRing][kHeight * kWidth];
    A result[kWarps * kRows * kWarpSize * kPackSize<A>];  // for output that is not aligned
    A weights[3 * 3 * 3];
  };
  static_assert(sizeof(Shared) == kBlock.cells * sizeof(A));

  // Adds a plane to the sums that it reaches, and returns those that are now complete.
  template <class W>
  static __device__ Strip<A, kRows> add_plane(const A* cells, const W* weights,
                                              Strip<A, kRows> (&waiting)[2 * kRadius]) {
    Strip<A, kRows> sums[F::kDeep]{};
#pragma unroll
    for (int z = 1; z < F::kDeep; ++z) sums[z] = waiting[z - 1];
#pragma unroll
    for (int row = 0; row < kRows + 2 * kRadius; ++row) {
      const auto line = F::read_line(cells + (row - kRadius) * kWidth);
#pragma unroll
      for (int z = F::kDeep - 1; z >= 0; --z) F::add_line(line, z, row, weights, sums[z]);
    }
#pragma unroll
    for (int z = 1; z < F::kDeep; ++z) waiting[z - 1] = sums[z - 1];
    return sums[F::kDeep - 1];
  }
};

template <class A, class W, class F, class Step>
__global__ void __launch_bounds__(ColumnBlock::kWarps* kWarpSize,
                                  march_block(kPackSize<A>, F::kDeep / 2, Step::kHasFields).blocks)
    march(const __grid_constant__ Stencil s, const __grid_constant__ Tiling tiling,
          const __grid_constant__ HostWeights<A> host_weights) {
  using M = March<A, F>;
  const Tile& tile = block_tile<A, true>(s, tiling, blockIdx.x, Step::kHasFields);
  auto& shared = *reinterpret_cast<typename M::Shared*>(first_cell<A>(tiling, tile));
  host_weights.stage(s, shared.weights);
  const W* weights = host_weights.template read_by<F, W>(shared.weights);
  const int y = threadIdx.x / kWarpSize * M::kRows + M::kRadius;
  const int x = round_up(M::kRadius, kPackSize<A>) + lane_id() * kPackSize<A>;
  const int own = y * M::kWidth + x;
  const int planes = tile[kZ].loaded.hi;
  const PlaneLoader<A, M::kHeight, M::kWidth, M::kWarps, 4 * M::kRadius> loader(s, tiling, tile,
                                                                                shared.ring);
  const StripWriter<A, M::kRows> writer(s, tiling, tile, y, x);
  const Step step(s, reinterpret_cast<A*>(&shared + 1));

  // A turn takes one plane. The first turns only fill the ring, and what they add up is never
  // written.
  Strip<A, M::kRows> waiting[2 * M::kRadius]{};
#pragma unroll 1
  for (int turn = 1 - M::kRing; turn < planes; ++turn) {
    __pipeline_wait_prior(M::kRing - 2);
    __syncthreads();
    if (const unsigned next = turn + M::kRing - 1; next < planes) {
      loader.start(s, tile, next, shared.ring[next % M::kRing]);
    }
    __pipeline_commit();

    A* plane = shared.ring[(turn + M::kRing + 0U) % M::kRing];
    step.prepare(s, tiling, tile, turn, plane, own, waiting[M::kRadius - 1]);
    auto sums = M::add_plane(plane + own, weights, waiting);
    const int z = turn - M::kRadius;
    if (z < M::kRadius) continue;
    step.finish(s, tiling, tile, {y, M::kRows, x, z}, sums);
    writer.write(s, sums, z, 0, shared.result);
  }
}

}  // namespace

cudaError_t launch_march(const Stencil& s, const Schedule& schedule, const Launch& plan,
                         cudaStream_t stream) {
  const Pattern pattern = schedule.pattern;
  return with_float_type(s, [&]<class A>() {
    const auto kernel_for = [&]<class F>() {
      return with_weight_type<A>(pattern, [&]<class W>() {
        return s.has_fields() ? march<A, W, F, PlaneStep<A, March<A, F>::kBlock, true>>
                              : march<A, W, F, PlaneStep<A, March<A, F>::kBlock, false>>;
      });
    };
    const auto kernel = pattern.star ? with_radius<Star3>(pattern.radius, kernel_for)
                                     : kernel_for.template operator()<Box3<1>>();
    return launch(kernel, plan.grid, stream, s, plan.tiling, HostWeights<A>(s, pattern));
  });
}

}  // namespace cudacourse::kernels::stencil
