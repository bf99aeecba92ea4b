// The histogram engine: sends each element's contribution to its bin.
//
// A block keeps private counters in shared memory for its share of the elements, and adds them to
// the global ones at the end. That leaves read bandwidth as the limit while the bins fit in one
// block. Four parts combine here: a walker reads, a finder picks the bin, a tally says what to add,
// and counters hold the sums. plan.cuh says who takes what.
#pragma once

#include "kernels/histogram/counters.cuh"
#include "kernels/histogram/finders.h"

namespace cudacourse::kernels::histogram {

template <class Rule>
int64_t table_bytes(const Rule& rule) {
  if constexpr (std::is_same_v<Rule, Edges>) return rule.table_bytes;
  return 0;
}

// Copies edge tables to the front of shared memory if the plan has room, and returns the ones to
// use after a barrier.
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
__global__ void __launch_bounds__(ScatterTuning::kMostThreads)
    scatter_share(const __grid_constant__ Binning binning,
                  const __grid_constant__ typename Finder::Rule rule,
                  const __grid_constant__ Plan plan, Tally tally, typename Tally::Total* totals) {
  const Seat seat(binning, plan);
  const void* tables = stage_tables(rule, plan);
  const Counters counters(binning, plan, seat, dynamic_shared<char>() + plan.staged_bytes, totals);
  __syncthreads();
  if (!seat.idle) {
    Walker::walk(binning, plan, seat, Finder({binning, rule, seat.start, tables}), tally, counters);
  }
  __syncthreads();
  counters.merge();
}

// Very short slices would be all ragged ends.
inline bool has_packs(const Binning& binning) {
  return binning.elements.is_contiguous(Binning::kX) &&
         binning.elements.count * size_of(binning.x.dtype) >= 4 * kPackBytes;
}

inline bool counts_in_packs(const Binning& binning) {
  return binning.weights.data == nullptr && has_packs(binning) &&
         fits_windows(binning.bins, sizeof(Count::Cell), ScatterTuning::kMostPackWindows);
}

// Writes every one of the binning.cells() totals.
template <class Walker, class Finder, class Tally>
cudaError_t scatter(const Binning& binning, const typename Finder::Rule& rule, Tally tally,
                    void* out, cudaStream_t stream) {
  auto* totals = static_cast<typename Tally::Total*>(out);
  constexpr bool kBatches = std::is_same_v<Walker, WalkBatches>;
  const int windows = kBatches ? ScatterTuning::kMostBatchWindows : ScatterTuning::kMostPackWindows;
  const Plan plan = make_plan(
      binning, {sizeof(typename Tally::Cell), Walker::kRound, windows, table_bytes(rule)});
  using WindowWalker =
      std::conditional_t<kBatches && std::is_same_v<Tally, Count>, CountBatches, Walker>;
  auto* kernel = scatter_share<WindowWalker, Finder, Tally, WindowCounters<Tally>>;
  if constexpr (kBatches) {
    if (plan.window_bins == 0) kernel = scatter_share<Walker, Finder, Tally, HashedCounters<Tally>>;
  }
  if (plan.window_bins == 0 || plan.shares.divisor() > 1) {
    CUDACOURSE_TRY(cudaMemsetAsync(totals, 0, binning.cells() * sizeof(*totals), stream));
  }
  return launch(kernel, plan.grid, stream, binning, rule, plan, tally, totals);
}

}  // namespace cudacourse::kernels::histogram
