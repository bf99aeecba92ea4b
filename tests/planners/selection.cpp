// A selection's blocks have room for all that they hold, and a team fits the card at once.
#include <utility>

#include "kernels/selection/plan.h"
#include "tests/planners/planners.h"

namespace {

using namespace cudacourse::kernels;
using namespace cudacourse::kernels::selection;
using planners::Trial;

void check_stage(const Trial& trial, const Stage& stage, const Lines& lines, int64_t code_bytes) {
  trial.check_fits(stage.grid);
  const int64_t threads = stage.grid.threads.x;
  trial.check(
      threads >= kWarpSize && std::has_single_bit(stage.grid.threads.x) && stage.slots <= threads,
      "a block is whole warps, with a thread for each slot");
  trial.check(stage.sums_at >= kCounterBytes * threads &&
                  stage.lows_at >= stage.sums_at + 8 * threads &&
                  stage.list_at >= stage.lows_at + stage.slots * code_bytes,
              "the parts of shared memory are apart");
  const int64_t end = stage.list_at + stage.room * code_bytes;
  const int64_t line_end =
      stage.line_at + round_up(lines.length() * size_of(lines.x.dtype), kPackBytes);
  trial.check(stage.line_at == 0 || (stage.line_at >= end && stage.blocks == 1),
              "only a lone block copies its line");
  trial.check(std::cmp_less_equal(stage.line_at > 0 ? line_end : end, stage.grid.shared_bytes),
              "they are within it");
  trial.check((stage.list_at | stage.line_at | stage.lows_at) % kPackBytes == 0,
              "they are aligned");
  trial.check(stage.grid.blocks ==
                  least(round_up(stage.tasks, stage.grid.cluster) * stage.blocks, kMostBlocks),
              "each task has its blocks");
  trial.check(stage.grid.cluster == 1 || (trial.card.has_clusters && stage.line_at > 0),
              "a cluster copies lines");
  trial.check(!stage.grid.is_cooperative || stage.grid.blocks <= trial.card.multiprocessors,
              "teams run at once");
}

void describe(Trial& trial, Lines& lines, DType dtype, int most_bits) {
  const int64_t length = trial.size(int64_t{1} << trial.pick({10, 20, most_bits}));
  lines.x.dtype = dtype;
  lines.along.count = length;
  lines.along.strides[0][0] = trial.one_in(3) ? 7 : 1;
  lines.coding = Coding(dtype, length, false);
}

void test_sampling(Trial& trial) {
  Sampling sampling;
  describe(trial, sampling, trial.pick({DType::kFloat16, DType::kFloat32, DType::kFloat64}), 30);
  sampling.rows.count = trial.size((int64_t{1} << 34) / sampling.length());
  check_stage(trial, make_plan(sampling, trial.card), sampling,
              sampling.x.dtype == DType::kFloat64 ? 16 : 8);
}

void test(Trial& trial) {
  test_sampling(trial);
  Selection selection;
  describe(trial, selection,
           trial.pick({DType::kUInt8, DType::kBFloat16, DType::kFloat32, DType::kInt64}), 33);
  const int64_t length = selection.length();
  const int64_t lines = selection.lines.count = trial.size((int64_t{1} << 34) / length);
  selection.kind = trial.pick({Kind::kHead, Kind::kMedian, Kind::kQuantile});
  const bool is_head = selection.kind == Kind::kHead;
  if (selection.kind != Kind::kMedian) selection.results = trial.size(is_head ? length : 4096);
  const Plan plan = make_plan(selection, trial.card);
  constexpr std::array kNames = {"short", "warp", "sort", "parts", "long head", "ranks"};
  Trial::reached(std::string(kNames[static_cast<int>(plan.method)]) +
                 (plan.stage.grid.is_cooperative ? " in teams" : ""));
  if (plan.method == Method::kShort) return trial.check(length <= kShortLine, "a thread has room");
  if (plan.method == Method::kWarp)
    return trial.check(length <= kWarpLine && selection.results <= kWarpSize, "a warp has room");

  const int64_t code_bytes = selection.coding.code_bytes();
  const int64_t head = is_head ? selection.results : length;
  const auto check_sort = [&](const Stage& stage) {
    trial.check(stage.room >= std::max<int64_t>(head, stage.given) && stage.room % kPiece == 0 &&
                    stage.sums_at >= stage.room * code_bytes,
                "a sort has two buffers");
  };
  check_stage(trial, plan.stage, selection, code_bytes);
  if (plan.method <= Method::kParts) check_sort(plan.stage);
  if (plan.method == Method::kParts) {
    check_stage(trial, plan.joining, selection, code_bytes);
    check_sort(plan.joining);
    const int64_t round = int64_t{plan.stage.blocks} * plan.stage.grid.threads.x;
    const int64_t pack = kPackBytes / size_of(selection.x.dtype);
    trial.check((length / pack - 1) / round * pack * plan.stage.grid.threads.x >= head,
                "each part has a head of its own");
  }
  if (plan.method == Method::kRanks) {
    trial.check(plan.stage.tasks / lines * plan.stage.slots >=
                    selection.results * ranks_of_result(selection.kind),
                "each rank has a slot");
  }
  trial.check(4 * plan.team_bytes <= lines * length * size_of(selection.x.dtype),
              "the teams take at most a quarter of the input");
}

}  // namespace

int main(int argc, char** argv) {
  return planners::run(argc, argv, test);
}
