// The inner loops. A thread correlates a strip: one pack wide and a few rows high, so that each
// value that it reads from shared memory serves several outputs.
//
// A window type has kRows, the height of its strips, and correlate(), whose `cells` points at the
// strip's first cell. A is the type of a cell, and W that of a weight (weights.cuh).
#pragma once

#include "kernels/stencil/step/weights.cuh"
#include "kernels/stencil/tile/access.cuh"

namespace cudacourse::kernels::stencil {

// A window that is known at compile time, by its radius along each axis. A star has only the taps
// on its axes. Every loop unrolls, and loads that no tap uses vanish.
template <int kRadiusZ, int kRadiusY, int kRadiusX, bool kIsStar>
struct Footprint {
  static constexpr int kDeep = 2 * kRadiusZ + 1;
  static constexpr int kHigh = 2 * kRadiusY + 1;
  static constexpr int kWide = 2 * kRadiusX + 1;
  static constexpr bool kStar = kIsStar;
  static constexpr int kRows = kRadiusY > 0 ? 4 : 1;

  static CUDACOURSE_HOST_DEVICE constexpr bool has(int z, int y, int x) {
    return !kStar || (z != kRadiusZ) + (y != kRadiusY) + (x != kRadiusX) <= 1;
  }

  // Where a tap's weight is kept. A star keeps one arm after the other.
  static CUDACOURSE_HOST_DEVICE constexpr int index(int z, int y, int x) {
    if (!kStar) return (z * kHigh + y) * kWide + x;
    return z != kRadiusZ ? z : y != kRadiusY ? kLongestArm + y : 2 * kLongestArm + x;
  }

  // A pack of cells and the neighbours on its row.
  template <class A>
  using Line = std::array<A, kPackSize<A> + 2 * kRadiusX>;

  template <class A>
  static __device__ Line<A> read_line(const A* cells) {
    constexpr int kPack = kPackSize<A>;
    constexpr int kMargin = round_up(kRadiusX, kPack);
    Line<A> line;
#pragma unroll
    for (int x = -kMargin; x < kPack + kMargin; x += kPack) {
      const Pack<A> pack = load_shared_pack(cells + x);
#pragma unroll
      for (int i = 0; i < kPack; ++i) {
        if (within(kRadiusX + x + i, line.size())) line[kRadiusX + x + i] = pack[i];
      }
    }
    return line;
  }

  // The same from registers, where a warp holds a row. `row` counts as in add_line.
  template <int kStripRows, class A>
  static __device__ Line<A> shuffle_line(const Pack<A>& pack, int row) {
    static_assert(kRadiusX == 1);
    Line<A> line{};
#pragma unroll
    for (int i = 0; i < kPackSize<A>; ++i) line[1 + i] = pack[i];
    if (!kStar || within(row - kRadiusY, kStripRows)) {
      line.front() = __shfl_up_sync(kAllLanes, pack[kPackSize<A> - 1], 1);
      line.back() = __shfl_down_sync(kAllLanes, pack[0], 1);
    }
    return line;
  }

  // Adds a line to each row of `sums` whose window covers it, with the taps of plane z. Row 0 is
  // the first that the strip reads.
  template <class A, class W, size_t kStripRows>
  static __device__ void add_line(const Line<A>& line, int z, int row, const W* weights,
                                  std::array<Pack<A>, kStripRows>& sums) {
#pragma unroll
    for (int y = 0; y < kHigh; ++y) {
#pragma unroll
      for (int x = 0; x < kWide; ++x) {
        if (!has(z, y, x) || !within(row - y, kStripRows)) continue;
#pragma unroll
        for (int i = 0; i < kPackSize<A>; ++i) {
          sums[row - y][i] = multiply_add(weights[index(z, y, x)], line[x + i], sums[row - y][i]);
        }
      }
    }
  }

  template <class A, class W>
  static __device__ Strip<A, kRows> correlate(const Stencil&, const A* cells, int pitch, int slice,
                                              const W* weights) {
    Strip<A, kRows> sums{};
#pragma unroll
    for (int z = 0; z < kDeep; ++z) {
#pragma unroll
      for (int row = 0; row < kRows + kHigh - 1; ++row) {
        const A* from = cells + (z - kRadiusZ) * slice + (row - kRadiusY) * pitch;
        add_line(read_line(from), z, row, weights, sums);
      }
    }
    return sums;
  }
};

template <int kRadius>
using Line1 = Footprint<0, 0, kRadius, false>;
template <int kRadius>
using Star2 = Footprint<0, kRadius, kRadius, true>;
template <int kRadius>
using Box2 = Footprint<0, kRadius, kRadius, false>;
template <int kRadius>
using Star3 = Footprint<kRadius, kRadius, kRadius, true>;
template <int kRadius>
using Box3 = Footprint<kRadius, kRadius, kRadius, false>;

// How many taps lie before a window's centre.
__device__ inline int taps_before(const Axis& axis) {
  return axis.origin + axis.shift();
}

// Adds a row of taps of any length. It slides right a pack at a time, holding two for each row.
template <class A, class W, size_t kRows>
__device__ void slide_right(const Axis& axis, const A* cells, int pitch, const W* weights,
                            std::array<Pack<A>, kRows>& sums) {
  constexpr int kPack = kPackSize<A>;
  const int taps = axis.window;
  const int skipped = -taps_before(axis) & (kPack - 1);  // to start on a pack
  cells -= taps_before(axis) + skipped;
  Pack<A> near[kRows];
#pragma unroll
  for (int row = 0; row < kRows; ++row) near[row] = load_shared_pack(cells + row * pitch);
#pragma unroll 2
  for (int first = -skipped; first < taps; first += kPack) {
    cells += kPack;
    Pack<A> far[kRows];
#pragma unroll
    for (int row = 0; row < kRows; ++row) far[row] = load_shared_pack(cells + row * pitch);
#pragma unroll
    for (int k = 0; k < kPack; ++k) {
      if (static_cast<unsigned>(first + k) >= taps) continue;
      const W weight = weights[first + k];
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
#pragma unroll
        for (int i = 0; i < kPack; ++i) {
          const A value = i + k < kPack ? near[row][i + k] : far[row][i + k - kPack];
          sums[row][i] = multiply_add(weight, value, sums[row][i]);
        }
      }
    }
#pragma unroll
    for (int row = 0; row < kRows; ++row) near[row] = far[row];
  }
}

