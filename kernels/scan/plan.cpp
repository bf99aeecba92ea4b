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

// It is compiled only for one input of float32, and gains nothing where a tile is mostly padding.
bool suits_a_stretch(const Scan& scan, const ScanPlan& plan, Traits op) {
  const bool is_dense = plan.tiles == 1 && std::abs(scan.strides[Scan::kX]) == 1 &&
                        scan.lines.rank == 1 && scan.lines.strides[0][Scan::kX] == scan.length;
  return is_dense && op.items == ScanTuning::kMostItems && scan.in[0].dtype == DType::kFloat32 &&
         scan.length * size_of(DType::kFloat32) % kSectorBytes != 0 && scan.length > 4 &&
         4 * scan.length > int64_t{3} << plan.position_bits;
}

// Whether a thread should walk down whole lines. Its stores scatter unless those have enough
// neighbours, and its loads do if the input runs along them. The emptier a tile would be, the more
// of that is worth it. Lines longer than a run need enough others to fill the card.
bool has_short_columns(const Scan& scan, Traits op) {
  constexpr int64_t kTiny = 6, kShort = 16, kManyLines = 1 << 17;
  const bool loads_coalesce = lies_across(scan, Scan::kX);
  if (!lies_across(scan, Scan::kOut)) return loads_coalesce && scan.length <= kTiny;
  const int64_t neighbours = scan.lines.row_length();
  if (neighbours < least(scan.length, kShort)) return scan.length <= kTiny;
  // Each store of a warp would then write several pieces that end inside a sector.
  const bool splits_sectors =
      neighbours < kWarpSize && neighbours * size_of(scan.out[0].dtype) % kSectorBytes != 0;
  if (!loads_coalesce || splits_sectors) return scan.length <= kShort;
  const int64_t most_runs = op.steps || scan.lines.count < kManyLines ? 1 : 3;
  return scan.length <= most_runs * op.items;
}

// Over how many positions a post, with any sums beside it, is 2% of a gradient's outputs.
int64_t positions_for_a_post(const Scan& scan, int64_t post_bytes) {
  constexpr int kSumBytes = 12;
  int64_t output_bytes = 0;
  for (size_t n = 0; n < scan.out.size(); ++n) {
    if (scan.is_summed[n]) {
      post_bytes += kSumBytes;
    } else if (scan.out[n].data != nullptr) {
      output_bytes += size_of(scan.out[n].dtype);
    }
  }
  return 50 * post_bytes / std::max<int64_t>(output_bytes, 1);
}

// How many long columns lie side by side in a tile. A gradient gets narrower and taller tiles where
// that keeps its scratch within 2% of its outputs.
int choose_width(const Scan& scan, Traits op, bool relays) {
  using Tuning = ScanTuning;
  if (!op.steps) return Tuning::tile_columns(scan.lines.count);
  const int slots = Tuning::kThreads * op.items, tallest = slots / Tuning::kFewestColumns;
  if (!relays) {
    const int64_t frugal =
        op.is_gradient ? positions_for_a_post(scan, int64_t{2} * op.value_bytes) : 0;
    return slots / round_up_bits(std::max<int64_t>(frugal, Tuning::kStepperHeight), tallest);
  }
  constexpr int kMostBatonBytes = 16;
  if (op.is_gradient && scan.length <= least(positions_for_a_post(scan, kMostBatonBytes), tallest))
    return Tuning::kFewestColumns;
  // The widest tiles are prefetched, which costs half types more than it gains.
  const int widest = Tuning::kMostColumns / (size_of(scan.in[0].dtype) < 4 ? 2 : 1);
  return std::max(Tuning::kFewestInRelay,
                  round_down_bits(scan.lines.count / Tuning::kTilesToRelay, widest));
}

}  // namespace

ScanPlan plan_scan(const Scan& scan, Traits op, const Card& card) {
  ScanPlan plan;
  plan.has_short_columns = op.inputs == 1 && has_short_columns(scan, op);
  if (plan.has_short_columns) return plan;

  const int items = op.items, slots = ScanTuning::kThreads * items;
  const bool columns = lies_across(scan, Scan::kX) || lies_across(scan, Scan::kOut);
  const bool relays = op.steps && columns && scan.lines.count >= ScanTuning::kFewestToRelay;
  const int widest = choose_width(scan, op, relays);
  const int fewest_lines = columns ? round_up_bits(scan.lines.count, widest) : 1;
  int positions = round_up_bits(scan.length, slots / fewest_lines);
  const bool even = scan.lines.rank == 1 || scan.lines.row_length() % (slots / positions) == 0;
  if (!even) positions = std::max(positions, items);

  plan.position_bits = bits_of(positions);
  plan.line_bits = bits_of(slots / positions);
  plan.blocks_across = Divider(ceil_div(scan.lines.count, slots / positions));
  plan.tiles = ceil_div(scan.length, positions);
  for (int n = 0; n <= Scan::kOut; ++n)
    plan.routes[n] = plan_route(plan, lies_across(scan, n), even, items);

  if (suits_a_stretch(scan, plan, op))
    plan.stretch_reciprocal = static_cast<uint32_t>(ceil_div(int64_t{1} << 32, scan.length));
  for (int slot = positions; slot < items; slot += positions) plan.line_starts |= 1U << slot;
  if (plan.tiles > 1) {
    plan.radix_bits = bits_of(std::min(positions / items, kWarpSize));
    for (int64_t last = plan.tiles - 1; last > 0 && !relays; last >>= plan.radix_bits)
      plan.posts += plan.posts_before(last + 1);
    plan.relays = relays;
    // Prefetching further ahead would outgrow L2. With many tiles side by side, none waits long
    // enough to need it, unless they are the widest.
    if (2 * plan.blocks_across.divisor() <= card.multiprocessors ||
        fewest_lines == ScanTuning::kMostColumns)
      plan.prefetch_distance = card.multiprocessors * 3 / 2;
  }
  return plan;
}

}  // namespace cudacourse::kernels::scan
