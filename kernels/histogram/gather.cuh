// The engine turned round: each element gets something for its bin. Threads divide the elements as
// they do to scatter them, and memory bandwidth is the limit.
#pragma once

#include "kernels/histogram/scatter.cuh"
#include "kernels/histogram/takes.h"

namespace cudacourse::kernels::histogram {

template <class Finder, class Take, class T>
__global__ void __launch_bounds__(ScatterTuning::kMostThreads)
    gather_share(const __grid_constant__ Binning binning,
                 const __grid_constant__ typename Finder::Rule rule,
                 const __grid_constant__ Plan plan, Take take, T* out) {
  const Seat seat(binning, plan);
  const void* tables = stage_tables(rule, plan);
  __syncthreads();
  if (seat.idle) return;
  const Finder finder({binning, rule, seat.start, tables});
  for (int64_t b = seat.thread; b < plan.batching.count; b += seat.threads) {
    const Batch batch(binning, plan.batching, seat.start, b);
    const auto bins = finder.find(batch);
    Batch::Of<T> taken;
#pragma unroll
    for (int k = 0; k < Batch::size(); ++k) taken[k] = take(binning, seat.start, bins[k]);
#pragma unroll
    for (int k = 0; k < Batch::size(); ++k) {
      if (batch.has(k)) out[batch.offset(Binning::kBeside, k)] = taken[k];
    }
  }
}

template <class Finder, class Take, class T>
cudaError_t gather(const Binning& binning, const typename Finder::Rule& rule, Take take, T* out,
                   cudaStream_t stream) {
  const Plan plan =
      make_plan(binning, {.round = ScatterTuning::kBatch, .table_bytes = table_bytes(rule)});
  return launch(gather_share<Finder, Take, T>, plan.grid, stream, binning, rule, plan, take, out);
}

}  // namespace cudacourse::kernels::histogram
