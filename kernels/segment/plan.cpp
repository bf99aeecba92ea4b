#include "kernels/segment/plan.h"

#include <cstdlib>  // KNOB

namespace cudacourse::kernels::segment {
namespace {

int knob(const char* n, int d) {
  const char* v = getenv(n);
  return v ? atoi(v) : d;
}  // KNOB
#define kSharedBytes knob("SB", 42 * 1024)
#define kMostColumns knob("MC", 128)
#define kMostBlocks knob("MB", 4096)
#define kSpreadBytes knob("PB", 24 * 1024)
#define kSpreadElementCost knob("PE", 2)
constexpr int kPadding = 7 * kPackBytes;  // the most that TileMemory adds

// Completes a plan that has its chunks and its sizes. A tile may run over by one item.
Plan with_tiles(Plan plan, const Problem& problem, int tile_bytes, int extra_entry_cost = 0) {
  const int slots = plan.chunks.width * plan.slot_bytes;
  const int64_t row = problem.has_order() ? sizeof(int64_t) : 0;
  plan.path = {plan.pitch + plan.weight_bytes + row + int64_t{sizeof(Label)} + extra_entry_cost,
               slots + int64_t{sizeof(int64_t)}};
  plan.parts = kThreads / plan.chunks.width;
  plan.tile_cost = tile_bytes - kPadding - slots - plan.path.dearest_item();

  const int64_t tiles = ceil_div(plan.path.most_cost(problem.segments), plan.tile_cost);
  plan.tiles_in_span = static_cast<int>(
      least(ceil_div(tiles * plan.chunks.count, kMostBlocks), least(tiles, kMostTilesInSpan)));
  plan.spans = ceil_div(tiles, plan.tiles_in_span);
  plan.grid = dependent_launch(plan.spans * plan.chunks.count, kThreads, tile_bytes);
  return plan;
}

}  // namespace

Plan plan_reduction(const Problem& problem, ReductionSizes sizes, bool can_copy) {
  const auto element = static_cast<int>(size_of(problem.in[0].dtype));
  Plan plan;
  plan.chunks = Chunks(problem, kMostColumns, kPackBytes / element);
  plan.element_bytes = element;
  plan.slot_bytes = sizes.value;
  plan.weight_bytes = problem.weights.data != nullptr ? sizes.term : 0;
  const int width = plan.chunks.width;
  if (!can_copy || (width > 1 && problem.columns.strides[0][Problem::kIn] != 1)) {
    plan.staging = Staging::kComputed;
    plan.pitch = width * sizes.term;
  } else if (!problem.has_order() && problem.row_strides[Problem::kIn] == width &&
             (width == 1 || plan.chunks.per_run == 1)) {
    plan.staging = Staging::kRun;
    plan.pitch = width * element;
  } else {
    plan.staging = Staging::kRows;  // a row may start at the last element of a pack
    plan.pitch = static_cast<int>(round_up((width - 1) * element + kPackBytes, kPackBytes));
  }
  plan = with_tiles(plan, problem, kSharedBytes - kThreads * sizes.per_thread);
  plan.grid.shared_bytes = kSharedBytes;
  return plan;
}

// Rows take no shared memory here, but they are what takes the time.
Plan plan_spread(const Problem& problem, int line_bytes) {
  Plan plan;
  plan.chunks = Chunks(problem, kThreads, kWarpSize);
  plan.slot_bytes = line_bytes;
  return with_tiles(plan, problem, kSpreadBytes, plan.chunks.width * kSpreadElementCost);
}

}  // namespace cudacourse::kernels::segment
