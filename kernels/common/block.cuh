// Reductions and scans across a one-dimensional block: warps first, then one value from each warp.
// All threads must make each call, and must pass a barrier before they make the same call again.
#pragma once

#include "kernels/common/warp.cuh"

namespace cudacourse::kernels {

// Reduces each aligned group of `threads` threads, a power of two. A group's first thread has its
// result.
template <class T, class Op>
__device__ T block_reduce(T value, Op op, int threads) {
  if (threads <= kWarpSize) return warp_reduce(value, op, threads);

  __shared__ T totals[kWarpSize];
  const int warp = threadIdx.x / kWarpSize;
  const int warps = threads / kWarpSize;
  value = warp_reduce(value, op);
  if (lane_id() == 0) totals[warp] = value;
  __syncthreads();
  return warp_reduce(totals[(warp & -warps) + (lane_id() & (warps - 1))], op, warps);
}

// The same, but every thread has its group's result.
template <class T, class Op>
__device__ T block_all_reduce(T value, Op op, int threads) {
  return shuffle_from(block_reduce(value, op, threads), lane_id() & -threads);
}

// Scans each such group. Every thread has its result.
template <class T, class Op>
__device__ Prefix<T> block_scan(T value, Op op, int threads) {
  if (threads <= kWarpSize) return warp_scan(value, op, threads);

  __shared__ T totals[kWarpSize];
  const int warp = threadIdx.x / kWarpSize;
  const int warps = threads / kWarpSize;
  const Prefix<T> lanes = warp_scan(value, op);
  if (lane_id() == 0) totals[warp] = lanes.total;
  __syncthreads();
  const Prefix<T> group = warp_scan(totals[(warp & -warps) + (lane_id() & (warps - 1))], op, warps);
  return {op(shuffle_from(group.before, warp), lanes.before), group.total};
}

}  // namespace cudacourse::kernels
