// evolve's planner, for random programs of several fields and stages on grids of any size.
#include "kernels/evolve/gpu/spelling.h"
#include "tests/planners/planners.h"

namespace {

using namespace planners;
using namespace cudacourse::kernels::evolve;

// Each stage adds a field's neighbour, or a constant's, to the stage before.
std::string random_text(Trial& trial, int rank) {
  const std::string axes = std::string("z y x").substr(6 - 2 * rank);
  const char* dtype = trial.pick({"uint8", "float32", "float32", "float64"});
  const int64_t fields = trial.uniform(1, 3);
  const int64_t radius = trial.pick({0, 1, 1, 2, 4, 12});
  std::string lines =
      text("evolve 1\ngrid ", axes, trial.one_in(3) ? "\nperiodic x" : "", "\nstate u[", fields,
           "] ", dtype, " batch ", axes, "\nconstant c ", dtype, " ", axes, "\nv0 = neg c\n");
  int stages = 0;
  for (int64_t field = 0; field < fields; ++field) {
    for (int64_t i = trial.uniform(1, 5); i > 0; --i, ++stages) {
      lines += text("s", stages, " = shift ",
                    trial.one_in(8) ? "c" : text("u[", trial.uniform(0, fields - 1), "]"));
      for (int axis = 0; axis < rank; ++axis) lines += text(" ", trial.uniform(-radius, radius));
      lines += text("\nv", stages + 1, " = add ", stages == 0 ? "c" : text("v", stages), " s",
                    stages, "\n");
    }
    lines += text("set u[", field, "] v", stages, "\n");
  }
  return lines;
}

void check_turn(Trial& trial, const Turn& turn) {
  for_each_use(turn.program, [&](int task, const Use& use) {
    const int age = turn.plane_of(task, use).age;
    trial.check(0 <= age && age <= turn.ages[use.node], "an operand is ready, and still kept");
  });
}

void check_pass(Trial& trial, const Kernel& kernel) {
  const Pass pass = kernel.pass(trial.card.multiprocessors * trial.uniform(1, 32));
  const Patch& patch = kernel.patch;
  trial.check_fits({kernel.blocks(pass), Block(kWarpSize, patch.warps),
                    static_cast<size_t>(kernel.shared_bytes())});
  const Reach halo = kernel.fusion->halo(pass.steps);
  for (const int axis : {kZ, kY, kX}) {
    trial.check(pass.tiles[axis] == ceil_div(pass.domain[axis], pass.owned[axis]),
                "the tiles cover the grid once");
    const int held = axis == kX ? kWarpSize * patch.columns : patch.warps * patch.rows;
    trial.check(pass.margin[axis] >= halo.before[axis] &&
                    (axis == kZ || pass.margin[axis] + pass.owned[axis] + halo.after[axis] <= held),
                "a tile holds its halo");
  }
  trial.check(pass.margin[kX] % patch.columns == 0 && pass.owned[kX] % patch.columns == 0,
              "tiles start at whole packs");
  check_turn(trial, kernel.fusion->general);
  check_turn(trial, kernel.fusion->inner);
}

void test(Trial& trial) {
  const auto rank = static_cast<int>(trial.uniform(1, 3));
  const Program program = parse(random_text(trial, rank));
  Sizes sizes;
  int64_t room = int64_t{1} << trial.pick({16, 24, 33});
  for (int axis = kX; axis >= kAxes - rank; --axis) room /= sizes.grid[axis] = trial.size(room);
  sizes.batch = trial.size(least(room, 1 << 20));
  std::vector<Design> all;
  try {
    all = designs(program, sizes, trial.card);
  } catch (const TooLarge&) {
    trial.check(rank == 3 && widest(reaches(program)).span(kZ) > 4,
                "only a deep 3D step is refused");
    return;
  }
  const Design& best = all.front();
  for (const int steps : {1, best.depth}) check_pass(trial, Kernel(best, steps));
  const bool has_rows = has(best.step->program.axes, kY);
  Trial::reached(best.marches() ? (has_rows ? "marching planes" : "marching rows")
                                : (has_rows ? "staying planes" : "staying rows"));
  if (best.patch.has_pairs) Trial::reached("pairs");
}

}  // namespace

int main(int argc, char** argv) {
  return planners::run(argc, argv, test);
}
