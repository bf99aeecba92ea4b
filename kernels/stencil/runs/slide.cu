// The kernel of kernel.cuh, for sliding windows.
//
// The middle that a long window skips is a row of whole runs. So the middles are a sliding window
// again, over the totals of those runs: the same problem at a sixteenth of the size.
#include "kernels/stencil/runs/kernel.cuh"

namespace cudacourse::kernels::stencil {
namespace {

// The problem of the middles, which is yet to be given its memory.
struct Middles {
  Stencil s;
  int axis;
  int64_t totals;
  int64_t count;

  Middles(const Stencil& whole, RunCells cells)
      : axis(cells.skipped(whole.axes[kX].window) > 0 ? kX : kY) {
    const int64_t window = cells.skipped(whole.axes[axis].window) / cells.run();
    const int64_t runs = ceil_div(whole.axes[axis].out, cells.run());
    s.axes = whole.axes;
    s.axes[axis] = {runs + window - 1, runs, window, 0, Boundary::kValid};
    s.compute = s.out_dtype = whole.compute;
    s.fields[Stencil::kInput] = {nullptr, s.compute, {0, s.axes[kX].in, 1}};
    s.batch.count = whole.batch.count;
    s.batch.sizes[0] = Divider(s.batch.count);
    s.batch.strides[0][Stencil::kInput] = s.axes[kY].in * s.axes[kX].in;
    s.out_pitch = s.axes[kX].out;
    totals = s.batch.count * s.axes[kY].in * s.axes[kX].in;
    count = s.batch.count * s.axes[kY].out * s.axes[kX].out;
  }
};

// A thread for each total. Along axis `a`, number i is of the run that follows output run i's
// first.
template <class Op>
__global__ void total_runs(const __grid_constant__ Stencil s, int a, Divider rows, Divider columns,
                           int64_t count, typename Op::Value* totals) {
  using A = typename Op::Value;
  int64_t plane = global_thread();
  if (plane >= count) return;
  const int64_t x = columns.divmod(plane), y = rows.divmod(plane);
  const Field& input = s.fields[Stencil::kInput];
  const int64_t start = s.batch.offsets(plane)[Stencil::kInput] +
                        (a == kX ? y * input.strides[kY] : x * input.strides[kX]);
  const int64_t first = ((a == kX ? x : y) + 1) * kRun<A> - s.axes[a].origin;
  await_earlier_kernels();
  with_stored_cells<Types, A>(input.dtype, [&]<class T>() {
    const T* line = static_cast<const T*>(input.data) + start;
    Run<A> cells;
    if (first >= 0 && first + kRun<A> <= s.axes[a].in) {
#pragma unroll
      for (int k = 0; k < kRun<A>; ++k) cells[k] = cast<A>(line[(first + k) * input.strides[a]]);
    } else {
#pragma unroll
      for (int k = 0; k < kRun<A>; ++k) {
        const int64_t i = s.axes[a].resolve(first + k);
        cells[k] = i == kOutside ? fill_cell<A>(s) : cast<A>(line[i * input.strides[a]]);
      }
    }
#pragma unroll
    for (int apart = 1; apart < kRun<A>; apart *= 2) {
#pragma unroll
      for (int k = 0; k < kRun<A>; k += 2 * apart) cells[k] = Op{}(cells[k], cells[k + apart]);
    }
    totals[global_thread()] = cells[0];
  });
}

bool skips(const Stencil& s, RunCells cells) {
  return cells.skipped(std::max(s.axes[kY].window, s.axes[kX].window)) > 0;
}

template <class Op, class A = typename Op::Value>
cudaError_t slide_with(const Stencil& stencil, A* scratch, cudaStream_t stream) {
  constexpr RunCells kCells{sizeof(A)};
  const Stencil s = with_rows(stencil);
  Slide<Op> filter;
  if (skips(s, kCells)) {
    Middles middles(s, kCells);
    const Grid each = thread_for_each(middles.totals);
    CUDACOURSE_TRY(launch(total_runs<Op>, dependent_launch(each.blocks, each.threads.x), stream, s,
                          middles.axis, Divider(middles.s.axes[kY].in),
                          Divider(middles.s.axes[kX].in), middles.totals, scratch));
    middles.s.fields[Stencil::kInput].data = scratch;
    middles.s.out = scratch + middles.totals;
    filter.middles = scratch + middles.totals;
    CUDACOURSE_TRY(slide_with<Op>(middles.s, scratch + middles.totals + middles.count, stream));
  }
  const RunPlan plan = plan_runs(s, kCells, schedule_runs(s, kCells, current_card())->core);
  return launch(filter_runs<Slide<Op>>, plan.grid, stream, s, plan, filter);
}

}  // namespace

size_t slide_scratch_bytes(const Stencil& s, Combine combine) {
  const RunCells cells{cell_bytes(s, combine)};
  if (!skips(s, cells)) return 0;
  const Middles middles(s, cells);
  return (middles.totals + middles.count) * cells.bytes + slide_scratch_bytes(middles.s, combine);
}

cudaError_t slide(const Stencil& s, Combine combine, void* scratch, cudaStream_t stream) {
  return with_combiner(s, combine, [&]<class Op>(Op /*op*/) {
    return slide_with<Op>(s, static_cast<typename Op::Value*>(scratch), stream);
  });
}

}  // namespace cudacourse::kernels::stencil
