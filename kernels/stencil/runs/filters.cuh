// What a thread makes of a line of cells in shared memory: a run of neighbouring outputs.
//
// A filter has across(line, ...) for a line along a row, and down(line, ...) for one along a
// column. Every cell that it reads serves several outputs from a register.
#pragma once

#include <cuda_pipeline.h>

#include "kernels/common/launch.cuh"
#include "kernels/common/opaque.cuh"
#include "kernels/common/pack.cuh"
#include "kernels/stencil/plan/runs.h"
#include "kernels/stencil/slide.h"
#include "kernels/stencil/step/weights.cuh"

namespace cudacourse::kernels::stencil {

template <class A>
constexpr int kRun = RunTuning::kRunBytes / sizeof(A);
constexpr int kRunPacks = RunTuning::kRunBytes / kPackBytes;

template <class A>
using Run = std::array<A, kRun<A>>;

// Reads cells one after another. Along a row it starts on a pack, and takes a pack in one load.
template <class A, bool kIsRow>
struct Line {
  const A* next;
  int step = 1;

  __device__ A cell() {
    return *std::exchange(next, kIsRow ? next + 1 : opaque_shared(next, step));
  }

  __device__ Pack<A> pack() {
    Pack<A> cells;
    if constexpr (kIsRow) {
      cells = load_shared_pack(std::exchange(next, next + kPackSize<A>));
    } else {
#pragma unroll
      for (A& each : cells.values) each = cell();
    }
    return cells;
  }

  __device__ Run<A> run() {
    Run<A> cells;
#pragma unroll
    for (int first = 0; first < kRun<A>; first += kPackSize<A>) {
      const Pack<A> some = pack();
#pragma unroll
      for (int i = 0; i < kPackSize<A>; ++i) cells[first + i] = some[i];
    }
    return cells;
  }
};

template <class A>
struct Correlate {
  using Cell = A;
  static constexpr bool kSlides = false;
  static constexpr int kPack = kPackSize<A>;

  HostWeights<A> host;

  // Each row of weights starts on a pack, and the column comes after them. They arrive with the
  // tile's cells.
  __device__ void stage(const Stencil& s, const RunPlan& plan) const {
    A* shared = weights(plan);
    const int count = s.weights.count, width = plan.x.window;
    for (int i = threadIdx.x; i < count + s.column.count; i += blockDim.x) {
      const int across = width > 1 || s.column.count > 0 ? count : 0;
      const int at =
          i < across ? i / width * row_cells(plan) + i % width : column_start(plan) + i - across;
      const Taps& taps = i < count ? s.weights : s.column;
      if (taps.on_host) {
        shared[at] = host.read(s, i);
      } else {
        const A* from = static_cast<const A*>(taps.data) + (i < count ? i : i - count);
        __pipeline_memcpy_async(shared + at, from, sizeof(A));
      }
    }
  }

  __device__ static bool works_across(const Stencil& s, const RunPlan& plan) {
    return plan.x.window > 1 || s.column.count > 0;
  }
  __device__ static bool works_down(const Stencil& s, const RunPlan& plan) {
    return plan.x.window == 1 || s.column.count > 0;
  }

  template <class Middle>
  __device__ Run<A> across(const RunPlan& plan, const A* cells, Middle /*middle*/) const {
    Run<A> sums{};
    const A* row = weights(plan);
    const unsigned row_pitch = opaque(static_cast<uint32_t>(row_cells(plan)));
    with_last_tap(plan.x.window, [&]<int kLast>() {
#pragma unroll 1
      for (int left = plan.window_rows; left > 0; --left) {
        add_taps<kLast>(sums, Line<A, true>{cells}, row, plan.x.window);
        cells = opaque_shared(cells, plan.pitch);
        row = opaque_shared(row, row_pitch);
      }
    });
    return sums;
  }

  template <class Middle>
  __device__ Run<A> down(const RunPlan& plan, Line<A, false> line, Middle /*middle*/) const {
    Run<A> sums{};
    with_last_tap(plan.y.window, [&]<int kLast>() {
      add_taps<kLast>(sums, line, weights(plan) + column_start(plan), plan.y.window);
    });
    return sums;
  }

 private:
  __device__ static A* weights(const RunPlan& plan) {
    return reinterpret_cast<A*>(dynamic_shared<char>() + plan.weights);
  }
  __device__ static int row_cells(const RunPlan& plan) {
    return (plan.x.window + kPack - 1) & -kPack;
  }
  __device__ static int column_start(const RunPlan& plan) {
    return plan.window_rows * row_cells(plan);
  }

  // Calls `f.operator()<kLast>()` with the place of the last tap in its pack. A loop then tests for
  // its end once in each pack, and not after every tap.
  template <int kLast = 0, class F>
  __device__ static void with_last_tap(unsigned taps, F f) {
    if constexpr (kLast < kPack - 1) {
      if ((taps - 1) % kPack != kLast) return with_last_tap<kLast + 1>(taps, f);
    }
    f.template operator()<kLast>();
  }

