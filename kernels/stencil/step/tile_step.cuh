// The step of a tile in shared memory (see fields.cuh). Its fields are read once for a whole pass.
#pragma once

#include "kernels/stencil/step/fields.cuh"

namespace cudacourse::kernels::stencil {

template <class A, bool kFields>
class TileStep {
 public:
  static constexpr bool kHasFields = kFields;

  // `extra` is a copy of the tile, for the source or what is set aside. `bytes` has one for each
  // pack, for its bits of `hold`.
  __device__ TileStep(const Tiling& tiling, A* extra, uint8_t* bytes)
      : tiling_(tiling), extra_(extra), held_(bytes) {}

  // The fields are ready after the next barrier.
  __device__ void start_load(const Stencil& s, const Tile& tile) const {
    if (!kFields) return;
    const Box box = tile.under_fields(s);
    Strips<kTall, kPack>(box).share([&](const Cell& cell) {
      const int at = tiling_.offset(cell), pitch = tiling_.pitch(), rows = box[kY].hi - cell[kY];
      StripFields<A, kTall> fields;
      fields.read(s, tiling_, tile, {tiling_.row(cell), rows, cell[kX]}, box[kX]);
      if (s.has_extra()) store_strip(fields.source, extra_ + at, pitch, rows);
#pragma unroll
      for (int row = 0; row < kTall; ++row) {
        if (row < rows) held_byte(at, row) = fields.held >> row * kPack & ((1 << kPack) - 1);
      }
    });
  }

  // Before the first step.
  __device__ void prepare(const Stencil& s, const Tile& tile, A* cells) const {
    if (!kFields || !s.transposed_hold) return;
    set_box_aside<kTall>(
        tiling_, tile.box(&Extent::loaded), cells, extra_,
        [&](const Cell& cell, int rows) { return held<kTall>(tiling_.offset(cell), rows); });
  }

  // Turns the correlations of the tile `from`, at offset `at`, into the result of a step.
  template <size_t kRows>
  __device__ void finish(const Stencil& s, Strip<A, kRows>& sums, const A* from, int at, int rows,
                         bool is_last) const {
    if (!kFields) return;
    const auto strip_of = [&](const A* cells) {
      return load_strip<kRows>(cells + at, tiling_.pitch(), rows);
    };
    if (s.transposed_hold ? is_last : s.has(Stencil::kSource))
      add_where(sums, kAllCells, strip_of(extra_));
    const unsigned bits = holds(s, is_last) ? held<kRows>(at, rows) : 0;
    if (bits == 0) return;
    if (s.transposed_hold) return set_aside(sums, bits, extra_ + at, tiling_.pitch(), rows);
    const auto old = strip_of(from);
    replace(sums, bits, [&](int row, int i) { return old[row][i]; });
  }

  // Adds a fold to the correlation of a cell that is already finished.
  __device__ void add_fold(const Stencil& s, A* cells, int at, A value, bool is_last) const {
    if (!kFields || !holds(s, is_last) || (held_byte(at, 0) >> at % kPack & 1) == 0) {
      cells[at] += value;
    } else if (s.transposed_hold) {
      extra_[at] += value;
    }
  }

 private:
  static constexpr unsigned kPack = kPackSize<A>;
  static constexpr int kTall = 4;  // rows of a strip

  static __device__ bool holds(const Stencil& s, bool is_last) {
    return s.has(Stencil::kHold) && !(s.transposed_hold && is_last);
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
