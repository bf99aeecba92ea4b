#include "kernels/evolve/gpu/plan.h"

#include <cmath>

#include "kernels/evolve/gpu/spelling.h"

namespace cudacourse::kernels::evolve {
namespace {

constexpr int kMostNumbers = 3000;        // which fit a kernel's arguments
constexpr int kMostInstructions = 12000;  // in a turn, for the sake of the time to compile

// In cycles of a multiprocessor, as on an H100.
constexpr double kBytesPerCycle = 11.5;
constexpr double kLoadLatency = 900;
constexpr double kTileStart = 2500;
constexpr double kLaunch = 7000;  // the host's time for a pass

std::vector<Patch> patches(const Program& program) {
  int64_t widest = 1;
  for (const Array& array : program.arrays) {
    if (has(array.axes, kX)) widest = std::max(widest, size_of(array.dtype));
  }
  std::vector<Patch> all;
  for (int columns = 1; columns <= 16 && columns * widest <= 2L * kPackBytes; columns *= 2) {
    if (!has(program.axes, kY)) all.push_back({columns});
    for (int rows = 1; has(program.axes, kY) && rows <= 8 && rows * columns <= 32; rows *= 2) {
      for (const int warps : {4, 8, 16, 32}) all.push_back({columns, rows, warps});
    }
  }
  const bool has_points = std::ranges::count(program.arrays, Role::kPoints, &Array::role) > 0;
  if (!has_points && suits_pairs(program)) {
    for (Patch& patch : all) patch.has_pairs = patch.columns > 1;
  }
  return all;
}

// The bytes that a pass moves for each point: those that it reads, and those that it writes.
std::pair<double, double> traffic(const Kernel& kernel) {
  const Program& program = kernel.fusion->general.program;
  const auto bytes = [&](int index) {
    const Array& array = program.arrays[index];
    const bool is_whole = (array.axes | 1 << kBatch) == (program.axes | 1 << kBatch);
    const int times =
        kernel.fusion->general.marches() || array.role < Role::kPerStep ? 1 : kernel.steps;
    return is_whole ? static_cast<double>(size_of(array.dtype) * times) : 0;
  };
  double read = 0;
  double written = 0;
  for (const Node& node : program.nodes) read += node.op == Op::kRead ? bytes(node.array) : 0;
  for (const Result& result : program.results) written += bytes(result.array);
  return {read, written};
}

// The cycles of a pass, or nothing if the kernel does not fit.
std::optional<double> estimate(const Kernel& kernel, const Card& card) {
  const Patch& patch = kernel.patch;
  const Turn& general = kernel.fusion->general;
  const int most_registers = kernel.most_registers();
  const int registers = kernel.registers();
  const double slowest = kernel.instructions(general);
  if (registers > 2 * most_registers || slowest > kMostInstructions) return std::nullopt;
  if (kernel.shared_bytes() > card.shared_bytes_per_block) return std::nullopt;
  const int64_t by_memory = card.shared_bytes_per_block / std::max(kernel.shared_bytes(), 1);
  const int64_t resident = least(kernel.blocks_by_registers(), by_memory);
  const Pass pass = kernel.pass(resident * card.multiprocessors);
  const int64_t blocks = kernel.blocks(pass);
  if (blocks == 0 || blocks > INT32_MAX) return std::nullopt;

  // The slowest tile sets the time of a single wave. Registers that spill cost loads and stores.
  const int64_t waves = ceil_div(blocks, resident * card.multiprocessors);
  const double fastest =
      kernel.has_inner_tiles() ? kernel.instructions(kernel.fusion->inner) : slowest;
  const double instructions = fastest + (slowest - fastest) * (waves == 1 ? 1 : 0.2) +
                              20 * std::max(0, registers - most_registers);
  const int64_t at_once = least(resident, ceil_div(blocks, card.multiprocessors));
  const auto warps = static_cast<double>(ceil_div(at_once * patch.warps, kSchedulers));
  const double stalls = patch.warps == 1 ? 0.25 : 0.7;  // for each instruction
  const auto reads_frame = [&](const Node& node) {
    return node.op == Op::kRead && has(node.varies, kX) &&
           general.program.arrays[node.array].role == Role::kPerStep;
  };
  double turn = instructions * (warps + stalls) + 60 * general.barriers;
  if (general.marches()) {
    const int in_flight = kernel.planes_ahead + (patch.warps == 1);  // a lone warp also prefetches
    turn = std::max(turn, kLoadLatency / in_flight);
  } else if (std::ranges::any_of(general.program.nodes, reads_frame)) {
    turn += kLoadLatency;
  }
  const int turns = general.marches() ? pass.owned[kZ] + general.extra_turns : kernel.steps;
  const double computing = static_cast<double>(waves) * (turns * turn + kTileStart);

  // Neighbours along y and x run at the same time, so most of those margins come from L2.
  double points = static_cast<double>(kernel.step.sizes.batch);
  double held = 1;
  const Reach halo = kernel.fusion->halo(kernel.steps);
  for (int axis = 0; axis < kAxes; ++axis) {
    points *= static_cast<double>(pass.domain[axis]);
    const double again = (axis == kZ ? 1 : 0.2) * (pass.tiles[axis] - 1) * halo.span(axis);
    held *= 1 + again / static_cast<double>(pass.domain[axis]);
  }
  const auto [read, written] = traffic(kernel);
  if (kernel.staging_bytes() > 0) points *= 1.05;  // rows that are not packed
  const double moving = points * (read * held + written) / (kBytesPerCycle * card.multiprocessors);
  return std::max(kLaunch, std::cbrt(std::pow(computing, 3) + std::pow(moving, 3)) + 2000);
}

void add_designs(const std::shared_ptr<const Step>& step, bool keeps_derived, const Card& card,
                 std::vector<Design>& all) {
  const bool marches = has(step->program.axes, kZ);
  std::shared_ptr<const Fusion> fusion;
  for (const int depth : kDepths) {
    if (marches && (depth > 16 || depth * std::ssize(step->program.nodes) > 2L * kMostNodes))
      return;
    if (marches || !fusion) fusion = std::make_shared<Fusion>(*step, Joining{depth, keeps_derived});
    const size_t before = all.size();
    for (const Patch& patch : patches(fusion->general.program)) {
      if (const auto cycles = estimate({*step, fusion, patch, depth}, card))
        all.push_back({step, patch, depth, keeps_derived, *cycles / depth});
    }
    if (all.size() == before) return;
  }
}

}  // namespace

std::vector<Design> designs(const Program& program, const Sizes& sizes, const Card& card) {
  std::vector<Design> all;
  const bool is_2d = has(program.axes, kY) && !has(program.axes, kZ);
  for (const bool y_is_z : {false, true}) {
    if (y_is_z && !is_2d) break;
    const auto step = std::make_shared<const Step>(prepare(program, sizes, y_is_z));
    if (step->numbers.size() > kMostNumbers) break;
    add_designs(step, true, card, all);
    if (has(step->program.axes, kZ)) add_designs(step, false, card, all);
  }
  if (all.empty())
    throw TooLarge("the step needs more registers or a wider halo than a block of this GPU has");
  std::ranges::stable_sort(all, {}, &Design::cycles);
  return all;
}

std::string describe(const Design& design) {
  const Patch& patch = design.patch;
  const bool has_rows = has(design.step->program.axes, kY);
  return text("on the GPU, ", design.depth, design.depth == 1 ? " step" : " steps", " a pass, in ",
              has_rows ? text("planes of ", patch.warps * patch.rows, " by ") : "rows of ",
              kWarpSize * patch.columns, design.marches() ? " that march" : " that stay in place",
              ", with about ", Kernel(design, design.depth).registers(),
              " registers for each thread");
}

}  // namespace cudacourse::kernels::evolve
