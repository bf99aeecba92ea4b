// The histogram kernel: sends each element's contribution to its bin.
//
// A block keeps private counters in shared memory for its share of the elements, and adds them to
// the output at the end. That leaves read bandwidth as the limit while the bins fit in one block.
// The kernel is put together from four parts: a walker reads elements (walkers.cuh), a finder picks
// their bins (finders.h), a tally says what each adds (tallies.cuh), and counters hold the sums
// (counters.cuh). plan.h says which thread takes what.
//
// For example, to count 2^26 bytes in 256 bins, an H100 runs 132 blocks of 1,024 threads, each
// block with 32 copies of the counters. Thread 37 of block 2 is thread 2,085 of 135,168, so it
// reads the 16-byte packs 2,085, 137,253 and so on, four in a round. It counts in copy 37 % 32 = 5:
// a byte of 200 goes to word 200 * 32 + 5 of shared memory, which lies in bank 5. At the end, the
// block's thread 200 adds up the copies of bin 200, and adds that to the output with one atomic.
#pragma once

#include "kernels/common/launch.cuh"
#include "kernels/histogram/counters.cuh"
#include "kernels/histogram/finders.h"

namespace cudacourse::kernels::histogram {

template <class Rule>
int64_t table_bytes(const Rule& rule) {
  if constexpr (std::is_same_v<Rule, Edges>) return rule.table_bytes;
  return 0;
}

// Copies edge tables to the front of shared memory if the plan has room. Returns the tables to use,
// which are ready after a barrier.
template <class Rule>
__device__ const void* stage_tables(const Rule& rule, const Plan& plan) {
  if constexpr (std::is_same_v<Rule, Edges>) {
    uint4* shared = dynamic_shared<uint4>();
    for (int i = threadIdx.x; i < plan.staged_bytes / kPackBytes; i += blockDim.x) {
      shared[i] = static_cast<const uint4*>(rule.tables)[i];
    }
    return plan.staged_bytes > 0 ? shared : rule.tables;
  } else {
    return nullptr;
  }
}

template <class Walker, class Finder, class Tally, class Counters>
__global__ void __launch_bounds__(Tuning::kMostThreads)
    scatter_share(const __grid_constant__ Binning binning,
                  const __grid_constant__ typename Finder::Rule rule,
                  const __grid_constant__ Plan plan, Tally tally, typename Tally::Total* totals) {
  const Assignment own(binning, plan, blockIdx.x, threadIdx.x);
  const void* tables = stage_tables(rule, plan);
  const Counters counters(binning, plan, own, dynamic_shared<char>() + plan.staged_bytes, totals);
  __syncthreads();
  if (!own.idle) {
    Walker::walk(binning, plan, own, Finder({binning, rule, own.start, tables}), tally, counters);
  }
  __syncthreads();
  counters.merge();
}

// Writes every one of the binning.cells() totals.
template <class Walker, class Finder, class Tally>
cudaError_t scatter(const Binning& binning, const typename Finder::Rule& rule, Tally tally,
                    void* out, cudaStream_t stream) {
  auto* totals = static_cast<typename Tally::Total*>(out);
  constexpr bool kBatches = std::is_same_v<Walker, WalkBatches>;
  const Plan plan = make_plan(current_card(), binning,
                              {sizeof(typename Tally::Counter), !kBatches, table_bytes(rule)});
  using WindowWalker =
      std::conditional_t<kBatches && std::is_same_v<Tally, Count>, CountBatches, Walker>;
  auto* kernel = scatter_share<WindowWalker, Finder, Tally, WindowCounters<Tally>>;
  if constexpr (kBatches) {
    if (plan.window_bins == 0) kernel = scatter_share<Walker, Finder, Tally, HashedCounters<Tally>>;
  }
  if (plan.needs_zeros()) {
    CUDACOURSE_TRY(cudaMemsetAsync(totals, 0, binning.cells() * sizeof(*totals), stream));
  }
  return launch(kernel, plan.grid, stream, binning, rule, plan, tally, totals);
}

}  // namespace cudacourse::kernels::histogram
