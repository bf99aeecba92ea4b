// Divides the work on segments evenly, whatever their lengths, along a merge path (Merrill and
// Garland, 2016).
//
// The path lists the entries in order, with each segment's end after its last entry. An entry and
// an end each have a cost, and a binary search finds the place where the costs reach any total. So
// a huge segment is shared among many workers, and so is a long run of empty ones.
//
// For example, let an entry (x) cost 2 and an end (|) cost 1. The offsets [0, 1, 1, 5] give
//   path   x | | x x x x |
//   cost   0 2 3 4 6 8 10 12
// and the stretch from cost 0 to cost 7 has three entries and two ends.
#pragma once

#include <ranges>

#include "kernels/segment/segment.h"

namespace cudacourse::kernels::segment {

// The segments that have ended before a place, and the entry that comes next.
struct Place {
  int64_t segment;
  int64_t entry;
};

struct Path {
  int64_t entry_cost = 1;
  int64_t end_cost = 1;

  CUDACOURSE_HOST_DEVICE int64_t dearest_item() const { return std::max(entry_cost, end_cost); }

  // At least the cost of the whole path. The offsets need not be read for it.
  int64_t most_cost(const Segments& segments) const {
    return segments.entries * entry_cost + segments.count() * end_cost;
  }

  // Of all that comes before the end of segment s.
  CUDACOURSE_HOST_DEVICE int64_t cost_at_end(const Segments& segments, int64_t s) const {
    return (segments.start(s + 1) - segments.start(0)) * entry_cost + s * end_cost;
  }

  // The first place with at least that cost before it.
  Place locate(const Segments& segments, int64_t cost) const {
    const auto ended = std::views::iota(int64_t{0}, cost > 0 ? segments.count() : 0);
    const auto is_before = [&](int64_t s) { return cost_at_end(segments, s) < cost; };
    const auto ends = std::ranges::partition_point(ended, is_before) - ended.begin();
    return place(segments, cost, static_cast<int64_t>(ends));
  }

  // The same, given the number of ends before that cost.
  CUDACOURSE_HOST_DEVICE Place place(const Segments& segments, int64_t cost, int64_t s) const {
    const int64_t start = segments.start(s);
    if (s == segments.count()) return {s, start};
    const int64_t entry = segments.start(0) + ceil_div(cost - s * end_cost, entry_cost);
    return {s, entry > start ? entry : start};
  }

  // Where stretches cost `stretch` each, the first one that can hold an entry of segment s.
  CUDACOURSE_HOST_DEVICE int64_t first_stretch(const Segments& segments, int64_t s,
                                               int64_t stretch) const {
    const int64_t cost = s > 0 ? cost_at_end(segments, s - 1) : 0;
    return cost > 0 ? cost / stretch : 0;
  }
};

// Wide rows are cut into chunks of neighbouring columns, which are worked on apart.
struct Chunks {
  int width = 1;
  int64_t per_run = 1;  // in the innermost dimension of the columns
  int64_t count = 1;

  Chunks() = default;

  // Each is at most `most` columns wide, and starts at a multiple of `unit`, which divides that.
  // If it is the rows that are neighbours in memory, each column is a chunk.
  Chunks(const Problem& problem, int most, int unit) {
    const int array = problem.in[0].data != nullptr ? Problem::kIn : Problem::kOut;
    const int64_t run = problem.columns.row_length();
    if (problem.row_strides[array] != 1 || problem.columns.strides[0][array] <= 1) {
      width = static_cast<int>(least(round_up(ceil_div(run, ceil_div(run, most)), unit), run));
    }
    per_run = ceil_div(run, width);
    count = problem.columns.count / run * per_run;
  }

  struct Chunk {
    int64_t first;  // among all the columns
    int width;
  };

  CUDACOURSE_HOST_DEVICE Chunk at(const Problem& problem, int64_t chunk) const {
    const int64_t run = problem.columns.row_length(), in_run = chunk % per_run * width;
    return {chunk / per_run * run + in_run, static_cast<int>(least(width, run - in_run))};
  }
};

}  // namespace cudacourse::kernels::segment
