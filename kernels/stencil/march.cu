// One step of a 3D window, one plane at a time.
//
// A block marches along z through a column of the grid, while the next planes load into a ring in
// shared memory. A thread reads its strip of each plane once, and adds it to the sums of every
// output plane whose window covers it; those wait in registers. So there is next to no halo in z,
// and memory bandwidth is the limit.
#include "kernels/stencil/columns.h"
#include "kernels/stencil/fields.cuh"
#include "kernels/stencil/planes.cuh"
#include "kernels/stencil/windows.cuh"

namespace cudacourse::kernels::stencil {
namespace {

// A warp takes kRows rows of a plane, one pack of each to a lane.
template <class A, class F>
struct March {
  static constexpr int kRadius = F::kDeep / 2;
  static constexpr int kRows = 2;
  static constexpr int kWarps = 8;
  static constexpr int kBlocks = kRadius == 1 ? 3 : 2;
  static constexpr int kRing = 3;
  static constexpr int kLongest = kRadius > 1 ? 16 * kRadius : F::kStar ? 6 : 12;  // planes

  static constexpr int kMargin = round_up(kRadius, kPackSize<A>);
  static constexpr int kWidth = kWarpSize * kPackSize<A> + 2 * kMargin;
  static constexpr int kHeight = kWarps * kRows + 2 * kRadius;

  struct Shared {
    alignas(kPackBytes) A ring[kRing][kHeight * kWidth];
    A result[kWarps * kRows * kWarpSize *
             kPackSize<A>];  // for rows of the output that are not aligned
    A weights[3 * 3 * 3];
  };

  // A plane for what held cells absorb may follow.
  static size_t shared_bytes(const Stencil& s) {
    return sizeof(Shared) + (s.absorbs ? sizeof(Shared::ring[0]) : 0);
  }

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

template <class A, class W, class F, bool kFields>
__global__ void __launch_bounds__(March<A, F>::kWarps* kWarpSize,
                                  kFields ? 2 : March<A, F>::kBlocks)
    march(const __grid_constant__ Stencil s, const __grid_constant__ Tiling tiling,
          const __grid_constant__ HostWeights<A> host_weights) {
  using M = March<A, F>;
  const Tile& tile = block_tile<A, true>(s, tiling, blockIdx.x, kFields);
  auto& shared = *reinterpret_cast<typename M::Shared*>(first_cell<A>(tiling, tile));
  host_weights.stage(s, shared.weights);
  const W* weights = host_weights.template read_by<F, W>(shared.weights);
  const int y = threadIdx.x / kWarpSize * M::kRows + M::kRadius;
  const int x = M::kMargin + lane_id() * kPackSize<A>;
  const int own = y * M::kWidth + x;
  const int planes = tile[kZ].loaded.hi;
  const PlaneLoader<A, M::kHeight, M::kWidth, M::kWarps, 4 * M::kRadius> loader(s, tiling, tile,
                                                                                shared.ring);
  const StripWriter<A, M::kRows> writer(s, tiling, tile, y, x);
  A* absorbed = reinterpret_cast<A*>(&shared + 1);
  if (kFields && s.absorbs) fill_cells(s, absorbed, M::kHeight * M::kWidth);

  // The first turns only fill the ring, and what they add up is never written.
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
    if (kFields && s.absorbs && turn >= 0) {
      absorb_plane<M::kRows>(s, tiling, tile, turn, plane, absorbed);
      add_where(waiting[M::kRadius - 1], kAllCells,
                take_absorbed<M::kRows>(absorbed + own, M::kWidth));
    }
    auto sums = M::add_plane(plane + own, weights, waiting);
    const int z = turn - M::kRadius;
    if (z < M::kRadius) continue;
    if constexpr (kFields) {
      const Place place{y, M::kRows, x, z};
      StripFields<A, M::kRows> fields;
      if (!s.absorbs) fields.read(s, tiling, tile, place, tile[kX].core);
      fields.apply(s, sums, [&] {
        return read_values<A, M::kRows>(s, tiling, tile, Stencil::kInput, place, tile[kX].core);
      });
    }
    writer.write(s, sums, z, 0, shared.result);
  }
}

// Calls `f.operator()<A, Footprint>()`.
template <class F>
auto with_kernel(const Stencil& s, Pattern pattern, F f) {
  return with_float_type(s, [&]<class A>() {
    const auto call = [&]<class Window>() { return f.template operator()<A, Window>(); };
    return pattern.star ? with_radius<Star3>(pattern.radius, call)
                        : call.template operator()<Box3<1>>();
  });
}

}  // namespace

std::optional<Schedule> schedule_march(const Stencil& s, Pattern pattern) {
  if (pattern.rank != 3) return std::nullopt;
  return with_kernel(s, pattern, [&]<class A, class F>() {
    using M = March<A, F>;
    const bool converts = s.converts();
    const double clocks = M::kWarps * M::kRows *
                          ((converts ? 30 : 10) + 1.1 * pattern.taps(s) + 10 * s.field_count());
    // Blocks that stay close to each other in memory get the most bandwidth, if nothing else binds.
    const bool ragged = s.axes[kX].out % kPackSize<A> != 0;
    const int longest = M::kLongest * (s.has_fields() || converts ? 8 : ragged ? 2 : 1);
    return schedule_columns(s,
                            {Schedule::Kernel::kMarch, M::kHeight, M::kWidth,
                             s.has_fields() ? 2 : M::kBlocks, M::shared_bytes(s), clocks, longest},
                            1);
  });
}

cudaError_t launch_march(const Stencil& s, Pattern pattern, const Schedule& schedule,
                         cudaStream_t stream) {
  return with_kernel(s, pattern, [&]<class A, class F>() {
    using M = March<A, F>;
    const Tiling tiling = column_tiling(s, schedule, M::kHeight, M::kWidth, M::kRadius);
    const Grid grid{tiling.tiles(s), M::kWarps * kWarpSize,
                    tiling.front_bytes + M::shared_bytes(s)};
    const auto kernel = with_weight_type<A>(pattern, [&]<class W>() {
      return s.has_fields() ? march<A, W, F, true> : march<A, W, F, false>;
    });
    return launch(kernel, grid, stream, s, tiling, HostWeights<A>(s, pattern));
  });
}

}  // namespace cudacourse::kernels::stencil
