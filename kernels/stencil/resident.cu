// Many steps of a 3x3 window, with the tile in registers.
//
// A warp holds a band of the tile, one pack of each row to a lane. In a step, the neighbours to the
// left and right come by shuffle, and only the band's first and last row pass through shared
// memory. That leaves little but the multiply-adds, whose rate is the limit. A constant boundary is
// a border of held cells. A tile at any other end of the grid returns to shared memory after each
// step, where its ghosts are refreshed or folded.
#include "kernels/stencil/ghosts.cuh"
#include "kernels/stencil/load.cuh"
#include "kernels/stencil/windows.cuh"

namespace cudacourse::kernels::stencil {
namespace {

struct ResidentTuning {
  static constexpr int kTallRows = 16;  // of a band: the least halo for each register
  static constexpr int kShortRows = 8;  // the most warps for a small grid
  static constexpr int kMostWarps = 16;
  static constexpr int kDepths[] = {2, 4, 8, 12, 16, 20, 24, 32};
};

// Two rows for each warp, twice over, so that a step needs only one barrier.
constexpr int kSeamPacksPerWarp = 4 * kWarpSize;

// What a step does beside the correlation. One that adds a source holds too.
enum class Extras : uint8_t { kNone, kHold, kSource, kAbsorb };

template <class A, class F, int kRows>
struct Band {
  static constexpr int kPack = kPackSize<A>;
  static constexpr int kPitch = kWarpSize * kPack;

  Strip<A, kRows> rows;
  Strip<A, kRows> absorbed{};  // takes no registers unless `hold` is transposed
  uint64_t held = 0;           // a bit for each cell
  int idle_steps = 0;          // the last ones, from which this band can no longer reach the core

  static __device__ int warp() { return threadIdx.x / kWarpSize; }
  static __device__ int offset(int row) {
    return (warp() * kRows + row) * kPitch + lane_id() * kPack;
  }

  // Testing the bits afresh in each step is cheaper than what the compiler would keep instead.
  __device__ auto held_cells() const {
    const std::array words{opaque(static_cast<uint32_t>(held)),
                           opaque(static_cast<uint32_t>(held >> 32))};
    return
        [=](int row, int i) { return words[(row * kPack + i) / 32] >> (row * kPack + i) % 32 & 1; };
  }

  // Sets aside the values of the held cells, which leaves them zero.
  __device__ void absorb() {
    const auto is_held = held_cells();
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
#pragma unroll
      for (int i = 0; i < kPack; ++i) {
        if (is_held(row, i)) absorbed[row][i] += std::exchange(rows[row][i], 0);
      }
    }
  }

