// Copies a strided line to shared memory, so that its passes read global memory once.
//
// Memory comes in sectors of 32 bytes, and a block that reads a column alone uses one element of
// each. So from Hopper on, a cluster of 8 blocks takes 8 neighbouring lines. Each block reads an
// eighth of all of them, with neighbouring lanes at neighbouring lines, and stores it to the
// others' memory.
#pragma once

#include <cooperative_groups.h>

#include "kernels/common/pack.cuh"
#include "kernels/selection/plan.h"

namespace cudacourse::kernels::selection {

// All threads of the cluster must call this. It returns `copy`, which has room for whole packs.
template <class Stored, class OffsetOf>
__device__ const Stored* copy_line(const Lines& lines, const Stage& stage, Stored* copy,
                                   const OffsetOf& offset_of) {
  constexpr int kSize = kPackSize<Stored>;
  int64_t task = stage.task();
  Stored* to = copy;
  int first = threadIdx.x;
#if __CUDA_ARCH__ >= 900
  const auto cluster = cooperative_groups::this_cluster();
  if (stage.grid.cluster > 1) {
    const int line = threadIdx.x % kNeighbours;
    task = least(stage.first_task + blockIdx.x - cluster.block_rank() + line, stage.tasks - 1);
    to = cluster.map_shared_rank(copy, line);
    first = (cluster.block_rank() * blockDim.x + threadIdx.x) / kNeighbours;
    cluster.sync();  // a block must have started before its memory is written
  }
#endif
  const Stored* from = static_cast<const Stored*>(lines.x.data) + offset_of(task);
  const auto last = static_cast<int>(lines.length()) - 1;
  if (lines.along.rank == 1) {
    constexpr int kAhead = 16 / kSize;
    const int64_t stride = lines.along.strides[0][0];
#pragma unroll 1
    for (int start = first * kSize; start <= last; start += kAhead * blockDim.x * kSize) {
      Pack<Stored> packs[kAhead];
#pragma unroll
      for (int i = 0; i < kAhead * kSize; ++i) {
        const unsigned index = min(start + i / kSize * blockDim.x * kSize + i % kSize, last);
        packs[i / kSize][i % kSize] = from[index * stride];
      }
#pragma unroll
      for (int j = 0; j < kAhead; ++j) {
        if (const int index = start + j * blockDim.x * kSize; index <= last)
          *reinterpret_cast<uint4*>(to + index) = same_bits<uint4>(packs[j]);
      }
    }
  } else {
#pragma unroll 4
    for (int i = first; i <= last; i += blockDim.x) to[i] = from[lines.offset(i)];
  }
#if __CUDA_ARCH__ >= 900
  if (stage.grid.cluster > 1) cluster.sync();
#endif
  __syncthreads();
  return copy;
}

}  // namespace cudacourse::kernels::selection
