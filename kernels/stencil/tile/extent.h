// Where a tile lies along one axis, and which of its cells matter at each step.
//
// A block that fuses steps loads a halo of one radius for each. With every step the cells that are
// right shrink by a radius, until only the core is left. Neighbouring blocks repeat that work in
// their own halos, so they never wait for each other.
//
// With a radius of 1, 3 steps and a core of 8, a tile loads cells 0 to 13. The first step computes
// cells 1 to 12, the second 2 to 11, and the last the core, 3 to 10.
#pragma once

#include <algorithm>

#include "kernels/stencil/plan/tiling.h"

namespace cudacourse::kernels::stencil {

// CUDA has its own. Those take values, whereas references would send a Range to local memory.
#ifndef __CUDACC__
using std::max, std::min;
#endif

// The cells from `lo` up to, but not including, `hi`.
struct Range {
  int lo;
  int hi;

  CUDACOURSE_HOST_DEVICE int size() const { return hi - lo; }
  CUDACOURSE_HOST_DEVICE bool has(int cell) const {
    return static_cast<unsigned>(cell - lo) < static_cast<unsigned>(size());
  }
  CUDACOURSE_HOST_DEVICE Range grown(int by) const { return {lo - by, hi + by}; }
  CUDACOURSE_HOST_DEVICE Range moved(int by) const { return {lo + by, hi + by}; }
  // To multiples of `unit`, a power of two.
  CUDACOURSE_HOST_DEVICE Range rounded_out(int unit) const {
    return {lo & -unit, (hi + unit - 1) & -unit};
  }

  // The part that is in `other` too. Even an empty one lies inside this range.
  CUDACOURSE_HOST_DEVICE Range clipped(Range other) const {
    const int first = min(max(other.lo, lo), hi);
    return {first, min(max(other.hi, first), hi)};
  }
};

// An offset for what no tensor holds. It stays negative when others are added to it.
constexpr int64_t kNoOffset = -(int64_t{1} << 61);

// A tile along one axis. Ranges count cells from the start of the tile.
struct Extent {
  int64_t corner;  // where cell 0 lies in the input
  int64_t out;     // and in the output
  Range core;
  Range grid;    // the input's elements
  Range bounds;  // the same if TileAxis::bounded, and otherwise endless
  Range loaded;  // what the first step reads
  int radius;
  bool fills;    // some of what the first step reads is the fill value
  bool repeats;  // some is a ghost (ghosts.cuh) that must be refreshed or folded
  int fold;      // the radius on a folded axis, and 0 on another

  // What a step must compute if `left` more follow it.
  CUDACOURSE_HOST_DEVICE Range computed(int left) const {
    const Range range = core.grown(left * radius).clipped(bounds);
    return {range.lo <= bounds.lo + fold ? bounds.lo - fold : range.lo,
            range.hi >= bounds.hi - fold ? bounds.hi + fold : range.hi};
  }

  // Tile `index` of the axis. Its core starts at a multiple of `unit`.
  // NOLINTNEXTLINE(*-member-init): the body sets the rest
  CUDACOURSE_HOST_DEVICE Extent(const Axis& axis, const TileAxis& cut, int64_t index, int steps,
                                int unit)
      : radius(static_cast<int>(axis.radius())), fold(axis.folded ? radius : 0) {
    constexpr int kFar = 1 << 29;
    out = index * cut.spacing;
    corner = out + steps * axis.shift();
    core = {0, static_cast<int>(least(cut.core, axis.out - out))};
    grid = {-static_cast<int>(least(corner, kFar)),
            static_cast<int>(least(axis.in - corner, kFar))};
    bounds = cut.bounded ? grid : Range{-kFar, kFar};
    loaded = computed(steps - 1).grown(radius);
    fills = (loaded.lo < grid.lo || loaded.hi > grid.hi) && axis.fills();
    repeats =
        (loaded.lo < bounds.lo || loaded.hi > bounds.hi) && axis.boundary != Boundary::kConstant;

    // So far, cells were counted from the core. Make room for the halo.
    const int lead = (max(cut.lead, -loaded.lo) + unit - 1) & -unit;
    core = core.moved(lead), grid = grid.moved(lead), bounds = bounds.moved(lead),
    loaded = loaded.moved(lead);
    corner -= lead, out -= lead;
  }
  Extent() = default;  // which must do nothing, for shared memory

  // The offset of a cell in a field with this stride, or kNoOffset.
  CUDACOURSE_HOST_DEVICE int64_t offset(const Axis& axis, int cell, int64_t stride) const {
    if (grid.has(cell)) return (corner + cell) * stride;
    const int64_t at = axis.resolve(corner + cell);
    return at == kOutside ? kNoOffset : at * stride;
  }
};

}  // namespace cudacourse::kernels::stencil
