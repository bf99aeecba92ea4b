// Chooses the kernel for a stencil and how many steps it fuses, by the least estimated time.
//
// A folded axis (stencil.h) can be done in three ways. The sweep, the resident kernel and runs/
// fold inside their tiles. Any kernel can ignore the folds, after which a sweep computes the ends
// again. Or for one step of a star, arms.cu adds just what the folds contribute.
#include <algorithm>
#include <utility>

#include "kernels/stencil/plan/kernels.h"
#include "kernels/stencil/plan/runs.h"

namespace cudacourse::kernels::stencil {
namespace {

// Deeper passes pay only where a tile holds its whole grid.
constexpr std::array kSweepDepths = {1, 2, 3, 4, 6, 8, 16, 32, 128, 1024};

// Up to so many taps in all, a separable window never gains by a pass for each axis.
constexpr int kShortSeparable = 32;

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
  return with_float_type(s, [&]<class A>() {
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
std::optional<Schedule> with_repairs(const Stencil& s, Pattern pattern, const Card& card,
                                     std::optional<Schedule> schedule) {
  for (int a = kZ; a <= kX && schedule; ++a) {
    const bool cascades = a == kZ && schedule->kernel == Schedule::Kernel::kCascade;
    if (!s.axes[a].folded && !(cascades && mirrors(s.axes[a].boundary))) continue;
    const auto repair = schedule_sweep(s, pattern, card, schedule->depth, a);
    if (!repair) return std::nullopt;
    schedule->clocks += repair->clocks;
    schedule->repairs[a] = repair->core;
  }
  return schedule;
}

// Completes one for a single step with arms.cu instead.
std::optional<Schedule> with_arms(const Stencil& s, Pattern pattern, const Card& card,
                                  std::optional<Schedule> schedule) {
  // A narrower output would be rounded twice.
  if (!schedule || !pattern.star || s.converts() || s.masks_points()) return std::nullopt;
  if (std::ranges::count(s.axes, Boundary::kValid, &Axis::boundary) > 0) return std::nullopt;
  // The ends of rows are scattered, and cost as much as copying this many sectors.
  constexpr int kSectors = 10;
  for (int a = kZ; a <= kX; ++a) {
    if (!s.axes[a].folded) continue;
    const int64_t points =
        a == kX ? kSectors * (kSectorBytes / cell_bytes(s)) : int64_t{3} * pattern.radius;
    schedule->clocks +=
        kLaunchClocks + memory_clocks(s, points * count_lines(s, a)) / card.multiprocessors;
    schedule->folds_arms = true;
  }
  return schedule;
}

// The estimates of the kernels that use tile/ are for unrolled windows on dense rows of the type
// that they compute in. Otherwise they are too low by about this much, which matters beside the
// kernel in runs/.
double underestimate(const Stencil& s, Pattern pattern, Schedule::Kernel kernel) {
  if (s.fields[Stencil::kInput].strides[kX] > 1) return 2.2;
  const bool is_separable = kernel == Schedule::Kernel::kSeparable;
  if (!s.converts()) return pattern.rank > 0 || is_separable ? 1 : 1.25;
  const bool has_odd_rows =
      s.axes[kX].in * size_of(s.fields[Stencil::kInput].dtype) % kPackBytes != 0;
  return (is_separable ? 1.6 : pattern.rank > 0 ? 1 : 1.25) * (has_odd_rows ? 1.25 : 1);
}

Pattern find_pattern(const Stencil& s) {
  const int64_t window = s.axes[kX].window;
  if (s.column.count > 0) return {};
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

// Among the kernels that use tile/, at every depth.
std::optional<Schedule> best_with_tiling(const Stencil& s, Pattern pattern, const Card& card) {
  std::optional<Schedule> best = schedule_resident(s, pattern, card);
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
      consider(with_repairs(s, pattern, card, found));
      if (s.folds() && depth == 1) consider(with_arms(s, pattern, card, found));
    };
    consider(schedule_sweep(s, pattern, card, depth));
    consider_unfolded(depth == 1 ? schedule_march(s, pattern, card)
                                 : schedule_cascade(s, pattern, card, depth));
    consider_unfolded(schedule_separable(s, card));
    if (s.folds() && depth == 1) consider_unfolded(schedule_sweep(unfolded(s), pattern, card, 1));
  }
  return best;
}

}  // namespace

int64_t Pattern::taps(const Stencil& s) const {
  if (s.column.count > 0) return s.weights.count + s.column.count;
  return star ? int64_t{2} * rank * radius + 1 : s.taps();
}

Stencil stack_batch(Stencil s) {
  const auto is_free = [&](int a) { return s.axes[a].in == 1 && s.axes[a].window == 1; };
  if (s.batch.rank > 1 || !is_free(kZ)) return s;
  const int a = is_free(kY) ? kY : kZ;
  s.axes[a] = {s.batch.count, s.batch.count};
  for (int n = Stencil::kInput; n < Stencil::kFields; ++n) {
    s.fields[n].strides[a] = s.batch.strides[0][n];
  }
  s.batch = {};
  return s;
}

bool takes_separable(const Stencil& s, const Card& card) {
  const RunCells cells{static_cast<int>(cell_bytes(s))};
  if (s.weights.count + s.column.count <= kShortSeparable)
    return schedule_sweep(stack_batch(s), {}, card, 1).has_value();
  const Schedule both = schedule(s, card);
  return both.kernel != Schedule::Kernel::kPoints && both.clocks <= clocks_apart(s, cells, card);
}

Schedule schedule(const Stencil& stencil, const Card& card) {
  const Stencil s = stack_batch(stencil);
  const Pattern pattern = find_pattern(s);
  std::optional<Schedule> best = best_with_tiling(s, pattern, card);
  if (best && best->depth == 1) best->clocks *= underestimate(s, pattern, best->kernel);
  // A call this small has less to gain than the search for other tiles would take.
  if (!best || (best->depth == 1 && best->clocks > 2 * kLaunchClocks)) {
    const auto runs = schedule_runs(with_rows(stencil), {static_cast<int>(cell_bytes(s))}, card);
    if (runs && (!best || runs->clocks < best->clocks)) best = runs;
  }
  Schedule chosen = best.value_or(Schedule{});
  if (chosen.kernel != Schedule::Kernel::kRuns) chosen.pattern = pattern;
  chosen.needs_upload = !best || chosen.pattern.staged_taps(s) > kMostHostTaps;
  chosen.pattern.may_have_zeros = may_have_zeros(s, pattern);
  return chosen;
}

Stencil before_repairs(const Stencil& s, const Schedule& schedule) {
  return schedule.folds_arms || schedule.repairs != std::array<Core, 3>{} ? unfolded(s) : s;
}

Launch plan_launch(const Stencil& s, const Schedule& schedule) {
  using enum Schedule::Kernel;
  if (schedule.kernel == kSweep) return plan_sweep(s, schedule.pattern, schedule.core);
  if (schedule.kernel == kResident) return plan_resident(s, schedule);
  return schedule.kernel == kSeparable ? plan_separable(s, schedule) : plan_columns(s, schedule);
}

}  // namespace cudacourse::kernels::stencil
