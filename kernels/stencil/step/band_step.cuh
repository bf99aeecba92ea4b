// The step of a band of rows in registers (see fields.cuh). `hold` is a bit for each of the
// thread's cells, and cells beyond a constant boundary are held too, since they must keep the fill
// value.
#pragma once

#include <utility>

#include "kernels/stencil/step/fields.cuh"
#include "kernels/stencil/tile/ghosts.cuh"

namespace cudacourse::kernels::stencil {

template <class A, int kBandRows, bool kTransposed>
class BandStep {
 public:
  static constexpr int kRows = kBandRows;
  using Band = Strip<A, kRows>;

  // The thread's strip starts at row y and column x. `extra` is room for it in shared memory.
  __device__ BandStep(const Tile& tile, int y, int x, A* extra)
      : y_(y), x_(x), source_(extra), held_(border_bits<A, kRows>(tile, y, x)) {}

  __device__ void start_load(const Stencil& s, const Tiling& tiling, const Tile& tile) {
    constexpr int kPiece = 4;  // rows that are read at once
#pragma unroll 1
    for (int row = 0; row < kRows && s.has_fields(); row += kPiece) {
      const Place place{y_ + row, kPiece, x_};
      const Range columns = tile.under_fields(s)[kX].rounded_out(kPack);
      if (s.has(Stencil::kHold))
        held_ |= uint64_t{read_hold<A, kPiece>(s, tiling, tile, place, columns)} << (row * kPack);
      if (!kTransposed && s.has(Stencil::kSource)) {
        store_strip(read_values<A, kPiece>(s, tiling, tile, Stencil::kSource, place, columns),
                    source_ + row * kPitch, kPitch);
      }
    }
  }

  // After the loads have landed.
  __device__ void prepare(const Stencil& s, const Tile& tile) {
    holds_ =
        s.has(Stencil::kHold) ? __syncthreads_or(held_ != 0) : tile[kY].fills || tile[kX].fills;
  }

  // Calls take_steps(before, finisher) with the simplest two that do for this tile. A step calls
  // before(), then finish = finisher(), and then finish(row, sums) with each row's correlation.
  template <class TakeSteps>
  __device__ void run(const Stencil& s, Band& rows, bool ends_pass, TakeSteps take_steps) {
    const auto nothing = [] {};
    if constexpr (kTransposed) {
      take_steps([&] { set_held_aside(rows); }, finisher<false, false>(rows));
      if (ends_pass) add_where(rows, kAllCells, aside_);
    } else if (s.has(Stencil::kSource)) {
      take_steps(nothing, finisher<true, true>(rows));
    } else if (holds_) {
      take_steps(nothing, finisher<false, true>(rows));
    } else {
      take_steps(nothing, finisher<false, false>(rows));
    }
  }

  // Adds a fold to a cell in shared memory, which another thread may own.
  static __device__ void add_fold(const Stencil& s, const Tiling& tiling, const Tile& tile,
                                  A* cells, const Cell& cell, A value) {
    if (!kTransposed && s.has(Stencil::kHold)) {
      const Field& hold = s.fields[Stencil::kHold];
      const int64_t at = row_table(tiling, Stencil::kHold)[tiling.row(cell)] +
                         tile[kX].offset(s.axes[kX], cell[kX], hold.strides[kX]);
      if (at >= 0 && static_cast<const Bool*>(hold.data)[at] != Bool{}) return;
    }
    cells[tiling.offset(cell)] += value;
  }

 private:
  static constexpr int kPack = kPackSize<A>;
  static constexpr int kPitch = kWarpSize * kPack;

  // Testing the bits afresh in each step is cheaper than what the compiler would keep instead.
  __device__ auto held_cells() const {
    const std::array words{opaque(static_cast<uint32_t>(held_)),
                           opaque(static_cast<uint32_t>(held_ >> 32))};
    return
        [=](int row, int i) { return words[(row * kPack + i) / 32] >> (row * kPack + i) % 32 & 1; };
  }

  __device__ void set_held_aside(Band& rows) {
    const auto is_held = held_cells();
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
#pragma unroll
      for (int i = 0; i < kPack; ++i) {
        if (is_held(row, i)) aside_[row][i] += std::exchange(rows[row][i], 0);
      }
    }
  }

  template <bool kAdds, bool kHolds>
  __device__ auto finisher(Band& rows) const {
    return [&] {
      return [&, is_held = held_cells()](int row, const Pack<A>& sums) {
        const Pack<A> added = kAdds ? load_shared_pack(source_ + row * kPitch) : Pack<A>{};
#pragma unroll
        for (int i = 0; i < kPack; ++i) {
          if (!kHolds || !is_held(row, i)) rows[row][i] = kAdds ? sums[i] + added[i] : sums[i];
        }
      };
    };
  }

  int y_;
  int x_;
  A* source_;
  uint64_t held_;
  bool holds_ = false;  // whether any cell of the tile is held
  Band aside_{};        // takes no registers unless kTransposed
};

}  // namespace cudacourse::kernels::stencil
