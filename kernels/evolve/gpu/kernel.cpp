// What a kernel needs of the card, and how its tiles cover the grid.
#include <set>

#include "kernels/evolve/gpu/plan.h"

namespace cudacourse::kernels::evolve {
namespace {

// Each of a multiprocessor's schedulers has registers of its own, for the warps that it runs.
constexpr int kRegistersOfLane = 512;

int words(DType dtype) {
  return size_of(dtype) == 8 ? 2 : 1;
}

bool is_frame(const Array& array) {
  return array.role == Role::kOutput && array.points < 0;
}

double instructions_for_a_value(const Program& program, const Node& node) {
  if (node.op == Op::kShift || node.op == Op::kRead) return 0;
  // Half of a division is on the divisor alone, which steps may share.
  if (node.op == Op::kFunction && node.function == Function::k_divide &&
      node.dtype == DType::kFloat32 &&
      program.nodes[use_of(program, node.operands[1]).node].step < node.step) {
    return 5;
  }
  const int single =
      node.op == Op::kFunction ? kFunctions[static_cast<int>(node.function)].instructions : 1;
  // Integers and float64 have half the units, and longer functions.
  const double slowdown = node.dtype == DType::kFloat32 ? 1 : words(node.dtype) == 2 ? 2 : 1.3;
  return single * slowdown * (single > 2 ? slowdown : 1);
}

// The most words that a thread computes in a turn and needs later in it, if it goes node by node.
int most_temporaries(const Turn& turn, const Patch& patch) {
  const std::vector<Node>& nodes = turn.program.nodes;
  std::vector<int> last(nodes.size());
  for_each_use(turn.program, [&](int task, const Use& use) {
    if (turn.plane_of(task, use).age == 0 && task < std::ssize(nodes)) last[use.node] = task;
  });
  std::vector<int> change(nodes.size() + 1);
  for (int n = 0; n < std::ssize(nodes); ++n) {
    if (!turn.repeats[n] || last[n] <= n || nodes[n].dtype == DType::kBool) continue;
    change[n] += patch.count(nodes[n].varies) * words(nodes[n].dtype);
    change[last[n]] -= patch.count(nodes[n].varies) * words(nodes[n].dtype);
  }
  int most = 0;
  for (int live = 0; const int more : change) most = std::max(most, live += more);
  return most;
}

// For a tensor that a march reads: its addresses, and the planes in flight.
double registers_to_read(const Kernel& kernel, const Array& array) {
  const bool is_packed = kernel.is_packed(array);
  const double each =
      is_packed ? static_cast<double>(size_of(array.dtype)) / 4 : words(array.dtype);
  // Each fused step reads its own frame, at a plane of its own.
  const int place = array.role == Role::kPerStep && has(array.axes, kX) ? 6 : 0;
  return place + (is_packed || !has(array.axes, kX) ? 2 : 2 + kernel.patch.columns) +
         kernel.planes_ahead * kernel.patch.points(array.axes) * each;
}

double registers_of(const Kernel& kernel, const Turn& turn) {
  const Patch& patch = kernel.patch;
  const Program& program = turn.program;
  std::set<int> from_before;  // computed once, and used in every turn
  for_each_use(program, [&](int task, const Use& use) {
    const bool repeats = task >= std::ssize(program.nodes) || turn.repeats[task];
    if (repeats && !turn.repeats[use.node] && program.nodes[use.node].varies != 0)
      from_before.insert(use.node);
  });
  double total = 36 + 2 * patch.rows + most_temporaries(turn, patch);
  for (int n = 0; n < std::ssize(program.nodes); ++n) {
    const Node& node = program.nodes[n];
    total +=
        patch.count(node.varies) * words(node.dtype) * (turn.ages[n] + from_before.contains(n));
    if (node.op == Op::kRead && turn.repeats[n] && turn.marches())
      total += registers_to_read(kernel, program.arrays[node.array]);
  }
  for (const Result& result : program.results)
    total += turn.marches() && is_frame(program.arrays[result.array]) ? 6 : 2;
  // For unpacking pairs, and for dealing out rows that are not packed.
  if (patch.has_pairs) total += patch.columns;
  if (patch.warps == 1 && kernel.staging_bytes() > 0) total += 10 * patch.columns;
  return total;
}

// In each turn, to read or write a plane of that array.
int instructions_to_move(const Kernel& kernel, int index, int for_each_element) {
  const Patch& patch = kernel.patch;
  const Array& array = kernel.step.program.arrays[index];
  const bool marches = kernel.fusion->general.marches();
  if (!marches && array.role == Role::kState) return 0;
  // A march meets points in few of its turns.
  if (array.points >= 0 || array.role == Role::kPoints)
    return marches ? 0 : 30 + 2 * patch.rows * patch.columns;
  const int row =
      3 + (kernel.is_packed(array) ? 0 : for_each_element * patch.points(array.axes & 1 << kX));
  const int converting = size_of(array.dtype) < 4 ? 2 * patch.points(array.axes) : 0;
  return 4 + patch.height(array.axes) * row + converting;
}

}  // namespace

Kernel::Kernel(const Design& design, int steps)
    : Kernel(*design.step,
             std::make_shared<Fusion>(*design.step,
                                      Joining{design.marches() ? steps : 1, design.keeps_derived}),
             design.patch, steps) {}

Kernel::Kernel(const Step& step, std::shared_ptr<const Fusion> fusion, const Patch& patch,
               int steps)
    : step(step), fusion(std::move(fusion)), patch(patch), steps(steps) {
  // A second plane in flight is worth having only in registers that are spare.
  const int most = most_registers();
  planes_ahead = 2;
  if (registers() > most) planes_ahead = 1;
}

bool Kernel::is_packed(const Array& array) const {
  return has(array.axes, kX) && step.sizes.of(array, kX) % patch.columns == 0;
}

int Kernel::staging_bytes() const {
  int64_t widest = 0;
  for (const Result& result : fusion->general.program.results) {
    const Array& array = step.program.arrays[result.array];
    if (array.points < 0 && !is_packed(array)) widest = std::max(widest, size_of(array.dtype));
  }
  return static_cast<int>(widest * kWarpSize * patch.columns);
}

int Kernel::exchange_bytes() const {
  return std::max(fusion->general.exchange_bytes(patch), fusion->inner.exchange_bytes(patch));
}

int Kernel::shared_bytes() const {
  const Program& program = fusion->general.program;
  int bytes = trays_start();
  for (const Node& node : program.nodes)
    bytes += is_at_points(node) ? tray_bytes(node.dtype, patch) : 0;
  for (const Result& result : program.results) {
    if (program.arrays[result.array].points >= 0)
      bytes += tray_bytes(program.nodes[result.node].dtype, patch);
  }
  return bytes;
}

bool Kernel::has_inner_tiles() const {
  return instructions(fusion->general) > 1.2 * instructions(fusion->inner);
}

int Kernel::unroll(const Turn& turn) const {
  // The loops of both kinds of tile share an instruction cache of about 2,000.
  const bool is_edge = &turn == &fusion->general && has_inner_tiles();
  const double turns = (is_edge ? 1500 : 2000) / instructions(turn);
  if (!turn.marches()) return turns >= 4 && (!is_edge || shared_bytes() == trays_start()) ? 2 : 1;
  return turns >= 6 ? 6 : turns >= 3 ? 3 : turns >= 2 ? 2 : 1;
}

int Kernel::registers() const {
  return static_cast<int>(
      std::max(registers_of(*this, fusion->general), registers_of(*this, fusion->inner)));
}

int Kernel::blocks_by_registers() const {
  const int warps = std::clamp(kRegistersOfLane / static_cast<int>(round_up(registers(), 8)), 2, 8);
  return std::max(1, warps * kSchedulers / patch.warps);
}

int Kernel::most_registers() const {
  const int64_t warps = ceil_div(int64_t{blocks_by_registers()} * patch.warps, kSchedulers);
  return static_cast<int>(least(255, kRegistersOfLane / warps / 8 * 8));
}

double Kernel::instructions(const Turn& turn) const {
  double total = 4 + 4 * turn.barriers;
  for (size_t n = 0; n < turn.program.nodes.size(); ++n) {
    const Node& node = turn.program.nodes[n];
    if (!turn.repeats[n]) continue;
    const bool only_at_points =
        is_at_points(node) || std::ranges::any_of(node.operands, [&](int from) {
          return from >= 0 && is_at_points(turn.program.nodes[from]);
        });
    if (!only_at_points)
      total += (turn.is_mask[n] ? 1 : patch.count(node.varies)) *
               instructions_for_a_value(turn.program, node);
    if (is_from_memory(node)) total += instructions_to_move(*this, node.array, 2);
  }
  for (const Result& result : turn.program.results)
    total += instructions_to_move(*this, result.array, 3);
  for (const auto& [plane, reach] : turn.neighbours) {
    if (!turn.repeats[plane.node]) continue;
    const Node& node = turn.program.nodes[plane.node];
    const int shuffles = reach.span(kX) * patch.height(node.varies);
    const int rows = reach.span(kY) + std::min(reach.span(kY), patch.rows);
    total += words(node.dtype) * (2 * shuffles + rows * (1 + patch.width(node.varies)));
  }
  return total;
}

Pass Kernel::pass(int64_t resident_blocks) const {
  Pass pass{};
  pass.steps = steps;
  const Reach halo = fusion->halo(steps);
  const auto whole = domain(step.program, step.sizes);
  for (int axis = 0; axis < kAxes; ++axis) {
    pass.grid[axis] = step.sizes.grid[axis];
    pass.domain[axis] = whole[axis];
    const int unit = axis == kX ? patch.columns : 1;
    pass.margin[axis] = static_cast<int>(round_up(halo.before[axis], unit));
    const int held = axis == kX ? kWarpSize * patch.columns : patch.warps * patch.rows;
    pass.owned[axis] =
        axis == kZ ? 1
                   : held - pass.margin[axis] - static_cast<int>(round_up(halo.after[axis], unit));
    if (pass.owned[axis] <= 0) return {};
    pass.tiles[axis] =
        axis == kZ ? 1
                   : static_cast<int>(least(ceil_div(whole[axis], pass.owned[axis]), INT32_MAX));
  }

  // Along z, short tiles repeat more planes, and long ones leave the card idle at the end.
  const int64_t across = blocks(pass);
  const int extra = fusion->general.extra_turns + planes_ahead;
  const double idle = has_inner_tiles() ? 0.5 : 0.2;
  double best = 0;
  for (int64_t waves = 1; waves <= 16; ++waves) {
    const int64_t parts = std::max(waves * resident_blocks / across, ceil_div(whole[kZ], 1 << 20));
    const int64_t planes = ceil_div(whole[kZ], parts);
    const int64_t tiles = ceil_div(whole[kZ], planes);
    const auto rounds = static_cast<double>(ceil_div(tiles * across, resident_blocks));
    const double time = (rounds + idle) * static_cast<double>(planes + extra);
    if (best > 0 && time >= best) continue;
    best = time;
    pass.owned[kZ] = static_cast<int>(planes);
    pass.tiles[kZ] = static_cast<int>(tiles);
  }
  return pass;
}

}  // namespace cudacourse::kernels::evolve
