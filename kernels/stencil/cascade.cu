// Up to four steps of the 3D seven-point star in one pass.
//
// A block walks along z through a column of the grid, with one level for each step. A level keeps
// one plane in registers. When the plane above it arrives, the level completes its own, and hands
// that on as the next level's plane above. Neighbours on a row come by shuffle. Those in other
// warps passed through shared memory a turn earlier, so one barrier serves all levels. The limit is
// how fast one block can issue its multiply-adds. No registers are left to convert half types.
#include "kernels/stencil/columns.h"
#include "kernels/stencil/fields.cuh"
#include "kernels/stencil/ghosts.cuh"
#include "kernels/stencil/planes.cuh"
#include "kernels/stencil/windows.cuh"

namespace cudacourse::kernels::stencil {
namespace {

using Star = Star3<1>;

// A warp takes kRows rows of a plane, one pack of each to a lane. Registers hold many levels only
// for one block. With `source` and `hold`, it takes a second block to hide their loads.
template <class A, int kMostSteps>
struct Cascade {
  static constexpr int kLevels = kMostSteps;
  static constexpr bool kGeneral = kLevels == 2;  // takes fields, and a single step

  static constexpr int kRows = kGeneral ? 2 : 4;
  static constexpr int kWarps = 8;
  static constexpr int kBlocks = kGeneral ? 2 : 1;
  static constexpr int kRing = 4;

  static constexpr int kHeight = kWarps * kRows + 2;
  static constexpr int kWidth = kWarpSize * kPackSize<A>;

  struct Shared {
    using Plane = A[kHeight * kWidth];
    alignas(kPackBytes) Plane ring[kRing];
    Plane seams[kLevels - 1][2];  // each later level's plane, for this turn and the next
    Plane result;                 // for rows of the output that are not aligned
  };

  // What held cells absorb may follow, for this turn's plane and the last.
  static size_t shared_bytes(const Stencil& s) {
    return sizeof(Shared) + (s.absorbs ? 2 * sizeof(typename Shared::Plane) : 0);
  }
};

template <class A, class W, int kRows>
struct Level {
  Strip<A, kRows> centre;
  Strip<A, kRows> sums;  // so far, of the plane below
  StripFields<A, kRows, false> fields;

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

