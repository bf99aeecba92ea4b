// A reduction across a cluster: up to 8 blocks that run at the same time, from Hopper on, and can
// write to each other's shared memory.
//
// Each block sends its total to all the others, and waits on a barrier in its own shared memory
// that counts the bytes as they arrive. That needs no fence, unlike a barrier for the whole
// cluster. No block can exit while a total is on its way to it.
#pragma once

#include <cooperative_groups.h>

#include <cuda/ptx>

#include "kernels/common/warp.cuh"
#include "kernels/spread/plan.h"

namespace cudacourse::kernels::spread {

__device__ inline uint64_t* arrivals() {
  __shared__ uint64_t barrier;
  return &barrier;
}

// Says that this block is ready to receive. All its threads must call this, and then pass a
// __syncthreads() before they reduce.
__device__ inline void join_cluster() {
#if __CUDA_ARCH__ >= 900
  if (threadIdx.x == 0) {
    cuda::ptx::mbarrier_init(arrivals(), 1);
    cuda::ptx::fence_mbarrier_init(cuda::ptx::sem_release, cuda::ptx::scope_cluster);
  }
  cuda::ptx::barrier_cluster_arrive(cuda::ptx::sem_relaxed);
#endif
}

// All threads must call this with their block's total, once. Each gets the same result.
template <class Value, class Op>
__device__ Value cluster_all_reduce(Value total, const Op& op, int blocks) {
#if __CUDA_ARCH__ >= 900
  namespace ptx = cuda::ptx;
  using Words = std::array<uint32_t, sizeof(Value) / sizeof(uint32_t)>;
  __shared__ Words totals[kMostParts];
  const auto cluster = cooperative_groups::this_cluster();
  ptx::barrier_cluster_wait();
  if (threadIdx.x == 0) {
    ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, arrivals(),
                                   blocks * sizeof(Value));
  }
  if (const int receiver = threadIdx.x; receiver < blocks) {
    uint32_t* to = cluster.map_shared_rank(totals[cluster.block_rank()].data(), receiver);
    for (const uint32_t word : std::bit_cast<Words>(total))
      ptx::st_async(to++, word, cluster.map_shared_rank(arrivals(), receiver));
  }
  while (!ptx::mbarrier_try_wait_parity(arrivals(), 0)) {
  }
  const Words own = totals[lane_id() & (blocks - 1)];
  total = shuffle_from(warp_reduce(std::bit_cast<Value>(own), op, blocks), 0);
#endif
  return total;
}

}  // namespace cudacourse::kernels::spread
