// Chooses the kernel for a stencil and how many steps it fuses, by the least estimated time.
#include <algorithm>

#include "kernels/common/launch.cuh"
#include "kernels/stencil/weight.cuh"

namespace cudacourse::kernels::stencil {
namespace {

// Deeper passes pay only where a tile holds its whole grid.
constexpr int64_t kSweepDepths[] = {1, 2, 3, 4, 6, 8, 16, 32, 128, 1024};

// Whether all weights off the axes of the window are zero.
template <class A>
bool is_star(const Stencil& s) {
  const A* weight = static_cast<const A*>(s.weights.data);
  const auto& [deep, down, across] = s.axes;
  for (int z = 0; z < deep.window; ++z) {
    for (int y = 0; y < down.window; ++y) {
      for (int x = 0; x < across.window; ++x, ++weight) {
        const int arms = (z != deep.radius()) + (y != down.radius()) + (x != across.radius());
        if (arms > 1 && *weight != 0) return false;
      }
    }
  }
  return true;
}

// Whether a weight that a kernel would multiply is zero, or is where the host cannot see it.
bool may_have_zeros(const Stencil& s, Pattern pattern) {
  if (!s.weights.on_host || !s.column.on_host) return true;
  return with_compute_type(s, [&]<class A>() {
    const auto nonzeros = [](const Taps& taps) {
      const A* first = static_cast<const A*>(taps.data);
      return taps.count - std::count(first, first + taps.count, 0);
    };
    return nonzeros(s.weights) + nonzeros(s.column) < pattern.taps(s);
  });
}

// The stencil with zeros in place of each fold. It is wrong only near those ends.
Stencil unfolded(Stencil s) {
  for (Axis& axis : s.axes) {
    if (std::exchange(axis.folded, false)) axis.boundary = Boundary::kConstant;
  }
  return s;
}

// Completes a schedule for the unfolded stencil with sweeps over the ends that it gets wrong.
std::optional<Schedule> with_repairs(const Stencil& s, Pattern pattern,
                                     std::optional<Schedule> schedule) {
  for (int a = kZ; a <= kX && schedule; ++a) {
    const bool cascades = a == kZ && schedule->kernel == Schedule::Kernel::kCascade;
    if (!s.axes[a].folded && !(cascades && mirrors(s.axes[a].boundary))) continue;
    const auto repair = schedule_sweep(s, pattern, schedule->depth, a);
    if (!repair) return std::nullopt;
    schedule->clocks += repair->clocks;
    schedule->repairs[a] = repair->core;
  }
  return schedule;
}

// Likewise for one step, by adding only what the folds change.
std::optional<Schedule> with_arms(const Stencil& s, Pattern pattern,
                                  std::optional<Schedule> schedule) {
  for (int a = kZ; a <= kX && schedule; ++a) {
    if (!s.axes[a].folded) continue;
    const auto clocks = arms_clocks(s, pattern, a);
    if (!clocks) return std::nullopt;
    schedule->clocks += *clocks;
    schedule->folds_arms = true;
  }
  return schedule;
}

cudaError_t sweep(const Stencil& s, Pattern pattern, const Tiling& tiling, cudaStream_t stream) {
  return with_compute_type(s, [&]<class A>() {
    return with_weight_type<A>(
        pattern, [&]<class W>() { return launch_sweep<A, W>(s, pattern, tiling, stream); });
  });
}

cudaError_t launch_pass(const Stencil& s, Pattern pattern, const Schedule& schedule,
                        cudaStream_t stream) {
  switch (schedule.kernel) {
    case Schedule::Kernel::kResident:
      return launch_resident(s, pattern, schedule, stream);
    case Schedule::Kernel::kMarch:
      return launch_march(s, pattern, schedule, stream);
    case Schedule::Kernel::kCascade:
      return launch_cascade(s, pattern, schedule, stream);
    case Schedule::Kernel::kSeparable:
      return launch_separable(s, pattern, schedule, stream);
    default:
      return sweep(s, pattern, sweep_tiling(s, schedule.core), stream);
  }
}

}  // namespace

int Pattern::taps(const Stencil& s) const {
  if (s.column.count > 0) return s.weights.count + s.column.count;
  return star ? 2 * rank * radius + 1 : s.taps();
}

Pattern find_pattern(const Stencil& s) {
  const int64_t window = s.axes[kX].window;
  if (!is_float(s.compute) || s.column.count > 0) return {};
  if (window % 2 == 0 || !within(window / 2 - 1, kLargestRadius)) return {};
  Pattern pattern{1, static_cast<int>(window / 2)};
  if (s.axes[kY].window == window) pattern.rank = s.axes[kZ].window == window ? 3 : 2;
  for (int a = kZ; a <= kX - pattern.rank; ++a) {
    if (s.axes[a].window != 1) return {};
  }
  pattern.star = pattern.rank > 1 && s.weights.on_host &&
                 with_float_type(s, [&]<class A>() { return is_star<A>(s); });
  return pattern.rank == 3 && pattern.radius > 1 && !pattern.star ? Pattern{} : pattern;
}

Stencil stack_batch(Stencil s) {
  const auto is_free = [&](int a) { return s.axes[a].in == 1 && s.axes[a].window == 1; };
  if (s.batch.rank > 1 || !is_free(kZ)) return s;
  const int a = is_free(kY) ? kY : kZ;
  s.axes[a] = {s.batch.count, s.batch.count};
  for (int n = Stencil::kInput; n <= Stencil::kHold; ++n) {
    s.fields[n].strides[a] = s.batch.strides[0][n];
  }
  s.batch = {};
  return s;
}

bool takes_separable(const Stencil& s) {
  return s.weights.count + s.column.count <= kMostHostTaps && schedule_sweep(stack_batch(s), {}, 1);
}

Schedule schedule(const Stencil& stencil) {
  const Stencil s = stack_batch(stencil);
  const Pattern pattern = find_pattern(s);
  std::optional<Schedule> best = schedule_resident(s, pattern);
  for (int64_t previous = 0; const int64_t wanted : kSweepDepths) {
    const int64_t passes = ceil_div(s.steps, wanted);
    const int64_t depth = ceil_div(s.steps, passes);
    if (std::exchange(previous, depth) == depth) continue;
    const auto consider = [&](std::optional<Schedule> found) {
      if (!found) return;
      found->clocks *= 1.0 * passes * depth / s.steps;
      if (!best || found->clocks < best->clocks) best = found;
    };
    const auto consider_unfolded = [&](std::optional<Schedule> found) {
      consider(with_repairs(s, pattern, found));
      if (s.folds() && depth == 1) consider(with_arms(s, pattern, found));
    };
    consider(schedule_sweep(s, pattern, depth));
    if (pattern.rank == 3) {
      consider_unfolded(depth == 1 ? schedule_march(s, pattern)
                                   : schedule_cascade(s, pattern, depth));
    }
    if (s.column.count > 0) consider_unfolded(schedule_separable(s));
    if (s.folds() && depth == 1) consider_unfolded(schedule_sweep(unfolded(s), pattern, 1));
  }
  Schedule chosen = best.value_or(Schedule{});
  chosen.needs_upload =
      s.weights.on_host && (!best || (!pattern.star && s.weights.count > kMostHostTaps));
  chosen.skips_zeros = may_have_zeros(s, pattern);
  return chosen;
}

cudaError_t correlate(const Stencil& stencil, const Schedule& schedule, cudaStream_t stream) {
  if (schedule.kernel == Schedule::Kernel::kPoints) return launch_points(stencil, stream);
  const Stencil s = stack_batch(stencil);
  Pattern pattern = find_pattern(s);
  pattern.skips_zeros = schedule.skips_zeros;
  const bool repairs = schedule.folds_arms || schedule.repairs != decltype(schedule.repairs){};
  CUDACOURSE_TRY(launch_pass(repairs ? unfolded(s) : s, pattern, schedule, stream));
  for (int a = kZ; a <= kX; ++a) {
    if (schedule.folds_arms && s.axes[a].folded) CUDACOURSE_TRY(launch_arms(s, pattern, a, stream));
    if (schedule.repairs[a][a] == 0) continue;
    CUDACOURSE_TRY(sweep(s, pattern, sweep_tiling(s, schedule.repairs[a], a), stream));
  }
  return cudaSuccess;
}

}  // namespace cudacourse::kernels::stencil
