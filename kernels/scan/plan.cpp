// Picks the shape of a scan's tiles.
#include <cstdlib>

#include "kernels/scan/plan.h"

namespace cudacourse::kernels::scan {
namespace {

// Whether the lines of tensor `n` lie closer together than the elements of a line.
bool lies_across(const Scan& scan, int n) {
  const int64_t stride = std::abs(scan.strides[n]);
  return scan.lines.count > 1 && stride > 1 && scan.lines.strides[0][n] < stride;
}

// A thread's slots must lie along one side of the tile, so that one step leads from each to the
// next. They can go from line to line only if the tile's lines are evenly spaced.
Route plan_route(const ScanPlan& plan, bool across_lines, bool even, int items) {
  const int thread_bits = bits_of(ScanTuning::kThreads);
  const int inner_bits = across_lines ? plan.line_bits : plan.position_bits;
  const bool along_outer = inner_bits <= thread_bits && (across_lines || even);
  Route route{across_lines, along_outer ? thread_bits : inner_bits - bits_of(items)};
  const int step = plan.slot(plan.spot(route, 1 << route.gap_bits));
  for (int k = 0; k < items; ++k)
    route.places[k] = static_cast<int>(padded(k * step, bits_of(items)));
  return route;
}

}  // namespace

ScanPlan plan_scan(const Scan& scan, int items, const Card& card) {
  const int slots = ScanTuning::kThreads * items;
  const bool columns = lies_across(scan, Scan::kX) || lies_across(scan, Scan::kOut);
  const int widest = ScanTuning::tile_columns(scan.lines.count);
  const int fewest_lines = columns ? round_up_bits(scan.lines.count, widest) : 1;
  int positions = round_up_bits(scan.length, slots / fewest_lines);
  const bool even = scan.lines.rank == 1 || scan.lines.row_length() % (slots / positions) == 0;
  if (!even) positions = std::max(positions, items);

  ScanPlan plan;
  plan.position_bits = bits_of(positions);
  plan.line_bits = bits_of(slots / positions);
  plan.blocks_across = Divider(ceil_div(scan.lines.count, slots / positions));
  plan.tiles = ceil_div(scan.length, positions);
  for (int n = 0; n < 3; ++n) plan.routes[n] = plan_route(plan, lies_across(scan, n), even, items);
  for (int slot = positions; slot < items; slot += positions) plan.line_starts |= 1U << slot;
  if (plan.tiles > 1) {
    plan.radix_bits = bits_of(std::min(positions / items, kWarpSize));
    for (int64_t last = plan.tiles - 1; last > 0; last >>= plan.radix_bits)
      plan.posts += plan.posts_before(last + 1);
    // Prefetching further ahead would outgrow L2. With many tiles side by side, none waits long
    // enough to need it, unless they are the widest.
    if (2 * plan.blocks_across.divisor() <= card.multiprocessors ||
        fewest_lines == ScanTuning::kMostColumns)
      plan.prefetch_distance = card.multiprocessors * 3 / 2;
  }
  return plan;
}

}  // namespace cudacourse::kernels::scan