// Adds a column of taps of any length. It slides down a row at a time, through a ring of registers.
template <class A, class W, size_t kRows>
__device__ void slide_down(const Axis& axis, const A* cells, int pitch, const W* weights,
                           std::array<Pack<A>, kRows>& sums) {
  const int taps = axis.window;
  cells -= taps_before(axis) * pitch;
  Pack<A> ring[kRows];
#pragma unroll
  for (int row = 0; row < kRows - 1; ++row, cells += pitch) ring[row] = load_shared_pack(cells);
  for (int first = 0; first < taps; first += kRows) {
#pragma unroll
    for (int k = 0; k < kRows; ++k, cells += pitch) {
      if (first + k >= taps) return;
      ring[(k + kRows - 1) % kRows] = load_shared_pack(cells);
      const W weight = weights[first + k];
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
#pragma unroll
        for (int i = 0; i < kPackSize<A>; ++i) {
          sums[row][i] = multiply_add(weight, ring[(k + row) % kRows][i], sums[row][i]);
        }
      }
    }
  }
}

// Any window.
template <int kStripRows>
struct AnyWindow {
  static constexpr bool kStar = false;
  static constexpr int kRows = kStripRows;

  template <class A, class W>
  static __device__ Strip<A, kRows> correlate(const Stencil& s, const A* cells, int pitch,
                                              int slice, const W* weights) {
    const int deep = s.axes[kZ].window, high = s.axes[kY].window, wide = s.axes[kX].window;
    Strip<A, kRows> sums{};
    cells -= taps_before(s.axes[kZ]) * slice;
    for (int z = 0; z < deep; ++z, cells += slice, weights += high * wide) {
      if (wide == 1) {
        slide_down(s.axes[kY], cells, pitch, weights, sums);
        continue;
      }
      for (int y = 0; y < high; ++y) {
        const A* row = cells + (y - taps_before(s.axes[kY])) * pitch;
        slide_right(s.axes[kX], row, pitch, weights + y * wide, sums);
      }
    }
    return sums;
  }
};

// The two halves of a separable window.
struct AnyRow {
  static constexpr bool kStar = false;
  static constexpr int kRows = 4;

  template <class A, class W>
  static __device__ Strip<A, kRows> correlate(const Stencil& s, const A* cells, int pitch, int,
                                              const W* weights) {
    Strip<A, kRows> sums{};
    slide_right(s.axes[kX], cells, pitch, weights, sums);
    return sums;
  }
};

struct AnyColumn {
  static constexpr bool kStar = false;
  static constexpr int kRows = 4;

  template <class A, class W>
  static __device__ Strip<A, kRows> correlate(const Stencil& s, const A* cells, int pitch, int,
                                              const W* weights) {
    Strip<A, kRows> sums{};
    slide_down(s.axes[kY], cells, pitch, weights, sums);
    return sums;
  }
};

// The windows that one kernel picks among at run time, so that its other code is compiled only
// once.
template <int kFullBlocks, class... Windows>
struct WindowSet {
  static constexpr int kBlocks = kFullBlocks;  // that must fit in a multiprocessor's registers

  template <class Window>
  static constexpr int find() {
    int index = 0;
    return ((++index, std::is_same_v<Window, Windows>) || ...) ? index - 1 : -1;
  }

  // Calls `f.operator()<Window>()`, unless the index is -1.
  template <class F>
  static __device__ __forceinline__ void pick([[maybe_unused]] int index, [[maybe_unused]] F f) {
    static_cast<void>(((index-- == 0 && (f.template operator()<Windows>(), true)) || ...));
  }
};

// Calls `f.operator()<Family<radius>>()`.
template <template <int> class Family, int kRadius = kLargestRadius, class F>
auto with_radius(int radius, F&& f) {
  if constexpr (kRadius > 1) {
    if (radius < kRadius) return with_radius<Family, kRadius - 1>(radius, f);
  }
  return f.template operator()<Family<kRadius>>();
}

}  // namespace cudacourse::kernels::stencil
