// The tiles of a merge path cover its entries and ends once, and each fits its shared memory.
#include <vector>

#include "kernels/segment/plan.h"
#include "tests/planners/planners.h"

namespace {

using namespace cudacourse::kernels;
using namespace cudacourse::kernels::segment;
using planners::Trial;

// Some segments are empty and some huge, and the offsets may lie beyond the entries.
std::vector<int64_t> draw_offsets(Trial& trial) {
  std::vector<int64_t> offsets{trial.uniform(-2, 9)};
  const int64_t longest = trial.size(300);
  for (int64_t left = trial.size(400); left > 0; --left) {
    const int64_t length = trial.one_in(100) ? trial.size(9000) : trial.uniform(0, longest - 1);
    offsets.push_back(offsets.back() + length);
  }
  return offsets;
}

void check_tiles(const Trial& trial, const Problem& problem, const Plan& plan) {
  const Segments& segments = problem.segments;
  Place first = plan.path.locate(segments, 0);
  trial.check(first.segment == 0 && first.entry == segments.start(0), "the path starts first");
  for (int64_t tile = 1; tile <= plan.spans * plan.tiles_in_span; ++tile) {
    const Place last = plan.path.locate(segments, tile * plan.tile_cost);
    const auto entries = static_cast<int>(last.entry - first.entry);
    const auto ends = static_cast<int>(last.segment - first.segment);
    trial.check(entries >= 0 && ends >= 0 && plan.holds(entries, ends), "tiles follow each other");
    trial.check(last.segment == segments.count() || last.entry <= segments.start(last.segment + 1),
                "a place is on the path");
    if (plan.method != Method::kWide) {
      const TileMemory memory(plan, entries, ends);
      trial.check(std::cmp_less_equal(memory.end, plan.grid.shared_bytes), "a tile fits");
      trial.check(memory.starts <= UINT16_MAX, "a label can name each slot");
      trial.check(entries <= plan.parts * plan.part_length, "the parts cover the entries");
    }
    first = last;
  }
  trial.check(first.segment == segments.count() && first.entry == segments.start(first.segment),
              "the tiles reach the end");
}

void test(Trial& trial) {
  const std::vector<int64_t> offsets = draw_offsets(trial);
  Problem problem;
  problem.segments = {{offsets.data(), false, std::ssize(offsets)},
                      std::max<int64_t>(offsets.back() + trial.uniform(-9, 9), 0),
                      trial.one_in(3)};
  const int64_t run = trial.size(9000), stride = trial.one_in(5) ? 3 : 1;
  problem.columns.sizes[0] = Divider(run);
  problem.columns.strides[0][Problem::kIn] = stride;
  problem.columns.count = run * trial.uniform(1, 2);
  problem.row_strides[Problem::kIn] = trial.pick<int64_t>({run, run, run + 1, 1});
  problem.in[0] = {&problem, trial.pick({DType::kInt8, DType::kFloat16, DType::kFloat64})};
  if (trial.one_in(2)) problem.order.data = &problem;
  if (trial.one_in(2)) problem.weights.data = &problem;

  const int value = trial.pick({4, 8, 16, 32});
  const Plan plan = trial.one_in(4) ? plan_spread(problem, value)
                                    : plan_reduction(problem, {trial.pick({4, 8}), value,
                                                               !trial.one_in(4), !trial.one_in(4)});
  trial.check_fits(plan.grid);
  trial.check(plan.parts > 0 && plan.tile_cost > 0 && plan.tiles_in_span <= kMostTilesInSpan,
              "a block can take its span");
  const Chunks::Chunk last = plan.chunks.at(problem, plan.chunks.count - 1);
  trial.check(last.width > 0 && last.first + last.width == problem.columns.count,
              "the chunks cover the columns");
  check_tiles(trial, problem, plan);
  Trial::reached(std::array{"spread", "wide", "copied", "computed"}[static_cast<int>(plan.method)]);
  if (plan.tiles_in_span > 1) Trial::reached("several tiles in a span");
}

}  // namespace

int main(int argc, char** argv) {
  return planners::run(argc, argv, test);
}
