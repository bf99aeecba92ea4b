// How the GPU runs a stencil: in passes over memory, each of which fuses some steps.
#pragma once

#include "kernels/stencil/plan/tiling.h"

namespace cudacourse::kernels::stencil {

constexpr int kLargestRadius = 4;   // of a window that has code of its own
constexpr int kMostHostTaps = 128;  // that any window takes as kernel arguments

// A window that has code of its own: 2 * radius + 1 taps along each of the last `rank` axes. A star
// has taps only on its axes, and only weights on the host can be known to form one.
struct Pattern {
  int rank = 0;  // 0 for any other window
  int radius = 0;
  bool star = false;
  bool may_have_zeros = true;  // unless the host has seen every tap's weight

  int64_t taps(const Stencil& s) const;  // that a kernel multiplies
  // Those that it keeps in shared memory.
  int64_t staged_taps(const Stencil& s) const {
    return star ? 0 : s.weights.count + s.column.count;
  }
};

using Core = std::array<int64_t, 3>;  // the outputs of one block

struct Schedule {
  enum class Kernel : uint8_t { kPoints, kSweep, kResident, kMarch, kCascade, kSeparable, kRuns };

  Kernel kernel = Kernel::kPoints;
  int64_t depth = 1;  // the most steps in a pass
  Core core{};
  int strip_rows = 0;  // of one thread, where the kernel offers a choice
  double clocks = 0;   // an estimate for one step, to compare schedules by
  Pattern pattern{};
  bool needs_upload = false;  // the weights must be on the device
  // Where not 0, the kernel gets the ends of that axis wrong, and a sweep with this core then
  // computes them again.
  std::array<Core, 3> repairs{};
  bool folds_arms = false;  // the kernel leaves every fold to arms.cu
};

// Whether a separable stencil is best done in one pass. Only then may it be scheduled.
bool takes_separable(const Stencil& stencil, const Card& card);

Schedule schedule(const Stencil& stencil, const Card& card);

// Makes the batch one more axis of the grid, if there is room, so that a tile can hold several
// grids. The kernels that use tile/ get their stencil in this form.
Stencil stack_batch(Stencil s);

// The stencil that the schedule's own kernel computes, before any repairs.
Stencil before_repairs(const Stencil& s, const Schedule& schedule);

// That kernel's launch, for a pass of at most `schedule.depth` steps.
Launch plan_launch(const Stencil& s, const Schedule& schedule);

}  // namespace cudacourse::kernels::stencil
