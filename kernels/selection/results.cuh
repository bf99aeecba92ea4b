// What the kernels of a Selection share.
#pragma once

#include "kernels/common/launch.cuh"
#include "kernels/common/types.cuh"
#include "kernels/selection/plan.h"
// After the standard headers.
#include "kernels/common/assert.cuh"

namespace cudacourse::kernels::selection {

// The host cannot see levels that are on the GPU.
__device__ inline Between checked_ranks(const Selection& selection, int64_t result, int64_t nans) {
  if (selection.levels.data != nullptr) {
    const double q = selection.level<Types>(result);
    assert(0 <= q && q <= 1 && "cudacourse::quantile: q must be from 0 to 1");
  }
  return selection.ranks<Types>(result, nans);
}

// Writes one result of a line, if index_of(rank) can tell any of its ranks.
template <class Stored, class IndexOf>
__device__ void write_result(const Selection& selection, const Layout<2>::Offsets& line,
                             int64_t result, int64_t nans, const IndexOf& index_of) {
  const auto [lower, upper, weight] = checked_ranks(selection, result, nans);
  const auto index = static_cast<int64_t>(index_of(lower));
  const int64_t other = weight > 0 ? index_of(upper) : index;
  selection.write<Types, Stored>(line, result, {index, other, weight});
}

cudaError_t select_in_threads(const Selection& selection, cudaStream_t stream);
cudaError_t select_in_warps(const Selection& selection, cudaStream_t stream);
cudaError_t select_by_sorting(const Selection& selection, const Plan& plan, void* scratch,
                              cudaStream_t stream);
cudaError_t select_long_heads(const Selection& selection, const Plan& plan, void* scratch,
                              cudaStream_t stream);

}  // namespace cudacourse::kernels::selection
