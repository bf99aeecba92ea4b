// One step of any window over the last two axes: dense, separable or sliding, of any size that
// fits.
//
// A block loads a tile of some planes (tile.cuh), filters it across in place, and then filters it
// down on the way out. In both passes a thread computes a run of 16 neighbouring outputs, or 64
// bytes of them (filters.cuh). Across, neighbouring lanes take neighbouring rows, so their packs
// lie in different banks. Down, they take neighbouring columns, so their stores coalesce. A dense
// window does all its rows in the first pass. Memory is the limit for short windows, and
// instructions for long ones.
//
// For example, a tile of 32 by 128 outputs under a separable 9 by 9 window has 40 by 136 cells.
// Across, item 45 is row 5 and columns 16 to 31. Down, item 130 is column 2 and rows 16 to 31.
#pragma once

#include "kernels/stencil/runs/tile.cuh"

namespace cudacourse::kernels::stencil {

// Runs `compute` for each item, and then `write`, which may overwrite cells that it or any earlier
// item has read. It ends with a barrier.
template <class Compute, class Write>
__device__ void in_place(int items, Compute compute, Write write) {
#pragma unroll 1
  for (int first = 0; first < items; first += blockDim.x) {
    const int item = first + threadIdx.x;
    decltype(compute(item)) result;
    if (item < items) result = compute(item);
    __syncthreads();
    if (item < items) write(result);
  }
  __syncthreads();
}

// Adds the outputs beyond the ends of an axis to those that they mirror. line(i) is the first cell
// of one of `lines` along that axis, and `first` the position of that cell. A barrier follows any
// change.
template <class LineStart>
__device__ void fold(const Axis& axis, const RunAxis& cut, int64_t first, int step, int lines,
                     LineStart line) {
  // Threads may share a line if no two positions beyond an end mirror the same element.
  const int sharers =
      axis.boundary == Boundary::kReplicate || cut.margin >= axis.in ? 1 : cut.margin;
#pragma unroll 1
  for (int inwards = 1; inwards >= -1; inwards -= 2) {
    const int64_t end = (inwards > 0 ? 0 : axis.in - 1) - first;
    if (!within(end, cut.length)) continue;
#pragma unroll 1
    for (int i = threadIdx.x; i < lines * sharers; i += blockDim.x) {
      auto* edge = line(i % lines) + static_cast<int>(end) * step;
#pragma unroll 1
      for (int beyond = i / lines + 1; beyond <= cut.margin; beyond += sharers) {
        edge[mirrored<true>(beyond, axis.in, axis.boundary) * inwards * step] +=
            edge[-beyond * inwards * step];
      }
    }
    __syncthreads();
  }
}

template <class Filter>
class RunBlock {
 public:
  __device__ RunBlock(const Stencil& s, const RunPlan& plan, const Filter& filter)
      : s_(s), plan_(plan), filter_(filter), tile_(s, plan) {}

  __device__ void run() const {
    tile_.tabulate();
    await_earlier_kernels();
    filter_.stage(s_, plan_);
    __syncthreads();
    tile_.load();
    __syncthreads();
    if (Filter::works_across(s_, plan_)) go_across();
    bool filters = Filter::works_down(s_, plan_);
    if constexpr (!Filter::kSlides) {
      if (plan_.x.margin > 0) {
        fold(s_.axes[kX], plan_.x, tile_.place().x, 1, plan_.planes * plan_.rows,
             [&](int i) { return tile_.cell(item_across(i)); });
      }
      if (plan_.y.margin > 0) fold_rows(std::exchange(filters, false));
    }
#pragma unroll 1
    for (int item = threadIdx.x; item < plan_.runs_down; item += blockDim.x) {
      const Item at = item_down(item);
      tile_.store(at, filters ? run_down(at) : column(at).run());
    }
  }

 private:
  using A = typename Filter::Cell;
  struct Result {
    Item at;
    Run<A> run;
  };

  __device__ Item item_across(int item) const {
    const auto [run, rest] = plan_.by_all_rows.divide(item);
    const auto [plane, row] = plan_.by_rows.divide(rest);
    return {plane, row, run * kRun<A>};
  }

  __device__ Item item_down(int item) const {
    const auto [rest, column] = plan_.by_length.divide(item);
    const auto [run, plane] = plan_.by_planes.divide(rest);
    return {plane, run * kRun<A>, column};
  }

  __device__ Line<A, false> column(Item at) const { return {tile_.cell(at), plan_.pitch}; }

  // The number of an item's run, among all those along axis `a`. One beyond the output gets any.
  __device__ int64_t run_number(Item at, int a) const {
    std::array<int64_t, 3> sizes{s_.batch.count, s_.axes[kY].out, s_.axes[kX].out};
    const TilePlace& own = tile_.place();
    Point place{own.plane + at.plane, own.y + at.row, own.x + at.column};
    if (plan_.is_line) place[kX] += std::exchange(place[kY], 0) * plan_.x.length;
    sizes[a] = ceil_div(sizes[a], kRun<A>);
    place[a] /= kRun<A>;
    return least((place[kZ] * sizes[kY] + place[kY]) * sizes[kX] + place[kX],
                 sizes[kZ] * sizes[kY] * sizes[kX] - 1);
  }

  __device__ Run<A> run_down(Item at) const {
    return filter_.down(plan_, column(at), [&] { return run_number(at, kY); });
  }

  __device__ void go_across() const {
    const auto compute = [&](int item) {
      const Item at = item_across(item);
      return Result{at, filter_.across(plan_, tile_.cell(at), [&] { return run_number(at, kX); })};
    };
    in_place(plan_.runs_across, compute, [&](const Result& result) {
#pragma unroll
      for (int first = 0; first < kRun<A>; first += kPackSize<A>) {
        Pack<A> pack;
#pragma unroll
        for (int i = 0; i < kPackSize<A>; ++i) pack[i] = result.run[first + i];
        store_shared_pack(tile_.cell(result.at) + first, pack);
      }
    });
  }

  // Folds along y. That needs the outputs in shared memory, so a pass down first leaves them there.
  __device__ void fold_rows(bool filters) const {
    const auto compute = [&](int item) {
      return Result{item_down(item), run_down(item_down(item))};
    };
    in_place(filters ? plan_.runs_down : 0, compute, [&](const Result& result) {
#pragma unroll
      for (int k = 0; k < kRun<A>; ++k) {
        if (result.at.row + k < plan_.y.length)
          tile_.cell(result.at)[k * plan_.pitch] = result.run[k];
      }
    });
    fold(s_.axes[kY], plan_.y, tile_.place().y, plan_.pitch, plan_.planes * plan_.x.length,
         [&](int i) { return tile_.cell(item_down(i)); });
  }

  const Stencil& s_;
  const RunPlan& plan_;
  const Filter& filter_;
  RunTile<A> tile_;
};

template <class Filter>
__global__ void __launch_bounds__(RunTuning::kMostThreads, 2)
    filter_runs(const __grid_constant__ Stencil s, const __grid_constant__ RunPlan plan,
                const __grid_constant__ Filter filter) {
  RunBlock<Filter>(s, plan, filter).run();
}

}  // namespace cudacourse::kernels::stencil
