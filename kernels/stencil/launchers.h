// What the stencil kernels offer the scheduler. Each estimates its own time, in clocks of one
// multiprocessor, from rates that were measured on an H100.
#pragma once

#include <climits>
#include <optional>

#include "kernels/stencil/tiling.h"

namespace cudacourse::kernels::stencil {

constexpr int kLargestRadius = 4;   // of a window with a kernel of its own
constexpr int kMostHostTaps = 128;  // that any window takes as kernel arguments
constexpr double kLaunchClocks = 9000;

// To read and write that many points.
inline double memory_clocks(const Stencil& s, double points) {
  return 0.076 * points * (2 + s.field_count()) * size_of(s.out_dtype);
}

// A window that has a kernel of its own: 2 * radius + 1 taps along each of the last `rank` axes.
// Only weights on the host can be known to form a star.
struct Pattern {
  int rank = 0;  // 0 for any other window
  int radius = 0;
  bool star = false;
  bool skips_zeros = true;  // as in a Schedule

  int taps(const Stencil& s) const;  // that a kernel multiplies
};

Pattern find_pattern(const Stencil& s);

cudaError_t launch_points(const Stencil& s, cudaStream_t stream);
cudaError_t launch_weight_gradient_points(const Stencil& s, int64_t chunks, cudaStream_t stream);

// `ends` names an axis of which only the two ends are computed: as far in as its boundary reaches.
constexpr int kNoAxis = -1;
std::optional<Schedule> schedule_sweep(const Stencil& s, Pattern pattern, int64_t depth,
                                       int ends = kNoAxis);
Tiling sweep_tiling(const Stencil& s, const std::array<int, 3>& core, int ends = kNoAxis);
template <class A, class W>
cudaError_t launch_sweep(const Stencil& s, Pattern pattern, const Tiling& tiling,
                         cudaStream_t stream);

// A sweep steps from one copy of its tile to another.
inline int tile_copies(const Stencil& s) {
  return s.has_extra() ? 3 : 2;
}

// What it keeps in shared memory: the copies, the weights, and a byte of `hold` for each pack.
inline int64_t sweep_bytes(const Stencil& s, int64_t cells, int copies, int64_t weights) {
  return (copies * cells + weights) * cell_bytes(s) + (s.has_fields() ? cells / pack_cells(s) : 0);
}

std::optional<Schedule> schedule_resident(const Stencil& s, Pattern pattern);
cudaError_t launch_resident(const Stencil& s, Pattern pattern, const Schedule& schedule,
                            cudaStream_t stream);

// These two cannot fold, and the cascade takes any z axis that has ends to be constant.
std::optional<Schedule> schedule_march(const Stencil& s, Pattern pattern);
cudaError_t launch_march(const Stencil& s, Pattern pattern, const Schedule& schedule,
                         cudaStream_t stream);
std::optional<Schedule> schedule_cascade(const Stencil& s, Pattern pattern, int64_t depth);
cudaError_t launch_cascade(const Stencil& s, Pattern pattern, const Schedule& schedule,
                           cudaStream_t stream);

// This cannot fold either. It takes square windows with an odd side.
std::optional<Schedule> schedule_separable(const Stencil& s);
cudaError_t launch_separable(const Stencil& s, Pattern pattern, const Schedule& schedule,
                             cudaStream_t stream);

// Adds the folds of axis `a` to one step that left them out. It takes only some stars.
std::optional<double> arms_clocks(const Stencil& s, Pattern pattern, int a);
cudaError_t launch_arms(const Stencil& s, Pattern pattern, int a, cudaStream_t stream);

// Whether the input's rows are dense, and offsets within a plane fit in an int, even once padded.
inline bool has_plain_planes(const Stencil& s) {
  const Field& input = s.fields[Stencil::kInput];
  const auto& [deep, down, across] = s.axes;
  return input.strides[kX] == 1 && input.offset({0, down.in, across.in}) <= INT_MAX &&
         (down.longest() + 64) * (across.longest() + 64) <= INT_MAX;
}

// Makes the batch one more axis of the grid, if there is room, so that a tile can hold several
// grids.
Stencil stack_batch(Stencil s);

}  // namespace cudacourse::kernels::stencil