  template <Extras kExtras, class W>
  __device__ void step(int steps, const W* weights, A* seams, const A* source) {
    constexpr bool kSource = kExtras == Extras::kSource;
    constexpr bool kHolds = kSource || kExtras == Extras::kHold;
    const int warps = blockDim.x / kWarpSize;
    const auto seam = [&](int of_warp, int side) {
      return opaque_shared(seams, (4 * of_warp + side) * kPitch + lane_id() * kPack);
    };
    A* own = seam(warp(), 0);
    const A* above = seam(max(warp() - 1, 0), 1);
    const A* below = seam(min(warp() + 1, warps - 1), 0);
    int half = 0;
#pragma unroll 1
    for (; steps > 0; --steps, half ^= 2 * kPitch) {
      if constexpr (kExtras == Extras::kAbsorb) absorb();
      store_shared_pack(own + half, rows.front());
      store_shared_pack(own + half + kPitch, rows.back());
      __syncthreads();
      if (steps <= idle_steps) continue;
      const auto is_held = held_cells();
      Strip<A, kRows> sums{};
#pragma unroll
      for (int row = 0; row < kRows + 2; ++row) {
        const Pack<A> pack = row == 0      ? load_shared_pack(above + half)
                             : row > kRows ? load_shared_pack(below + half)
                                           : rows[row - 1];
        F::add_line(F::template shuffle_line<kRows>(pack, row), 0, row, weights, sums);
        const int done = row - 2;
        if (done < 0) continue;
        const Pack<A> added = kSource ? load_shared_pack(source + offset(done)) : Pack<A>{};
#pragma unroll
        for (int i = 0; i < kPack; ++i) {
          if (kHolds && is_held(done, i)) continue;
          rows[done][i] = kSource ? sums[done][i] + added[i] : sums[done][i];
        }
      }
    }
  }
};

// For a cell that another thread may own.
__device__ bool is_held(const Stencil& s, const Tiling& tiling, const Tile& tile,
                        const Cell& cell) {
  if (!s.has(Stencil::kHold)) return false;
  const Field& hold = s.fields[Stencil::kHold];
  const int64_t at = row_table(tiling, Stencil::kHold)[tiling.row(cell)] +
                     tile[kX].offset(s.axes[kX], cell[kX], hold.strides[kX]);
  return at >= 0 && static_cast<const Bool*>(hold.data)[at] != Bool{};
}

template <class A, class W, class F, int kRows, bool kAbsorbs = false>
__global__ void __launch_bounds__(ResidentTuning::kMostWarps* kWarpSize, 1)
    step_in_registers(const __grid_constant__ Stencil s, const __grid_constant__ Tiling tiling,
                      const __grid_constant__ HostWeights<A> host_weights) {
  using Band = Band<A, F, kRows>;
  constexpr int kPiece = 4;  // rows of `source` and `hold` that are read at once
  __shared__ A staged[F::kHigh * F::kWide];
  const Tile& tile = block_tile<A>(s, tiling, blockIdx.x, s.has_fields());
  const Rows rows{tiling.rows, Band::kPitch, kWarpSize, static_cast<int>(blockDim.x)};
  A* cells = first_cell<A>(tiling, tile);
  A* seams = cells + tiling.buffer;
  A* source = seams + blockDim.x / kWarpSize * kSeamPacksPerWarp * Band::kPack;

  Band band;
  band.held = border_bits<A, kRows>(tile, Band::warp() * kRows, lane_id() * Band::kPack);
  const bool mirrors = tile.repeats();
  const Range core = tile[kY].core.moved(-Band::warp() * kRows);
  // The shuffle shows the compiler that a warp is idle as a whole.
  band.idle_steps = shuffle_from(mirrors ? 0 : max(0, max(core.lo - kRows + 1, 1 - core.hi)), 0);
  const Ghosts ghosts = mirrors && !s.folds() ? Ghosts(tiling, s, tile) : Ghosts();

  await_earlier_kernels();
  start_load(s, tiling, tile, rows, cells);
  host_weights.stage(s, staged);
  const W* weights = host_weights.template read_by<F, W>(staged);
#pragma unroll 1
  for (int row = 0; row < kRows && s.has_fields(); row += kPiece) {
    const Place place{Band::warp() * kRows + row, kPiece, lane_id() * Band::kPack};
    const Range columns = tile.under_fields(s)[kX].rounded_out(Band::kPack);
    if (s.has(Stencil::kHold))
      band.held |= uint64_t{read_hold<A, kPiece>(s, tiling, tile, place, columns)}
                   << (row * Band::kPack);
    if (!kAbsorbs && s.has(Stencil::kSource)) {
      keep_strip(read_values<A, kPiece>(s, tiling, tile, Stencil::kSource, place, columns),
                 source + Band::offset(row), Band::kPitch);
    }
  }
  await_loads();
  const bool holds =
      s.has(Stencil::kHold) ? __syncthreads_or(band.held != 0) : tile[kY].fills || tile[kX].fills;

  const int burst = mirrors ? 1 : s.steps;
  for (int left = s.steps - burst;; --left) {
    band.rows = kept_strip<kRows>(cells + Band::offset(0), Band::kPitch);
    if constexpr (kAbsorbs) {
      band.template step<Extras::kAbsorb>(burst, weights, seams, source);
      if (left == 0) add_where(band.rows, kAllCells, band.absorbed);
    } else if (s.has(Stencil::kSource)) {
      band.template step<Extras::kSource>(burst, weights, seams, source);
    } else if (holds) {
      band.template step<Extras::kHold>(burst, weights, seams, source);
    } else {
      band.template step<Extras::kNone>(burst, weights, seams, source);
    }
    if (left == 0 && !(mirrors && s.folds()) && writes_packs<A>(tiling, tile)) {
      const int x = lane_id() * Band::kPack;
      if (!tile[kX].core.has(x)) return;
#pragma unroll
      for (int row = 0; row < kRows; row += kPiece) {
        const Strip<A, kPiece> piece{band.rows[row], band.rows[row + 1], band.rows[row + 2],
                                     band.rows[row + 3]};
        write_strip(s, tiling, piece, Band::warp() * kRows + row, kPiece, tile[kX].out + x);
      }
      return;
    }
    keep_strip(band.rows, cells + Band::offset(0), Band::kPitch);
    __syncthreads();
    if (mirrors && s.folds()) {
      fold_ghosts(s, tiling, tile, cells, [&](const Cell& cell, A ghost) {
        if (kAbsorbs || !is_held(s, tiling, tile, cell)) cells[tiling.offset(cell)] += ghost;
      });
    }
    if (left == 0) break;
    if (!ghosts.any()) continue;
    ghosts.refresh(s, tiling, tile, cells);
    __syncthreads();
  }
  store(s, tiling, tile, rows, cells);
}

// The cells on each side of the core. A fold reaches two more.
int halo(const Stencil& s, int a, int64_t depth) {
  return round_up(depth + (s.axes[a].folded ? 2 : 0), a == kX ? pack_cells(s) : 1);
}

size_t shared_bytes(const Stencil& s, int warps, int rows) {
  const int copies = s.has(Stencil::kSource) ? 2 : 1;
  return warps * (copies * rows * kWarpSize + kSeamPacksPerWarp) * kPackBytes +
         front_bytes(s, warps * rows);
}

}  // namespace

