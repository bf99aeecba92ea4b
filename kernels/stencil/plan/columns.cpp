// Plans the two kernels that walk along z through columns of the grid: march.cu and cascade.cu.
#include "kernels/stencil/plan/kernels.h"

namespace cudacourse::kernels::stencil {
namespace {

using enum Schedule::Kernel;

ColumnBlock column_block(const Stencil& s, Schedule::Kernel kernel, int64_t steps) {
  const int pack = static_cast<int>(pack_cells(s));
  if (kernel == kCascade) return cascade_block(pack, std::max(static_cast<int>(steps), 2));
  return march_block(pack, static_cast<int>(s.axes[kX].radius()), s.has_fields());
}

int64_t shared_bytes(const Stencil& s, const ColumnBlock& block) {
  const int spare = s.edits_input() ? block.spare_planes * block.height * block.width : 0;
  return front_bytes(s, block.height) + (block.cells + spare) * cell_bytes(s);
}

// Short columns fill the card, and long ones spend less on their ends. `row_clocks` is for one
// warp's arithmetic on one row, and a column has at most `longest` planes.
std::optional<Schedule> schedule_columns(const Stencil& s, const Card& card,
                                         Schedule::Kernel kernel, int64_t depth, double row_clocks,
                                         int longest) {
  const ColumnBlock block = column_block(s, kernel, depth);
  const int64_t fit = least(card.shared_bytes_per_block / shared_bytes(s, block), block.blocks);
  if (fit == 0 || !has_plain_planes(s)) return std::nullopt;
  const int down = block.height - 2 * block.halo;
  const int64_t across = block.width - 2 * round_up(block.halo, pack_cells(s));
  const int64_t columns =
      s.batch.count * ceil_div(s.axes[kY].longest(), down) * ceil_div(s.axes[kX].longest(), across);
  const double plane_clocks = std::max(fit * ColumnBlock::kWarps * block.rows * row_clocks, 900.0);

  std::optional<Schedule> best;
  const int64_t fewest = ceil_div(s.axes[kZ].longest(), longest);
  for (int64_t pieces = fewest; pieces < fewest + 32; ++pieces) {
    const int64_t deep = ceil_div(s.axes[kZ].longest(), pieces);
    const int64_t waves = ceil_div(columns * pieces, fit * card.multiprocessors);
    const double stepping = (deep + 2.0 * block.halo + 2) * plane_clocks;
    const double moving = fit * memory_clocks(s, deep * down * across);
    const double clocks = (kLaunchClocks + waves * std::max(stepping, moving)) / depth;
    if (!best || clocks < 0.97 * best->clocks)
      best = {kernel, depth, {deep, down, across}, 0, clocks};
  }
  return best;
}

}  // namespace

std::optional<Schedule> schedule_march(const Stencil& s, Pattern pattern, const Card& card) {
  if (pattern.rank != 3) return std::nullopt;
  const double clocks = (s.converts() ? 30 : 10) + 1.1 * pattern.taps(s) + 10 * s.field_count();
  // Blocks that stay close to each other in memory get the most bandwidth, so columns are short
  // unless something else limits the speed.
  const int planes = pattern.radius > 1 ? 16 * pattern.radius : pattern.star ? 6 : 12;
  const bool ragged = s.axes[kX].out % pack_cells(s) != 0;
  const int longer = s.has_fields() || s.converts() ? 8 : ragged ? 2 : 1;
  return schedule_columns(s, card, kMarch, 1, clocks, planes * longer);
}

std::optional<Schedule> schedule_cascade(const Stencil& s, Pattern pattern, const Card& card,
                                         int64_t depth) {
  if (pattern.rank != 3 || pattern.radius != 1 || !pattern.star || s.converts() ||
      depth > (s.has_fields() ? 2 : 4))
    return std::nullopt;
  return schedule_columns(s, card, kCascade, depth, 20 + depth * 16 + 25.0 * s.field_count(),
                          1 << 12);
}

Launch plan_columns(const Stencil& s, const Schedule& schedule) {
  const ColumnBlock block = column_block(s, schedule.kernel, s.steps);
  const int64_t margin = round_up(block.halo, pack_cells(s));
  const Tiling tiling =
      make_tiling(s,
                  {cover(s.axes[kZ], schedule.core[kZ], 1, s.steps * s.axes[kZ].radius()),
                   cover(s.axes[kY], block.height - 2 * block.halo, block.height, block.halo),
                   cover(s.axes[kX], block.width - 2 * margin, block.width, margin)},
                  0);
  return {tiling,
          {tiling.tiles(s), ColumnBlock::kWarps * kWarpSize,
           static_cast<size_t>(shared_bytes(s, block))}};
}

}  // namespace cudacourse::kernels::stencil