  // A pack of taps needs five packs of cells. They wait in a ring of registers, which cannot be
  // indexed at run time, so the loop is unrolled once round it.
  template <int kLast, class AnyLine>
  __device__ static void add_taps(Run<A>& sums, AnyLine line, const A* weights, int taps) {
    using Weight = std::conditional_t<sizeof(A) == 4, MaybeZero<A>, A>;
    constexpr int kRing = kRunPacks + 1;
    Pack<A> ring[kRing];
#pragma unroll
    for (int n = 0; n < kRunPacks; ++n) ring[n] = line.pack();
#pragma unroll 1
    do {
#pragma unroll
      for (int turn = 0; turn < kRing; ++turn) {
        ring[(turn + kRunPacks) % kRing] = line.pack();
        const Pack<A> some = load_shared_pack(weights + turn * kPack);
#pragma unroll
        for (int k = 0; k < kPack; ++k) {
          // A zero weight is skipped: by a predicate, or for doubles by a branch, which is cheaper.
          if (sizeof(A) == 4 || some[k] != 0) {
#pragma unroll
            for (int i = 0; i < kRun<A>; ++i) {
              const A cell = ring[(turn + (k + i) / kPack) % kRing][(k + i) % kPack];
              sums[i] = multiply_add(Weight{some[k]}, cell, sums[i]);
            }
          }
          const int done = turn * kPack + k + 1;
          if (k == kLast && done < kRing * kPack && taps == done) return;
        }
      }
      weights += kRing * kPack;
      taps -= kRing * kPack;
    } while (taps > 0);
  }
};

// The windows of a run share their middle. So each output is a suffix of the cells before that, the
// middle, and a prefix of the cells after it (van Herk, 1992). With runs of 4 and a window of 6:
//   cells    a b c | d e f | g h i
//   outputs  abc + def,  bc + def + g,  c + def + gh,  def + ghi
// A long middle comes ready from global memory, so the cost of an output has a bound.
template <class Op>
struct Slide {
  using Cell = typename Op::Value;
  static constexpr bool kSlides = true;

  const Cell* middles = nullptr;  // one for each run of the output, if the windows skip them

  __device__ void stage(const Stencil& /*s*/, const RunPlan& /*plan*/) const {}
  __device__ static bool works_across(const Stencil& /*s*/, const RunPlan& plan) {
    return plan.x.window > 1;
  }
  __device__ static bool works_down(const Stencil& /*s*/, const RunPlan& plan) {
    return plan.y.window > 1;
  }

  template <class Middle>
  __device__ Run<Cell> across(const RunPlan& plan, const Cell* cells, Middle middle) const {
    return slide(plan.x, Line<Cell, true>{cells}, middle);
  }
  template <class Middle>
  __device__ Run<Cell> down(const RunPlan& plan, Line<Cell, false> line, Middle middle) const {
    return slide(plan.y, line, middle);
  }

 private:
  static constexpr int kLength = kRun<Cell>, kPack = kPackSize<Cell>;

  // middle() is this run's index in `middles`.
  template <class AnyLine, class Middle>
  __device__ Run<Cell> slide(const RunAxis& axis, AnyLine line, Middle middle) const {
    const Op op;
    Run<Cell> out = line.run();
    if (axis.window < kLength) return slide_short(out, line, axis.window);

    Cell shared = out[kLength - 1];
    // A sum takes its long middle last, or each cell after it would round at that one's size.
    constexpr bool kIsSum = std::is_same_v<Op, Sum<Cell>>;
    if (!kIsSum && axis.skipped > 0) shared = op(shared, middles[middle()]);
    line.next += axis.gap * line.step;
    int left = axis.window - kLength;
#pragma unroll 2
    for (; left >= kPack; left -= kPack) {
      Pack<Cell> some = line.pack();
#pragma unroll
      for (int i = 1; i < kPack; ++i) some[0] = op(some[0], some[i]);
      shared = op(shared, some[0]);
    }
#pragma unroll 1
    for (; left > 0; --left) shared = op(shared, line.cell());
#pragma unroll
    for (int i = kLength - 3; i >= 0; --i) out[i] = op(out[i], out[i + 1]);
#pragma unroll
    for (int i = 0; i < kLength - 1; ++i) {
      out[i] = op(out[i], shared);
      shared = op(shared, line.cell());
    }
    out[kLength - 1] = shared;
    if (kIsSum && axis.skipped > 0) {
      const Cell rest = middles[middle()];
#pragma unroll
      for (Cell& each : out) each = op(each, rest);
    }
    return out;
  }

  // A window shorter than a run has no middle, and takes its cells one by one.
  template <class AnyLine>
  __device__ static Run<Cell> slide_short(const Run<Cell>& first, AnyLine line, int window) {
    Run<Cell> out = first;
    Pack<Cell> later[kRunPacks];
#pragma unroll
    for (int k = 1; k < kLength - 1; ++k) {
      if ((k - 1) % kPack == 0) later[(k - 1) / kPack] = line.pack();
#pragma unroll
      for (int i = 0, j = k - kLength; i < kLength; ++i, ++j) {
        out[i] = Op{}(out[i], j < 0 ? first[k + i] : later[j / kPack][j % kPack]);
      }
      if (window == k + 1) break;
    }
    return out;
  }
};

}  // namespace cudacourse::kernels::stencil
