// Plans the kernels that walk along z through columns of the grid.
#pragma once

#include <algorithm>

#include "kernels/common/launch.cuh"
#include "kernels/stencil/launchers.h"

namespace cudacourse::kernels::stencil {

// One of those kernels.
struct ColumnKernel {
  Schedule::Kernel kernel;
  int height;  // of a plane, with its halo
  int width;
  int blocks;  // that the registers of a multiprocessor hold
  size_t shared_bytes;
  double plane_clocks;  // the arithmetic of one plane
  int longest;          // planes
};

// Short columns fill the device, and long ones spend less on their ends.
inline std::optional<Schedule> schedule_columns(const Stencil& s, const ColumnKernel& kernel,
                                                int depth) {
  const Card& device = current_card();
  const int fit =
      least(device.shared_bytes_per_block / (kernel.shared_bytes + front_bytes(s, kernel.height)),
            kernel.blocks);
  if (fit == 0 || !has_plain_planes(s)) return std::nullopt;
  const int halo = depth * s.axes[kX].radius();
  const int down = kernel.height - 2 * halo;
  const int across = kernel.width - 2 * round_up(halo, pack_cells(s));
  const int64_t columns =
      s.batch.count * ceil_div(s.axes[kY].longest(), down) * ceil_div(s.axes[kX].longest(), across);

  std::optional<Schedule> best;
  const int64_t fewest = ceil_div(s.axes[kZ].longest(), kernel.longest);
  for (int64_t pieces = fewest; pieces < fewest + 32; ++pieces) {
    const int deep = ceil_div(s.axes[kZ].longest(), pieces);
    const int64_t waves = ceil_div(columns * pieces, fit * device.multiprocessors);
    const double turns = (deep + 2 * halo + 2) * std::max(fit * kernel.plane_clocks, 900.0);
    const double clocks =
        (kLaunchClocks +
         waves * std::max(turns, fit * memory_clocks(s, 1.0 * deep * down * across))) /
        depth;
    if (!best || clocks < 0.97 * best->clocks)
      best = {kernel.kernel, depth, {deep, down, across}, 0, clocks};
  }
  return best;
}

inline Tiling column_tiling(const Stencil& s, const Schedule& schedule, int height, int width,
                            int halo) {
  const int margin = round_up(halo, pack_cells(s));
  return make_tiling(s,
                     {cover(s.axes[kZ], schedule.core[kZ], 1, s.steps * s.axes[kZ].radius()),
                      cover(s.axes[kY], height - 2 * halo, height, halo),
                      cover(s.axes[kX], width - 2 * margin, width, margin)},
                     0);
}

}  // namespace cudacourse::kernels::stencil
