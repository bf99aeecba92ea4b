// `source` and `hold` for a tile in shared memory. All threads of a block make each call.
//
// Where `hold` is transposed, a held cell stays zero, so that it spreads nothing. Its first value
// and all that reaches it are set aside, and the last step gives them back.
#pragma once

#include "kernels/stencil/access.cuh"

namespace cudacourse::kernels::stencil {

// Moves the values of a strip's held cells to `absorbed`, adding to what is there.
template <class A, size_t kRows>
__device__ void absorb_strip(Strip<A, kRows>& strip, unsigned held, A* absorbed, int pitch,
                             int rows) {
  auto sums = kept_strip<kRows>(absorbed, pitch, rows);
  add_where(sums, held, strip);
  keep_strip(sums, absorbed, pitch, rows);
  replace(strip, held, [](int, int) { return A{}; });
}

// The same for a box of a tile. held_at(cell, rows) gives the bits of a strip.
template <int kRows, class A, class HeldAt>
__device__ void absorb_box(const Tiling& tiling, const Box& box, A* cells, A* absorbed,
                           HeldAt held_at) {
  Strips<kRows, kPackSize<A>>(box).share([&](const Cell& cell) {
    const int at = tiling.offset(cell), pitch = tiling.pitch(), rows = box[kY].hi - cell[kY];
    const unsigned held = held_at(cell, rows);
    if (held == 0) return;
    auto strip = kept_strip<kRows>(cells + at, pitch, rows);
    absorb_strip(strip, held, absorbed + at, pitch, rows);
    keep_strip(strip, cells + at, pitch, rows);
  });
  __syncthreads();
}

// The same for plane `z` of a tile that streams its planes, where a warp has kRows rows.
template <int kRows, class A>
__device__ void absorb_plane(const Stencil& s, const Tiling& tiling, const Tile& tile, int z,
                             A* cells, A* absorbed) {
  constexpr int kTaller = kRows + 1;  // so that one strip each covers the halo too
  const Box box{Range{0, 1}, tile[kY].loaded, tile[kX].loaded};
  absorb_box<kTaller>(tiling, box, cells, absorbed, [&](const Cell& cell, int rows) {
    return read_hold<A, kTaller>(s, tiling, tile, {cell[kY], rows, cell[kX], z}, box[kX]);
  });
}

// Collects a strip of that plane's `absorbed`, and leaves zeros for a later plane.
template <int kRows, class A>
__device__ Strip<A, kRows> take_absorbed(A* absorbed, int pitch) {
  const auto strip = kept_strip<kRows>(absorbed, pitch);
  keep_strip(Strip<A, kRows>{}, absorbed, pitch);
  return strip;
}

// The fields of a whole tile, read once for all the steps of a pass.
template <class A>
class TileFields {
 public:
  // `extra` is a tile for the source, or for what is absorbed. `held` has a byte for each pack.
  __device__ TileFields(const Tiling& tiling, A* extra, uint8_t* held)
      : tiling_(tiling), extra_(extra), held_(held) {}

  // They are ready after the next barrier.
  __device__ void stage(const Stencil& s, const Tile& tile) const {
    constexpr int kRows = 4;
    const Box box = tile.under_fields(s);
    Strips<kRows, kPack>(box).share([&](const Cell& cell) {
      const int at = tiling_.offset(cell), pitch = tiling_.pitch(), rows = box[kY].hi - cell[kY];
      StripFields<A, kRows> fields;
      fields.read(s, tiling_, tile, {tiling_.row(cell), rows, cell[kX]}, box[kX]);
      if (s.has_extra()) keep_strip(fields.source, extra_ + at, pitch, rows);
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        if (row < rows) held_byte(at, row) = fields.held >> row * kPack & ((1 << kPack) - 1);
      }
    });
  }

  // Before the first step.
  __device__ void absorb(const Tile& tile, A* cells) const {
    constexpr int kRows = 4;
    absorb_box<kRows>(
        tiling_, tile.box(&Extent::loaded), cells, extra_,
        [&](const Cell& cell, int rows) { return held<kRows>(tiling_.offset(cell), rows); });
  }

  // Turns the correlations of the tile `from` at this offset into the result of a step.
  template <size_t kRows>
  __device__ void apply(const Stencil& s, Strip<A, kRows>& sums, const A* from, int at, int rows,
                        bool is_last) const {
    const auto strip_of = [&](const A* cells) {
      return kept_strip<kRows>(cells + at, tiling_.pitch(), rows);
    };
    if (s.absorbs ? is_last : s.has(Stencil::kSource)) add_where(sums, kAllCells, strip_of(extra_));
    const unsigned bits = holds(s, is_last) ? held<kRows>(at, rows) : 0;
    if (bits == 0) return;
    if (s.absorbs) return absorb_strip(sums, bits, extra_ + at, tiling_.pitch(), rows);
    const auto old = strip_of(from);
    replace(sums, bits, [&](int row, int i) { return old[row][i]; });
  }

  // Whether `hold` keeps an addition from reaching a cell that `apply` has finished.
  __device__ bool intercepts(const Stencil& s, int at, A value, bool is_last) const {
    if (!holds(s, is_last) || (held_byte(at, 0) >> at % kPack & 1) == 0) return false;
    if (s.absorbs) extra_[at] += value;
    return true;
  }

 private:
  static constexpr unsigned kPack = kPackSize<A>;

  static __device__ bool holds(const Stencil& s, bool is_last) {
    return s.has(Stencil::kHold) && !(s.absorbs && is_last);
  }

  __device__ uint8_t& held_byte(int at, int row) const {
    return held_[(at + row * tiling_.pitch()) / kPack];
  }

  template <int kRows>
  __device__ unsigned held(int at, int rows) const {
    unsigned bits = 0;
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      if (row < rows) bits |= held_byte(at, row) << row * kPack;
    }
    return bits;
  }

  const Tiling& tiling_;
  A* extra_;
  uint8_t* held_;
};

}  // namespace cudacourse::kernels::stencil
