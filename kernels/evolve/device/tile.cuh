// Which points a thread holds.
//
// A block holds one plane of a tile in registers. Its warps lie one below the other, each lane has
// kColumns neighbouring columns, and each thread kRows rows of them. With 4 columns, 2 rows and 8
// warps, the plane is 16 by 128, and lane 3 of warp 1 holds columns 12 to 15 of rows 2 and 3.
//
// Each fused step spoils the points at the plane's edge, whose neighbours it lacks. So planes
// overlap by a margin, and a tile stores only what it owns, in the middle.
//
// A grid without y has one row and one warp. Positions along z count from the tile's first.
#pragma once

#include "kernels/evolve/device/arguments.h"
#include "kernels/evolve/functions.h"
// The macros of that come first.
#include "kernels/evolve/device/hardware.cuh"

#define CUDACOURSE_EACH(index, count) \
  _Pragma("unroll") for (int index = 0; index < (count); ++index)

namespace cudacourse::kernels::evolve {

using namespace functions;

enum Axis { kZ, kY, kX, kBatch };
constexpr int kLanes = 32;
constexpr int kPoints = kRows * kColumns;  // of a thread

CUDACOURSE_INLINE constexpr bool has(int axes, int axis) {
  return (axes >> axis & 1) != 0;
}

// Neighbouring columns, which move in one access of up to 16 bytes.
template <class T, int kCount>
struct alignas(sizeof(T) * kCount < 16 ? sizeof(T) * kCount : 16) Pack {
  T at[kCount];
};

// Whether 0 <= i < count, in one comparison.
CUDACOURSE_INLINE bool is_below(Index i, Index count) {
  return wrapping(i) < wrapping(count);
}

// The integers in [begin, end).
struct Range {
  CUDACOURSE_INLINE bool has(Index i) const { return begin <= i && i < end; }
  CUDACOURSE_INLINE bool covers(Range other) const {
    return begin <= other.begin && other.end <= end;
  }
  CUDACOURSE_INLINE bool meets(Range other) const { return begin < other.end && other.begin < end; }
  Index begin, end;
};

struct Tile {
  CUDACOURSE_INLINE explicit Tile(const Pass& given) : pass(given) {
    unsigned rest = block();
    CUDACOURSE_EACH(i, 3) {
      const int axis = kX - i;
      const unsigned count = has(kAxes, axis) ? pass.tiles[axis] : 1;
      origin[axis] = static_cast<Index>(rest % count) * pass.owned[axis];
      size[axis] = minimum<Index>(pass.owned[axis], pass.domain[axis] - origin[axis]);
      rest /= count;
    }
    batch = has(kAxes, kBatch) ? rest : 0;
  }

  // The thread's i-th row or column, or the i-th plane, from the first that the tile owns.
  CUDACOURSE_INLINE int local(int axis, int i) const {
    if (axis == kZ || !has(kAxes, axis)) return i;
    return (axis == kY ? warp() * kRows : lane() * kColumns) + i - pass.margin[axis];
  }

  // Likewise in the grid. On a ring it is wrapped.
  CUDACOURSE_INLINE Index position(int axis, int i) const {
    const Index unwrapped = origin[axis] + local(axis, i);
    if (!has(kPeriodic, axis)) return unwrapped;
    const auto ring = static_cast<Index>(pass.grid[axis]);
    return unwrapped % ring + (unwrapped % ring < 0 ? ring : 0);
  }

  CUDACOURSE_INLINE bool owns(int axis, int i) const {
    return Range{0, size[axis]}.has(local(axis, i));
  }

  // Every position that the block holds, before wrapping.
  CUDACOURSE_INLINE Range held(int axis) const {
    const Index first = origin[axis] - pass.margin[axis];
    if (axis == kZ) return {first, origin[kZ] + size[kZ] + kPlanesAfter};
    return {first, first + (axis == kY ? kWarps * kRows : kLanes * kColumns)};
  }

  CUDACOURSE_INLINE bool wraps(int axis) const {
    const Range ring{0, static_cast<Index>(pass.grid[axis])};
    return has(kPeriodic, axis) && !ring.covers(held(axis));
  }

  // Whether the block lies within a tensor that is `excess` longer than the grid.
  CUDACOURSE_INLINE bool is_within(int axis, int excess) const {
    return Range{0, static_cast<Index>(pass.grid[axis]) + excess}.covers(held(axis));
  }

  // Whether `range.has` gives that answer for all that the block holds.
  CUDACOURSE_INLINE bool agrees(int axis, Range range, bool answer) const {
    return !wraps(axis) && (answer ? range.covers(held(axis)) : !range.meets(held(axis)));
  }

  const Pass& pass;
  unsigned batch;
  Index origin[3];  // these two of what it owns
  int size[3];
};

// The bounds of an `inside`.
CUDACOURSE_INLINE Range bounds(const Number64* two) {
  return {static_cast<Index>(two[0].integer), static_cast<Index>(two[1].integer)};
}

}  // namespace cudacourse::kernels::evolve
