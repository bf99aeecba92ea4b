// evolve on the CPU: a step at a time, with its tiles shared among the threads.
#include "ops/common/cpu.h"

#include "ops/common/runtime.h"
#include "ops/evolve/cpu_tile.h"
#include "ops/evolve/run.h"

namespace cudacourse::ops {
namespace {

using namespace kernels::evolve;

// The operations of each thread between two chances to interrupt.
constexpr int64_t kBetweenInterrupts = int64_t{1} << 25;

void run_step(const TilePlan& plan, const StepTensors& tensors,
              std::vector<std::optional<TileWorker>>& workers) {
  int64_t tiles = tensors.evolution.sizes.batch;
  int64_t cost = std::ssize(plan.loops);
  for (int axis = 0; axis < kAxes; ++axis) {
    tiles *= ceil_div(plan.domain[axis], plan.tile[axis]);
    cost *= plan.tile[axis] + (axis == kX ? 64 : 0);  // a row costs something however short
  }
  const int64_t at_once = ceil_div(kBetweenInterrupts, cost) * std::ssize(workers);
  for (int64_t first = 0; first < tiles; first += at_once) {
    allow_interrupt();
    parallel_tasks(std::min(at_once, tiles - first), cost, [&](int64_t task) {
      int64_t rest = first + task;
      Position origin{};
      for (const int axis : {kX, kY, kZ}) {
        const int64_t count = ceil_div(plan.domain[axis], plan.tile[axis]);
        origin[axis] = rest % count * plan.tile[axis];
        rest /= count;
      }
      auto& worker = workers[at::get_thread_num() % workers.size()];
      if (!worker) worker.emplace(plan, tensors);
      worker->run(rest, origin);
    });
  }
}

struct Cpu : OnCpu {
  using OnCpu::OnCpu;

  static void run(Evolution& evolution) {
    const auto& arrays = evolution.program->arrays;
    const TilePlan plan(*evolution.program, evolution.sizes);
    StepTensors tensors{evolution, std::vector<Tensor>(arrays.size()),
                        std::vector<SortedPoints>(arrays.size())};
    const auto [depth, height, width] = plan.domain;
    for (int a = 0; a < std::ssize(arrays); ++a) {
      if (arrays[a].role != Role::kPoints) continue;
      tensors.points[a] = SortedPoints(
          write_keys(point_keys(evolution, a, {height * width, width, 1, depth * height * width})));
    }
    std::vector<std::optional<TileWorker>> workers(at::get_num_threads());
    for (; tensors.step < evolution.steps; ++tensors.step) {
      // Two tensors take turns for each state, once the caller's has been read.
      for (size_t a = 0; a < arrays.size() && tensors.step < 2; ++a) {
        const Tensor& state = evolution.tensors[a];
        if (arrays[a].role == Role::kState)
          tensors.next[a] = empty(state.sizes(), state.scalar_type());
      }
      run_step(plan, tensors, workers);
      for (size_t a = 0; a < arrays.size(); ++a) {
        if (arrays[a].role == Role::kState) std::swap(evolution.tensors[a], tensors.next[a]);
      }
    }
  }
};

}  // namespace

std::string describe_cpu_plan(const Program& program, const Sizes& sizes) {
  const TilePlan plan(program, sizes);
  const int rank = std::popcount(program.axes % (1U << kBatch));
  return c10::str(
      "on the CPU, one step a pass, in tiles of ", at::IntArrayRef(plan.tile).slice(kAxes - rank),
      " with ", ceil_div(static_cast<int64_t>(plan.workspace_bytes), 1024), " KiB for each thread");
}

CUDACOURSE_BIND(CPU, Evolve<Cpu>)
CUDACOURSE_BIND(Meta, Evolve<Cpu>)

}  // namespace cudacourse::ops
