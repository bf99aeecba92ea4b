// Reading the offsets on the GPU, which checks them on the way.
#pragma once

#include "kernels/common/warp.cuh"
#include "kernels/segment/plan.h"
// After the others, as it asks.
#include "kernels/common/assert.cuh"

namespace cudacourse::kernels::segment {

__device__ inline void expect_in_order(bool offsets_ascend) {
  assert(offsets_ascend && "cudacourse: offsets must ascend");
}

// The caller compares neighbouring starts. That would miss disorder beyond the entries.
__device__ inline int64_t checked_start(const Segments& segments, int64_t s) {
  const int64_t offset = segments.offset(s);
  if (within(offset, segments.entries)) return offset;
  expect_in_order((s == 0 || segments.offset(s - 1) <= offset) &&
                  (s == segments.count() || offset <= segments.offset(s + 1)));
  return segments.clamped(offset);
}

// Path::locate, for each group of kSearchLanes lanes. Each round, its lanes try an offset each,
// which leaves an eighth of the range. A search takes as long as its rounds, and all a warp's lanes
// call.
__device__ inline Place locate_together(const Path& path, const Segments& segments, int64_t cost) {
  const int own = lane_id() % kSearchLanes;
  int64_t low = 0, high = cost > 0 ? segments.count() : 0;
  while (__any_sync(kAllLanes, low < high)) {
    const int64_t step = ceil_div(high - low, kSearchLanes), s = low + (own + 1) * step - 1;
    const bool is_before = low <= s && s < high && path.cost_at_end(segments, s) < cost;
    const unsigned votes = __ballot_sync(kAllLanes, is_before) >> (lane_id() - own);
    low += step * __popc(votes & ((1U << kSearchLanes) - 1));
    high = least(high, low + max(step - 1, int64_t{0}));
  }
  return path.place(segments, cost, low);
}

// Where a span starts and ends, for all the lanes of a warp. Half of them find each place. One that
// lies at most `uncut` entries into a segment moves back to its start.
__device__ inline std::pair<Place, Place> locate_span(const Plan& plan, const Segments& segments,
                                                      int64_t span, int uncut) {
  const int64_t cost = (span + lane_id() / (kWarpSize / 2)) * plan.span_cost();
  Place place = locate_together(plan.path, segments, cost);
  const int64_t start = segments.start(place.segment);
  if (place.entry - start <= uncut) place.entry = start;
  return {shuffle_from(place, 0), shuffle_from(place, kWarpSize - 1)};
}

// The row that an entry stands for, or -1 if a gradient's order names none.
__device__ inline int64_t row_of(const Problem& problem, int64_t entry) {
  if (!problem.has_order()) return entry;
  const int64_t row = problem.order[entry];
  if (within(row, problem.rows)) return row;
  assert(problem.is_gradient && "cudacourse::segment_reduce: order must name rows of x");
  return -1;
}

}  // namespace cudacourse::kernels::segment
