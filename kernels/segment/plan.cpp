#include "kernels/segment/plan.h"

namespace cudacourse::kernels::segment {
namespace {

// The shared memory of a block. Five that reduce then fit on a multiprocessor of an H100.
constexpr int kReductionBytes = 42 * 1024;
constexpr int kSpreadBytes = 32 * 1024;
constexpr int kSpreadElementCost = 2;  // on the path, though it takes no shared memory
constexpr int kMostBlocks = 3300;      // five times as many as an H100 runs at once

constexpr int kLongestCopiedRow = 192;  // bytes
constexpr int kNarrowestWideRow = 16;   // columns
// Times WideTuning::blocks, this is about twice as many warps as an H100 runs at once.
constexpr int kWarpsPerResidentBlock = 1024;
constexpr int kLongestWideSpan = 2048;
// A wide span has at least this many entries for each byte of a Value, so its scratch is small.
constexpr int kEntriesPerLeftoverByte = 16;

// Completes a plan that has its chunks and its sizes.
Plan with_tiles(Plan plan, const Problem& problem, int shared_bytes, int extra_entry_cost = 0) {
  constexpr int kPadding = 3 * kPackBytes;  // that TileMemory may add to what it takes when empty
  // An end costs more than its bytes, or a tile of empty segments would take far longer than
  // others.
  constexpr int kLeastSlotCost = 8, kStartCost = 8;
  const int slot_cost = std::max(plan.slot_bytes, kLeastSlotCost);
  plan.path = {plan.pitch + int64_t{sizeof(Label)} + extra_entry_cost,
               int64_t{plan.chunks.width} * slot_cost + kStartCost};
  const int64_t room = shared_bytes - TileMemory(plan, 0, 0).end - kPadding - kPackBytes;
  plan.tile_cost = room - plan.path.dearest_item();
  plan.parts = kThreads / plan.chunks.width;
  // An odd length spreads the parts over the banks.
  plan.part_length = static_cast<int>(ceil_div(room / plan.path.entry_cost, plan.parts) | 1);
  plan.parts_per_entry = 1 / static_cast<float>(plan.part_length);

  const int64_t tiles = ceil_div(plan.path.most_cost(problem.segments), plan.tile_cost);
  plan.tiles_in_span = static_cast<int>(
      least(ceil_div(tiles * plan.chunks.count, kMostBlocks), least(tiles, kMostTilesInSpan)));
  plan.spans = ceil_div(tiles, plan.tiles_in_span);
  plan.grid = dependent_launch(plan.spans * plan.chunks.count, kThreads, shared_bytes);
  return plan;
}

Plan plan_wide(const Problem& problem, int columns, int value_bytes) {
  Plan plan;
  plan.method = Method::kWide;
  plan.chunks = Chunks(problem, columns * kWarpSize, kWarpSize);
  plan.path.end_cost = 2;
  const int64_t cost = plan.path.most_cost(problem.segments);
  const int used = static_cast<int>(ceil_div(plan.chunks.width, kWarpSize));
  const int warps = kWarpsPerResidentBlock * WideTuning::blocks(used, value_bytes);
  plan.tile_cost =
      std::clamp<int64_t>(ceil_div(cost * plan.chunks.count, warps),
                          int64_t{kEntriesPerLeftoverByte} * value_bytes, kLongestWideSpan);
  plan.spans = ceil_div(cost, plan.tile_cost);
  const int64_t threads = plan.spans * plan.chunks.count * kWarpSize;
  plan.grid = dependent_launch(ceil_div(threads, WideTuning::kThreads), WideTuning::kThreads);
  return plan;
}

}  // namespace

Plan plan_reduction(const Problem& problem, Kernels kernels) {
  const bool is_dense = problem.columns.strides[0][Problem::kIn] == 1;
  const auto stored_bytes = static_cast<int>(size_of(problem.in[0].dtype));
  Plan plan;
  plan.chunks = Chunks(problem, std::min(kLongestCopiedRow / stored_bytes, 2 * kWarpSize), 1);
  const int width = plan.chunks.width;
  const bool is_run = !problem.has_order() && problem.row_strides[Problem::kIn] == width &&
                      (width == 1 || (is_dense && plan.chunks.per_run == 1));
  const bool copies = kernels.has_copied && is_run && problem.weights.data == nullptr;
  if (!copies && kernels.has_wide && is_dense && problem.columns.row_length() >= kNarrowestWideRow)
    return plan_wide(problem, WideTuning::most_columns(stored_bytes, kernels.value_bytes),
                     kernels.value_bytes);
  plan.method = copies ? Method::kCopied : Method::kComputed;
  plan.slot_bytes = kernels.value_bytes;
  plan.pitch = width * (copies ? stored_bytes : kernels.term_bytes);
  return with_tiles(plan, problem, kReductionBytes);
}

// Rows take no shared memory here, but they are what takes the time.
Plan plan_spread(const Problem& problem, int line_bytes) {
  Plan plan;
  plan.chunks = Chunks(problem, kThreads, kWarpSize);
  plan.slot_bytes = line_bytes;
  return with_tiles(plan, problem, kSpreadBytes, plan.chunks.width * kSpreadElementCost);
}

}  // namespace cudacourse::kernels::segment