std::optional<Schedule> schedule_resident(const Stencil& s, Pattern pattern) {
  if (pattern.rank != 2 || pattern.radius != 1 || s.steps == 1) return std::nullopt;
  const Card& device = current_card();
  const int width = kWarpSize * pack_cells(s);
  const int64_t grids = s.batch.count * s.axes[kZ].out;
  // For one row of one warp.
  const double step_clocks = pattern.taps(s) + 1.5 + s.field_count() + s.absorbs;

  std::optional<Schedule> best;
  for (const int wanted : ResidentTuning::kDepths) {
    const int64_t passes = ceil_div(s.steps, wanted);
    const int depth = ceil_div(s.steps, passes);
    const int across = width - 2 * halo(s, kX, depth);
    for (const int rows : {ResidentTuning::kShortRows, ResidentTuning::kTallRows}) {
      if (s.absorbs && rows != ResidentTuning::kShortRows) continue;  // for lack of registers
      for (int warps = 2; warps <= ResidentTuning::kMostWarps; warps += 2) {
        const int down = warps * rows - 2 * halo(s, kY, depth);
        const int fit = least(device.shared_bytes_per_block / shared_bytes(s, warps, rows),
                              ResidentTuning::kMostWarps / warps);
        if (across <= 0 || down <= 0 || fit == 0) continue;
        const int64_t tiles =
            grids * ceil_div(s.axes[kY].longest(), down) * ceil_div(s.axes[kX].longest(), across);
        const int64_t turns = ceil_div(tiles, device.multiprocessors);
        // Each of four schedulers needs two warps to keep busy. Seams cost about a row.
        const double stepping =
            depth * step_clocks * (rows + 1) *
            (turns > 1 && fit > 1 ? warps : std::max<int>(round_up(warps, 4), 8));
        const double moving = memory_clocks(s, down * across) + 8 * warps * rows;
        const double overlap = turns > 1 && fit > 1 ? 0.6 * std::min(stepping, moving) : 0;
        const double waiting = (depth * 100 + 4000) * ceil_div(turns, fit);
        // A pass starts early, so its launch counts only where the host cannot keep up.
        const double pass =
            std::max(kLaunchClocks, waiting + turns * (stepping + moving - overlap));
        const double clocks = pass * passes / s.steps;
        if (best && best->clocks <= clocks) continue;
        best = {Schedule::Kernel::kResident, depth, {1, down, across}, rows, clocks};
      }
    }
    if (passes == 1) break;
  }
  return best;
}

cudaError_t launch_resident(const Stencil& s, Pattern pattern, const Schedule& schedule,
                            cudaStream_t stream) {
  std::array<TileAxis, 3> axes;
  for (int a = kZ; a <= kX; ++a) {
    const int lead = a == kZ ? 0 : halo(s, a, schedule.depth);
    axes[a] = cover(s.axes[a], schedule.core[a], schedule.core[a] + 2 * lead, lead);
  }
  const Tiling tiling = make_tiling(s, axes, axes[kY].span * axes[kX].span);
  const int warps = axes[kY].span / schedule.strip_rows;
  const Grid grid = dependent_launch(tiling.tiles(s), warps * kWarpSize,
                                     shared_bytes(s, warps, schedule.strip_rows));
  return with_float_type(s, [&]<class A>() {
    const auto run = [&]<class F>() {
      const auto kernel = with_weight_type<A>(pattern, [&]<class W>() {
        return s.absorbs ? step_in_registers<A, W, F, ResidentTuning::kShortRows, true>
               : schedule.strip_rows == ResidentTuning::kTallRows
                   ? step_in_registers<A, W, F, ResidentTuning::kTallRows>
                   : step_in_registers<A, W, F, ResidentTuning::kShortRows>;
      });
      return launch(kernel, grid, stream, s, tiling, HostWeights<A>(s, pattern));
    };
    return pattern.star ? run.template operator()<Star2<1>>() : run.template operator()<Box2<1>>();
  });
}

}  // namespace cudacourse::kernels::stencil