  // Where `hold` is transposed, what a plane has absorbed travels in the place of its source.
  __device__ void absorb(Strip<A, kRows>& result, bool is_last) {
    if (is_last) return add_where(result, kAllCells, fields.source);
    add_where(fields.source, fields.held, result);
    replace(result, fields.held, [](int, int) { return A{}; });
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

template <class A, class W, int kLevels, bool kAbsorbs>
__global__ void __launch_bounds__(Cascade<A, kLevels>::kWarps* kWarpSize,
                                  Cascade<A, kLevels>::kBlocks)
    cascade(const __grid_constant__ Stencil s, const __grid_constant__ Tiling tiling,
            const __grid_constant__ HostWeights<A> host_weights) {
  using C = Cascade<A, kLevels>;
  constexpr int kRows = C::kRows, kRing = C::kRing, kPitch = C::kWidth;
  const Tile& tile = block_tile<A, true>(s, tiling, blockIdx.x, C::kGeneral && s.has_fields());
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
  auto* absorbed = reinterpret_cast<typename C::Shared::Plane*>(&shared + 1);
  if constexpr (kAbsorbs) fill_cells(s, absorbed[0], 2 * C::kHeight * kPitch);

  // The first turns only fill the ring and the levels, and what they add up is never written.
  Level<A, W, kRows> levels[kLevels]{};

#pragma unroll 1
  for (int turn = 2 - kRing; turn < planes; ++turn) {
    __pipeline_wait_prior(kRing - 3);
    __syncthreads();
    if (const int next = turn + kRing - 2; next < planes) loader.start(s, tile, next, ring(next));
    __pipeline_commit();

    if (C::kGeneral && s.has_fields() && turn > 1) {
#pragma unroll
      for (int level = kLevels - 1; level > 0; --level)
        levels[level].fields = levels[level - 1].fields;
      levels[0].fields.read(s, tiling, tile, {y, kRows, x, turn - 1}, tile[kX].computed(steps - 1));
    }

    const int now = turn & 1;
    if (kAbsorbs && turn >= 0) {
      levels[0].fields.source = take_absorbed<kRows>(absorbed[now ^ 1] + own, kPitch);
      absorb_plane<kRows>(s, tiling, tile, turn, ring(turn), absorbed[now]);
    }
    if (ghosts.any()) {
      ghosts.refresh<kLevels - 1>(s, tiling, tile, shared.seams[0][now], 2 * C::kHeight * kPitch);
      __syncthreads();
#pragma unroll
      for (int level = 1; level < kLevels; ++level)
        levels[level].centre = kept_strip<kRows>(shared.seams[level - 1][now] + own, kPitch);
    }

    auto above = kept_strip<kRows>(ring(turn) + own, kPitch);
#pragma unroll
    for (int level = 0; level < kLevels; ++level) {
      if (level >= steps) break;
      const int z = turn - 1 - level;
      const A* cells = level == 0 ? ring(z) : shared.seams[level - 1][now];
      auto result = levels[level].complete(above, cells + own, weights);
      if constexpr (kAbsorbs) {
        levels[level].absorb(result, level == steps - 1);
      } else if constexpr (C::kGeneral) {
        levels[level].fields.apply(s, result, [&] { return levels[level].centre; });
      }
      levels[level].advance(above, weights);
      if (level > 0) {
        A* seams = shared.seams[level - 1][now ^ 1] + own;
#pragma unroll
        for (int row = 0; row < kRows; ++row) {
          if (row == 0 || row == kRows - 1 || ghosts.any())
            store_shared_pack(seams + row * kPitch, above[row]);
        }
      }
      above = result;
      if (level < kLevels - 1 && (at_border || !inside.has(z)))
        replace(above, inside.has(z) ? border : kAllCells, [&](int, int) { return fill; });
    }
    if (const int z = turn - steps; z >= steps) writer.write(s, above, z, 0, shared.result);
  }
}

// Calls `f.operator()<A, levels>()`.
template <class F>
auto with_kernel(const Stencil& s, int64_t steps, F f) {
  return with_float_type(s, [&]<class A>() {
    if (steps <= 2) return f.template operator()<A, 2>();
    return steps == 3 ? f.template operator()<A, 3>() : f.template operator()<A, 4>();
  });
}

}  // namespace

std::optional<Schedule> schedule_cascade(const Stencil& s, Pattern pattern, int64_t depth) {
  if (pattern.rank != 3 || pattern.radius != 1 || !pattern.star || s.converts() ||
      depth > (s.has_fields() ? 2 : 4))
    return std::nullopt;
  return with_kernel(s, depth, [&]<class A, int kLevels>() {
    using C = Cascade<A, kLevels>;
    const double clocks = C::kWarps * C::kRows * (20 + depth * 16 + 25 * s.field_count());
    return schedule_columns(s,
                            {Schedule::Kernel::kCascade, C::kHeight, C::kWidth, C::kBlocks,
                             C::shared_bytes(s), clocks, 1 << 12},
                            depth);
  });
}

cudaError_t launch_cascade(const Stencil& s, Pattern pattern, const Schedule& schedule,
                           cudaStream_t stream) {
  return with_kernel(s, s.steps, [&]<class A, int kLevels>() {
    using C = Cascade<A, kLevels>;
    const Tiling tiling = column_tiling(s, schedule, C::kHeight, C::kWidth, kLevels);
    const Grid grid{tiling.tiles(s), C::kWarps * kWarpSize,
                    tiling.front_bytes + C::shared_bytes(s)};
    const auto kernel = with_weight_type<A>(pattern, [&]<class W>() {
      return s.absorbs ? cascade<A, W, kLevels, C::kGeneral> : cascade<A, W, kLevels, false>;
    });
    return launch(kernel, grid, stream, s, tiling, HostWeights<A>(s, pattern));
  });
}

}  // namespace cudacourse::kernels::stencil
