// Plans the resident kernel, by trying every depth, height of a band and number of warps.
#include "kernels/stencil/plan/kernels.h"

namespace cudacourse::kernels::stencil {
namespace {

// The cells on each side of the core. A fold reaches two more.
int64_t halo(const Stencil& s, int a, int64_t depth) {
  return round_up(depth + (s.axes[a].folded ? 2 : 0), a == kX ? pack_cells(s) : 1);
}

int64_t shared_bytes(const Stencil& s, int64_t warps, int rows) {
  const int copies = s.has_extra() && !s.edits_input() ? 2 : 1;  // or the extra is in registers
  return warps * (copies * rows * kWarpSize + ResidentTuning::kEdgePacksPerWarp) * kPackBytes +
         front_bytes(s, warps * rows);
}

// For passes of that depth, by blocks of `warps` with that many `rows` each.
std::optional<Schedule> estimate(const Stencil& s, Pattern pattern, const Card& card, int64_t depth,
                                 int rows, int64_t warps) {
  const int64_t across = kWarpSize * pack_cells(s) - 2 * halo(s, kX, depth);
  const int64_t down = warps * rows - 2 * halo(s, kY, depth);
  const int64_t fit = least(card.shared_bytes_per_block / shared_bytes(s, warps, rows),
                            ResidentTuning::kMostWarps / warps);
  if (across <= 0 || down <= 0 || fit == 0) return std::nullopt;
  const int64_t tiles = s.batch.count * s.axes[kZ].out * ceil_div(s.axes[kY].longest(), down) *
                        ceil_div(s.axes[kX].longest(), across);
  const int64_t turns = ceil_div(tiles, card.multiprocessors);
  const bool blocks_overlap = turns > 1 && fit > 1;
  // Passing on the edge rows costs about one more row. Each of four warp schedulers needs two warps
  // to keep busy.
  const double row_clocks = pattern.taps(s) + 1.5 + s.field_count() + s.edits_input();
  const double stepping = depth * row_clocks * (rows + 1) *
                          (blocks_overlap ? warps : std::max<int64_t>(round_up(warps, 4), 8));
  const double moving = memory_clocks(s, down * across) + 8 * warps * rows;
  const double overlap = blocks_overlap ? 0.6 * std::min(stepping, moving) : 0;
  const double waiting = (depth * 100 + 4000) * ceil_div(turns, fit);
  // A pass is a dependent launch, so launching counts only where the host cannot keep up.
  const double pass = std::max(kLaunchClocks, waiting + turns * (stepping + moving - overlap));
  return Schedule{Schedule::Kernel::kResident,
                  depth,
                  {1, down, across},
                  rows,
                  pass * ceil_div(s.steps, depth) / s.steps};
}

}  // namespace

std::optional<Schedule> schedule_resident(const Stencil& s, Pattern pattern, const Card& card) {
  if (pattern.rank != 2 || pattern.radius != 1 || s.steps == 1) return std::nullopt;
  std::optional<Schedule> best;
  for (const int wanted : {2, 4, 8, 12, 16, 20, 24, 32}) {
    const int64_t passes = ceil_div(s.steps, wanted);
    for (const int rows : {ResidentTuning::kShortRows, ResidentTuning::kTallRows}) {
      if (s.edits_input() && rows != ResidentTuning::kShortRows) continue;  // for lack of registers
      for (int warps = 2; warps <= ResidentTuning::kMostWarps; warps += 2) {
        const auto found = estimate(s, pattern, card, ceil_div(s.steps, passes), rows, warps);
        if (found && (!best || found->clocks < best->clocks)) best = found;
      }
    }
    if (passes == 1) break;
  }
  return best;
}

Launch plan_resident(const Stencil& s, const Schedule& schedule) {
  std::array<TileAxis, 3> axes;
  for (int a = kZ; a <= kX; ++a) {
    const int64_t lead = a == kZ ? 0 : halo(s, a, schedule.depth);
    axes[a] = cover(s.axes[a], schedule.core[a], schedule.core[a] + 2 * lead, lead);
  }
  const Tiling tiling = make_tiling(s, axes, int64_t{axes[kY].span} * axes[kX].span);
  const int warps = axes[kY].span / schedule.strip_rows;
  return {tiling, dependent_launch(tiling.tiles(s), warps * kWarpSize,
                                   shared_bytes(s, warps, schedule.strip_rows))};
}

}  // namespace cudacourse::kernels::stencil
