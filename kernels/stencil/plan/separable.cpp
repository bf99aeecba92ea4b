// Plans the separable kernel, whose tiles are tall, and one pack wide for each lane of a warp.
#include "kernels/stencil/plan/kernels.h"

namespace cudacourse::kernels::stencil {

std::optional<Schedule> schedule_separable(const Stencil& s, const Card& card) {
  const int64_t taps = s.column.count, radius = taps / 2;
  if (taps % 2 == 0 || taps != s.weights.count ||
      !within(radius - 1, SeparableTuning::kLargestRadius) || !has_plain_planes(s)) {
    return std::nullopt;
  }
  // Tiles are tall enough to make up for their halo, if that leaves enough of them to fill the
  // card.
  const int64_t across = kWarpSize * pack_cells(s);
  const int64_t columns = s.batch.count * s.axes[kZ].out * ceil_div(s.axes[kX].out, across);
  const int64_t wanted = std::clamp<int64_t>(
      columns * s.axes[kY].out / (int64_t{16} * card.multiprocessors), 8, 8 + 12 * radius);
  const int64_t pieces = ceil_div(s.axes[kY].out, wanted);
  const int64_t down = ceil_div(s.axes[kY].out, pieces);
  const double tile_clocks =
      std::max((down + 2 * radius + 12) * (2.5 * taps + 14), memory_clocks(s, down * across));
  const int64_t turns = std::max<int64_t>(ceil_div(columns * pieces, card.multiprocessors), 12);
  return Schedule{
      Schedule::Kernel::kSeparable, 1, {1, down, across}, 0, kLaunchClocks + turns * tile_clocks};
}

Launch plan_separable(const Stencil& s, const Schedule& schedule) {
  constexpr int kRows = SeparableTuning::kRows;
  const int64_t radius = s.column.count / 2, margin = round_up(radius, pack_cells(s));
  const auto [deep, down, across] = schedule.core;
  const Tiling tiling =
      make_tiling(s,
                  {cover(s.axes[kZ], 1, 1, 0),
                   cover(s.axes[kY], down, round_up(down + 2 * radius, kRows), radius),
                   cover(s.axes[kX], across, across + 2 * margin, margin)},
                  0);
  const size_t bytes =
      kRows * (int64_t{SeparableTuning::kRing} * tiling.pitch() + across) * cell_bytes(s);
  return {tiling, {tiling.tiles(s), kWarpSize, tiling.front_bytes + bytes}};
}

}  // namespace cudacourse::kernels::stencil
