#include "kernels/evolve/gpu/turn.h"

#include <climits>

namespace cudacourse::kernels::evolve {
namespace {

std::vector<bool> find_masks(const Program& program) {
  std::vector<bool> masks;
  for (const Node& node : program.nodes) {
    const bool is_logic =
        node.op == Op::kShift || (node.op == Op::kFunction && node.function < Function::k_eq);
    const bool of_masks =
        std::ranges::all_of(node.operands, [&](int n) { return n < 0 || masks[n]; });
    masks.push_back(node.op == Op::kInside || (is_logic && of_masks));
  }
  return masks;
}

bool changes_with_time(const Program& program, const Node& node) {
  if (node.op != Op::kRead && node.op != Op::kLast && node.op != Op::kSum) return false;
  return program.arrays[node.array].role != Role::kConstant;
}

std::vector<int> find_unchanged(const Step& step, const Joining& joining) {
  std::vector<int> sources(step.program.arrays.size(), -1);
  if (!has(step.program.axes, kZ)) return sources;
  const Program joined = join(step, joining);
  for (int a = 0; a < std::ssize(sources); ++a) sources[a] = unchanged_source(joined, a);
  return sources;
}

Program without(const std::vector<int>& unchanged, Program joined) {
  std::erase_if(joined.results, [&](const Result& result) { return unchanged[result.array] >= 0; });
  prune(joined);
  return joined;
}

}  // namespace

Turn::Turn(Program joined)
    : program(std::move(joined)),
      lags(choose_lags(program)),
      reaches(evolve::reaches(program)),
      is_mask(find_masks(program)),
      ages(program.nodes.size()),
      phases(lags.size()) {
  const int nodes = static_cast<int>(program.nodes.size());
  // The first turn is the first in which any task has a plane that is needed.
  int first = INT_MAX;
  for (int n = 0; n < nodes; ++n) {
    const Node& node = program.nodes[n];
    bool does = marches() ? has(node.varies, kZ) : changes_with_time(program, node);
    for (const int operand : node.operands) does = does || (operand >= 0 && repeats[operand]);
    repeats.push_back(does);
    if (does && marches() && node.op != Op::kShift)
      first = std::min(first, lags[n] - reaches[n].before[kZ]);
  }
  for (int task = nodes; task < std::ssize(lags); ++task) first = std::min(first, lags[task]);
  for (int task = 0; task < std::ssize(lags); ++task) {
    lags[task] -= first;
    if (task >= nodes) extra_turns = std::max(extra_turns, lags[task]);
  }

  for_each_use(program, [&](int task, const Use& use) {
    const Plane plane = plane_of(task, use);
    ages[use.node] = std::max(ages[use.node], plane.age);
    neighbours[plane].include({}, use.shift);
    if (task < nodes && repeats[task] && !repeats[use.node]) return;
    const int ready = plane.age == 0 ? phases[use.node] : 0;
    phases[task] = std::max(phases[task], ready + (use.shift[kY] != 0));
    if (repeats[use.node]) barriers = std::max(barriers, phases[task]);
  });
}

bool Turn::shares_row(const Plane& plane, int row, const Patch& patch) const {
  const auto found = neighbours.find(plane);
  return found != neighbours.end() &&
         (row < found->second.after[kY] || row >= patch.rows - found->second.before[kY]);
}

int Turn::row_bytes(const Plane& plane, const Patch& patch) const {
  const Node& node = program.nodes[plane.node];
  const auto bytes =
      static_cast<int>(is_mask[plane.node] || patch.has_pairs ? sizeof(int) : size_of(node.dtype));
  return patch.warps * kWarpSize * patch.width(node.varies) * bytes;
}

int Turn::exchange_bytes(const Patch& patch) const {
  int bytes = 0;
  for (const auto& [plane, reach] : neighbours)
    bytes += std::min(reach.span(kY), patch.rows) * row_bytes(plane, patch);
  return bytes;
}

Fusion::Fusion(const Step& step, Joining joining)
    : unchanged(find_unchanged(step, joining)),
      general(without(unchanged, join(step, joining))),
      inner(without(unchanged, join(step, {joining.steps, joining.keeps_derived, true}))) {}

Reach Fusion::halo(int steps) const {
  Reach halo = widest(general.reaches);
  if (general.marches()) return halo;
  Reach of_state;
  for (size_t n = 0; n < general.reaches.size(); ++n) {
    const Node& node = general.program.nodes[n];
    if (node.op == Op::kRead && general.program.arrays[node.array].role == Role::kState)
      of_state.include(general.reaches[n]);
  }
  for (int axis = 0; axis < kAxes; ++axis) {
    halo.before[axis] += (steps - 1) * of_state.before[axis];
    halo.after[axis] += (steps - 1) * of_state.after[axis];
  }
  return halo;
}

}  // namespace cudacourse::kernels::evolve
