// A scan's threads move each element once, and its tiles' totals each have a place to be posted.
#include <vector>

#include "kernels/scan/plan.h"
#include "tests/planners/planners.h"

namespace {

using namespace cudacourse::kernels;
using namespace cudacourse::kernels::scan;
using planners::Trial;

// A scan along the middle dimension of [outer, length, inner]. The factor has the same shape, but
// may have its positions side by side.
Scan make_scan(int64_t outer, int64_t length, int64_t inner, bool factor_in_rows) {
  Scan scan;
  scan.looks_ahead = true;
  scan.in[0].dtype = DType::kFloat32;
  scan.length = length;
  scan.strides = {inner, factor_in_rows ? 1 : inner, inner, inner, 0};
  scan.lines.count = outer * inner;
  scan.lines.rank = outer > 1 && inner > 1 ? 2 : 1;
  scan.lines.sizes = {Divider(inner), Divider(outer)};
  scan.lines.strides[0] = {1, factor_in_rows ? length : 1, 1, 1, 0};
  scan.lines.strides[1] = {length * inner, length * inner, length * inner, length * inner, 0};
  if (inner == 1) {
    scan.lines.sizes[0] = scan.lines.sizes[1];
    scan.lines.strides[0] = scan.lines.strides[1];
  }
  return scan;
}

// Each element of the tile must go from its own offset to its own place in shared memory.
void check_tile(const Trial& trial, const Scan& scan, const ScanPlan& plan, int items, int64_t tile,
                int n) {
  const Spot<int64_t> corner = plan.corner(tile);
  std::vector<int64_t> moved(padded(ScanTuning::kThreads * items, bits_of(items)), -1),
      wanted = moved;
  for (int thread = 0; thread < ScanTuning::kThreads; ++thread) {
    const Slots slots(scan, plan, corner, n, items, thread);
    for (int k = 0; k < slots.count; ++k) {
      int64_t& place = moved.at(padded(slots.slot, bits_of(items)) + slots.route.places.at(k));
      trial.check(place < 0, "no slot is moved twice");
      place = slots.offset + k * slots.step;
    }
  }
  const int64_t lines = least(1 << plan.line_bits, scan.lines.count - corner.line);
  const int64_t positions = least(1 << plan.position_bits, scan.length_of(n) - corner.position);
  trial.check(lines > 0 && corner.position < scan.length, "no tile is empty");
  for (int line = 0; line < lines; ++line) {
    const int64_t start = scan.lines.offsets(corner.line + line).at(n);
    for (int position = 0; position < positions; ++position) {
      wanted.at(padded(plan.slot({line, position}), bits_of(items))) =
          start + (corner.position + position) * scan.strides.at(n);
    }
  }
  trial.check(moved == wanted, "each element reaches its slot");
}

// In either direction, each element of a stretch must go to the slot of its line and position.
void check_stretch(Trial& trial, Scan scan, const ScanPlan& plan, int64_t tile) {
  scan.strides[Scan::kX] = trial.pick({1, -1});
  const int64_t first_line = plan.corner(tile).line;
  const Stretch stretch(scan, plan, first_line);
  const int64_t lines = least(1 << plan.line_bits, scan.lines.count - first_line);
  trial.check(stretch.count == lines * scan.length, "a stretch is as long as its lines");
  for (int element = 0; element < stretch.count; ++element) {
    const unsigned slot = stretch.slot(element);
    const int64_t position = slot % (1U << plan.position_bits);
    const int64_t line = first_line + (slot >> plan.position_bits);
    trial.check(
        position < scan.length &&
            stretch.offset + element == line * scan.length + position * scan.strides[Scan::kX],
        "each element of a stretch reaches its slot");
  }
  Trial::reached("stretch");
}

// The posts that look_back in chain.cuh writes for a tile.
void check_posts(const Trial& trial, const ScanPlan& plan, unsigned tile) {
  const unsigned last_child = (1U << plan.radix_bits) - 1;
  int64_t level = 0;
  for (unsigned last = plan.tiles - 1; last > 0;
       last >>= plan.radix_bits, tile >>= plan.radix_bits) {
    const bool posts = (tile & last_child) != last_child;
    trial.check(!posts || plan.posts_before(tile) < plan.posts_before(tile + 1),
                "a node has a post of its own");
    level += plan.posts_before(last + 1);
  }
  trial.check(level == plan.posts, "the scratch has room for every level");
}

void test(Trial& trial) {
  const int items = trial.pick({8, 16, 32});
  const bool steps = trial.one_in(2);
  const bool is_gradient = steps && trial.one_in(2);
  const Traits op{is_gradient ? 3 : trial.pick({1, 2}), items, trial.pick({8, 16, 32}), steps,
                  is_gradient};
  const int64_t length = trial.size(int64_t{1} << trial.pick({8, 16, 34}));
  const int64_t inner = trial.one_in(2) ? 1 : trial.size((int64_t{1} << 34) / length);
  const int64_t outer = trial.one_in(3) ? 1 : trial.size((int64_t{1} << 34) / length / inner);
  const Scan scan = make_scan(outer, length, inner, trial.one_in(4));
  const ScanPlan plan = plan_scan(scan, op, trial.card);
  if (plan.has_short_columns) {
    trial.check(op.inputs == 1 && inner > 1, "a thread walks down the columns of one input");
    trial.check(plan.tiles == 1 && plan.posts == 0 && !plan.relays, "it needs no scratch");
    Trial::reached("columns without tiles");
    return;
  }

  const int64_t blocks = plan.blocks_across.divisor() * plan.tiles;
  trial.check_fits({blocks, ScanTuning::kThreads});
  trial.check(1 << (plan.line_bits + plan.position_bits) == ScanTuning::kThreads * items,
              "a tile is as large as its threads' runs");
  trial.check(plan.padded_lines() >= scan.lines.count && plan.tiles << plan.position_bits >= length,
              "the tiles cover the lines");
  check_tile(trial, scan, plan, items, trial.one_in(2) ? blocks - 1 : trial.uniform(0, blocks - 1),
             trial.pick({Scan::kX, Scan::kFactor, Scan::kResult}));

  if (plan.stretch_reciprocal != 0) check_stretch(trial, scan, plan, trial.uniform(0, blocks - 1));

  Trial::reached(std::string(plan.relays      ? "relayed "
                             : plan.tiles > 1 ? "chained "
                                              : "short ") +
                 (inner > 1 ? "columns" : "rows"));
  if (plan.tiles > 1) {
    trial.check(1 << plan.line_bits <= ScanTuning::kMostColumns, "each line has room for a carry");
    trial.check(plan.radix_bits > 0 && items << plan.radix_bits <= 1 << plan.position_bits,
                "a line has a lane for each sibling");
    if (!plan.relays) check_posts(trial, plan, trial.uniform(0, plan.tiles - 1));
  }
  if (inner > 1) return;
  const ScanPlan alone = plan_scan(make_scan(1, length, 1, false), op, planners::kCards[0].card());
  trial.check(alone.position_bits == plan.position_bits && alone.radix_bits == plan.radix_bits,
              "a row is added in the same order in any batch and on any card");
}

}  // namespace

int main(int argc, char** argv) {
  return planners::run(argc, argv, test);
}
