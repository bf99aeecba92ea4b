// The reverse of scatter.cuh: each element receives something from its bin (see takes.h). Threads
// divide the elements in the same way, and memory bandwidth is the limit.
#pragma once

#include "kernels/histogram/scatter.cuh"
#include "kernels/histogram/takes.h"

namespace cudacourse::kernels::histogram {

template <class Finder, class Take, class T>
__global__ void __launch_bounds__(Tuning::kMostThreads)
    gather_share(const __grid_constant__ Binning binning,
                 const __grid_constant__ typename Finder::Rule rule,
                 const __grid_constant__ Plan plan, Take take, T* out) {
  const Assignment own(binning, plan, blockIdx.x, threadIdx.x);
  const void* tables = stage_tables(rule, plan);
  __syncthreads();
  if (own.idle) return;
  const Finder finder({binning, rule, own.start, tables});
  for (int64_t b = own.thread; b < plan.batching.count; b += own.threads) {
    const Batch batch(binning, plan.batching, own.start, b);
    const auto bins = finder.find(batch);
    Batch::Of<T> taken;
#pragma unroll
    for (int k = 0; k < Batch::size(); ++k) taken[k] = take(binning, own.start, bins[k]);
#pragma unroll
    for (int k = 0; k < Batch::size(); ++k) {
      if (batch.has(k)) out[batch.offset(Binning::kBeside, k)] = taken[k];
    }
  }
}

template <class Finder, class Take, class T>
cudaError_t gather(const Binning& binning, const typename Finder::Rule& rule, Take take, T* out,
                   cudaStream_t stream) {
  const Plan plan = make_plan(current_card(), binning, {.table_bytes = table_bytes(rule)});
  return launch(gather_share<Finder, Take, T>, plan.grid, stream, binning, rule, plan, take, out);
}

}  // namespace cudacourse::kernels::histogram
