// Whatever the scheduler picks for a stencil, its tiles cover the output once and fit the card.
#include <vector>

#include "kernels/stencil/plan/kernels.h"
#include "kernels/stencil/plan/runs.h"
#include "kernels/stencil/tile/extent.h"
#include "tests/planners/planners.h"

namespace {

using namespace cudacourse::kernels;
using namespace cudacourse::kernels::stencil;
using planners::Trial;
using enum Schedule::Kernel;

// The planner looks only at the addresses of fields, and at weights that are on the host.
struct Problem {
  Stencil s;
  std::vector<float> singles;
  std::vector<double> doubles;
};

void draw_axes(Trial& trial, Stencil& s, int rank, bool transposed, bool keeps_shape) {
  const bool is_regular = !trial.one_in(4);
  const auto side = trial.pick<int64_t>({3, 3, 3, 3, 5, 7, 9, 11, 31});
  for (int a = kX; a > kX - rank; --a) {
    Axis& axis = s.axes[a];
    axis.window = is_regular ? side : trial.size(int64_t{1} << (15 / rank));
    axis.boundary = static_cast<Boundary>(trial.uniform(0, keeps_shape ? 4 : 5));
    axis.in = axis.out = trial.size(int64_t{1} << (33 / rank));
    axis.origin = axis.window / 2;
    if (axis.boundary == Boundary::kValid) {
      axis.origin = 0;
      (transposed ? axis.out : axis.in) += s.steps * (axis.window - 1);
    }
    if (transposed) axis.origin = axis.window - 1 - axis.origin;
    axis.folded = transposed && axis.window > 1 && mirrors(axis.boundary);
  }
}

void draw_weights(Trial& trial, Problem& problem, bool separable) {
  Stencil& s = problem.s;
  const auto& [deep, down, across] = s.axes;
  const bool star = trial.one_in(2);
  for (int64_t tap = 0; tap < s.taps(); ++tap) {
    const int off_centre = (tap % across.window != across.radius()) +
                           (tap / across.window % down.window != down.radius()) +
                           (tap / across.window / down.window != deep.radius());
    problem.singles.push_back(star && off_centre > 1 ? 0 : 1);
  }
  problem.doubles.assign(problem.singles.begin(), problem.singles.end());
  s.weights = {problem.singles.data(), separable ? across.window : s.taps(), !trial.one_in(4)};
  if (size_of(s.compute) == 8) s.weights.data = problem.doubles.data();
  if (separable) s.column = {s.weights.data, down.window, s.weights.on_host};
}

Problem draw(Trial& trial) {
  Problem problem;
  Stencil& s = problem.s;
  const int rank = static_cast<int>(trial.uniform(1, 3));
  const bool separable = rank == 2 && trial.one_in(3);
  s.out_dtype = trial.pick({DType::kFloat32, DType::kFloat32, DType::kFloat64, DType::kBFloat16});
  s.compute = s.out_dtype == DType::kBFloat16 ? DType::kFloat32 : s.out_dtype;
  s.steps = separable || trial.one_in(2) ? 1 : trial.size(100);
  const bool has_source = !separable && trial.one_in(5), has_hold = !separable && trial.one_in(4);
  s.transposed_hold = has_hold && !has_source && trial.one_in(2);
  draw_axes(trial, s, rank, trial.one_in(2), has_source || has_hold);
  draw_weights(trial, problem, separable);

  const int64_t row = s.axes[kX].in, plane = row * s.axes[kY].in, grid = plane * s.axes[kZ].in;
  s.batch.count = trial.one_in(2) ? 1 : trial.size(std::max<int64_t>((int64_t{1} << 33) / grid, 1));
  s.batch.sizes[0] = Divider(s.batch.count);
  s.batch.strides[0].fill(grid);
  s.out_pitch = s.axes[kX].out;
  alignas(kPackBytes) static const std::array<double, 2> memory{};
  const Field input{&memory.at(trial.one_in(4) ? 1 : 0), s.out_dtype, {plane, row, 1}};
  s.fields[Stencil::kInput] = input;
  if (has_source) s.fields[Stencil::kSource] = input;
  if (has_hold) s.fields[Stencil::kHold] = {input.data, DType::kBool, input.strides};
  return problem;
}

// The first `steps` of them.
Stencil first_pass(Stencil s, int64_t steps) {
  for (Axis& axis : s.axes) axis.out = axis.in + (axis.out - axis.in) / s.steps * steps;
  s.out_pitch = s.axes[kX].out;
  s.steps = steps;
  return s;
}

// `ends` names an axis that is covered only at its ends, and a tile that `streams` keeps no planes.
void check_launch(Trial& trial, const Stencil& s, const Launch& launch, bool streams = false,
                  int ends = kNoAxis) {
  trial.check_fits(launch.grid);
  for (int a = kZ; a <= kX; ++a) {
    const Axis& axis = s.axes[a];
    const TileAxis& cut = launch.tiling.axes[a];
    const int64_t last = cut.tiles.divisor() - 1;
    const int unit = a == kX ? static_cast<int>(pack_cells(s)) : 1;
    const auto extent = [&](int64_t i) {
      return Extent(axis, cut, i, static_cast<int>(s.steps), unit);
    };
    trial.check(extent(0).out + extent(0).core.lo == 0, "the first core starts the axis");
    trial.check(extent(last).out + extent(last).core.hi == axis.out, "the last core ends it");
    for (const int64_t near : {int64_t{0}, int64_t{1}, trial.uniform(0, last), last - 1, last}) {
      const int64_t i = std::clamp<int64_t>(near, 0, last);
      const Extent tile = extent(i);
      trial.check(tile.core.size() > 0 && tile.core.lo % unit == 0, "a core starts on a pack");
      trial.check(tile.loaded.lo >= 0 && (tile.loaded.hi <= cut.span || (streams && a == kZ)),
                  "a tile has room for its halo");
      if (i == last) continue;
      const int64_t gap = extent(i + 1).out + extent(i + 1).core.lo - (tile.out + tile.core.hi);
      trial.check(a == ends ? gap >= 0 : gap == 0, "each core starts where the one before ends");
      trial.check(gap == 0 || tile.core.size() > s.steps * axis.radius(),
                  "a repair reaches as far in as the boundary does");
    }
  }
  const Tiling& tiling = launch.tiling;
  trial.check(streams || tiling.rows * tiling.pitch() <= tiling.buffer, "a copy holds the tile");
  trial.check(static_cast<size_t>(tiling.front_bytes + tiling.buffer * cell_bytes(s)) <=
                  launch.grid.shared_bytes,
              "shared memory holds a copy");
}

void check_pass(Trial& trial, const Stencil& s, const Schedule& plan) {
  const Stencil first = before_repairs(s, plan);
  const Launch launch = plan_launch(first, plan);
  const bool can_fold = plan.kernel == kSweep || plan.kernel == kResident;
  check_launch(trial, first, launch, !can_fold);
  trial.check(launch.grid.blocks == launch.tiling.tiles(s), "each tile has a block");
  trial.check(can_fold || !first.folds(), "only a kernel that can fold is asked to");
  for (int a = kZ; a <= kX; ++a) {
    const bool repairs = plan.repairs[a][a] > 0;
    trial.check(!s.axes[a].folded || first.axes[a].folded || repairs || plan.folds_arms,
                "every fold is made");
    if (!repairs) continue;
    Trial::reached("repairs");
    check_launch(trial, s, plan_sweep(s, plan.pattern, plan.repairs[a], a), false, a);
  }
}

void check_runs(const Trial& trial, const Stencil& s, RunCells cells, const Core& core) {
  const RunPlan plan = plan_runs(s, cells, core);
  trial.check_fits(plan.grid);
  const auto reach = [](const RunAxis& cut) {
    return cut.tiles.divisor() * cut.length - 2 * int64_t{cut.margin};
  };
  trial.check(plan.is_line ? reach(plan.y) * plan.x.length >= s.axes[kX].out
                           : reach(plan.y) >= s.axes[kY].out && reach(plan.x) >= s.axes[kX].out,
              "the tiles cover a plane");
  trial.check(plan.grid.blocks / plan.y.tiles.divisor() / plan.x.tiles.divisor() * plan.planes >=
                  s.batch.count,
              "the tiles cover the planes");
  trial.check(plan.x.length % cells.run() == 0 && plan.x.span < plan.pitch,
              "a row holds whole runs");
  trial.check(int64_t{plan.loads} * plan.x.span < INT_MAX, "items divide exactly");
}

// A window of any length along one axis must find its tiles.
void test_sliding(Trial& trial) {
  Stencil s = draw(trial).s;
  const int a = trial.one_in(2) ? kY : kX;
  s.axes = {Axis{}, Axis{s.axes[kY].in, s.axes[kY].in}, Axis{s.axes[kX].in, s.axes[kX].in}};
  s.axes[a].window = trial.size(2 * s.axes[a].in);
  s.weights = s.column = {};
  s.fields[Stencil::kSource] = s.fields[Stencil::kHold] = {};
  const RunCells cells{trial.pick({4, 8, 16})};
  const auto plan = schedule_runs(with_rows(s), cells, trial.card);
  trial.check(plan.has_value(), "a sliding window has tiles");
  if (plan) check_runs(trial, with_rows(s), cells, plan->core);
  if (cells.skipped(s.axes[a].window) > 0) Trial::reached("skipped middles");
}

// The unrolled kernel runs at copy speed there, and no estimate of another may undercut it.
void test_short_window(Trial& trial) {
  const std::array<float, 9> weights{1, 1, 1, 1, 1, 1, 1, 1, 1};
  const int64_t side = 1024 * trial.uniform(4, 16);
  Stencil s;
  s.axes[kX] = s.axes[kY] = {side, side, 3, 1};
  s.compute = s.out_dtype = DType::kFloat32;
  s.fields[Stencil::kInput] = {weights.data(), s.compute, {0, side, 1}};
  s.out_pitch = side;
  s.weights = {weights.data(), 9};
  trial.check(schedule(s, trial.card).kernel == kSweep, "a large plane under 3 x 3 is swept");
}

void test(Trial& trial) {
  if (trial.one_in(100)) return test_short_window(trial);
  if (trial.one_in(4)) return test_sliding(trial);
  const Problem problem = draw(trial);
  const Stencil& s = problem.s;
  if (s.column.count > 0 && !takes_separable(s, trial.card)) return;
  const Schedule plan = schedule(s, trial.card);
  constexpr std::array kNames{"points",  "sweep",     "resident", "march",
                              "cascade", "separable", "runs"};
  Trial::reached(kNames.at(static_cast<size_t>(plan.kernel)));
  if (plan.folds_arms) Trial::reached("arms");
  trial.check(1 <= plan.depth && plan.depth <= s.steps, "a pass takes some of the steps");
  if (plan.kernel == kPoints) return trial.check(plan.depth == 1, "points take one step");
  trial.check(plan.needs_upload || plan.pattern.staged_taps(s) <= kMostHostTaps,
              "weights on the host fit in the arguments");

  if (plan.kernel == kRuns) {
    return check_runs(trial, with_rows(first_pass(s, 1)), {static_cast<int>(cell_bytes(s))},
                      plan.core);
  }

  // Where the depth does not divide the steps, some passes take fewer.
  for (const int64_t steps : {plan.depth, trial.uniform(1, plan.depth)})
    check_pass(trial, stack_batch(first_pass(s, steps)), plan);

  if (s.steps > 1 || s.folds() || s.column.count > 0) return;
  Stencil summed = stack_batch(s);
  summed.fields[Stencil::kOutputGradient] = summed.fields[Stencil::kInput];
  if (const auto launch = plan_weight_gradient(summed, trial.card, trial.size(1000))) {
    Trial::reached("weight gradient");
    check_launch(trial, summed, *launch);
  }
}

}  // namespace

int main(int argc, char** argv) {
  return planners::run(argc, argv, test);
}
