// What a step does beside its correlation: it adds `source`, and a cell under `hold` keeps its
// value.
//
// Each kernel takes its step as a template parameter, and calls it before and after it correlates.
// A step's state lies where the kernel keeps its cells, so there are three forms: tile_step.cuh for
// a tile in shared memory, plane_step.cuh for streamed planes, and band_step.cuh for registers.
// This file has what they share. All threads of a block make each call.
//
// Where `hold` is transposed, a held cell must spread nothing, and add up all that reaches it. So
// before each step its value is set aside, which leaves it zero. The last step adds the total back.
#pragma once

#include "kernels/stencil/tile/access.cuh"

namespace cudacourse::kernels::stencil {

// A bit for each cell of the strip. Whole packs are far faster to read, so some bits beside
// `columns` may be set too.
template <class A, size_t kRows>
__device__ unsigned read_hold(const Stencil& s, const Tiling& tiling, const Tile& tile, Place place,
                              Range columns) {
  constexpr int kPack = kPackSize<A>;
  const auto hold = read_strip<A, kRows, Bool>(s, tiling, tile, Stencil::kHold, place,
                                               columns.rounded_out(kPack));
  unsigned bits = 0;
#pragma unroll
  for (int bit = 0; bit < kRows * kPack; ++bit)
    bits |= (hold[bit / kPack][bit % kPack] != 0) << bit;
  return bits;
}

// The `source` and `hold` of a strip.
template <class A, size_t kRows, bool kConverts = true>
struct StripFields {
  Strip<A, kRows> source{};
  unsigned held = 0;

  __device__ void read(const Stencil& s, const Tiling& tiling, const Tile& tile, Place place,
                       Range columns) {
    if (s.has(Stencil::kSource))
      source = read_values<A, kRows, kConverts>(s, tiling, tile, Stencil::kSource, place,
                                                columns.rounded_out(kPackSize<A>));
    if (s.has(Stencil::kHold)) held = read_hold<A, kRows>(s, tiling, tile, place, columns);
  }

  // Turns correlations into the result of a step. before() is the strip before it.
  template <class Before>
  __device__ void apply(const Stencil& s, Strip<A, kRows>& sums, Before before) const {
    if (s.has(Stencil::kSource)) add_where(sums, kAllCells, source);
    if (held == 0) return;
    const Strip<A, kRows> old = before();
    replace(sums, held, [&](int row, int i) { return old[row][i]; });
  }
};

// Adds a strip's held cells to `aside`, and leaves them zero.
template <class A, size_t kRows>
__device__ void set_aside(Strip<A, kRows>& strip, unsigned held, Strip<A, kRows>& aside) {
  add_where(aside, held, strip);
  replace(strip, held, [](int, int) { return A{}; });
}

// The same, where `aside` is in shared memory.
template <class A, size_t kRows>
__device__ void set_aside(Strip<A, kRows>& strip, unsigned held, A* aside, int pitch, int rows) {
  auto totals = load_strip<kRows>(aside, pitch, rows);
  set_aside(strip, held, totals);
  store_strip(totals, aside, pitch, rows);
}

// The same for a box of a tile. held_at(cell, rows) gives the bits of a strip.
template <int kRows, class A, class HeldAt>
__device__ void set_box_aside(const Tiling& tiling, const Box& box, A* cells, A* aside,
                              HeldAt held_at) {
  Strips<kRows, kPackSize<A>>(box).share([&](const Cell& cell) {
    const int at = tiling.offset(cell), pitch = tiling.pitch(), rows = box[kY].hi - cell[kY];
    const unsigned held = held_at(cell, rows);
    if (held == 0) return;
    auto strip = load_strip<kRows>(cells + at, pitch, rows);
    set_aside(strip, held, aside + at, pitch, rows);
    store_strip(strip, cells + at, pitch, rows);
  });
  __syncthreads();
}

}  // namespace cudacourse::kernels::stencil
