// A quick bound for a short head. If k threads each have a code at or below some bound, so do the
// first k codes of the line. The k-th least of the threads' minima is such a bound, and few other
// codes pass it: about 55 for the first 50 of any random line, with 256 threads.
//
// Each warp takes an equal share of k instead, which lets through about twice as many, and needs no
// more than a few minima of a warp.
#pragma once

#include "kernels/common/block.cuh"
#include "kernels/selection/source.cuh"

namespace cudacourse::kernels::selection {

template <class Code, bool kIsLeast>
struct CodeExtreme {
  __device__ Code operator()(Code a, Code b) const { return (a < b) == kIsLeast ? a : b; }
};

// Every lane has the result. From Ampere on, one instruction settles each word.
template <class Code>
__device__ Code warp_least(Code code) {
#if __CUDA_ARCH__ >= 800
  Code least = 0;
  bool is_level = true;
#pragma unroll
  for (int shift = 8 * sizeof(Code) - 32; shift >= 0; shift -= 32) {
    const auto word = static_cast<uint32_t>(code >> shift);
    const uint32_t best = __reduce_min_sync(kAllLanes, is_level ? word : ~0U);
    is_level = is_level && word == best;
    least |= Code{best} << shift;
  }
  return least;
#else
  return shuffle_from(warp_reduce(code, CodeExtreme<Code, true>{}), 0);
#endif
}

template <class Source>
__device__ auto least_of_thread(const Source& source) {
  auto own = ~typename Source::Code{0};
  source.for_each([&](auto code) { own = code < own ? code : own; });
  return own;
}

// Whether the bound is likely to be tight.
__device__ inline bool suits_minima(int64_t k) {
  return 2 * k <= blockDim.x;
}

// All threads must call this, with their least codes. It takes the place of the histogram.
template <class Code>
__device__ Code bound_from_minima(Code own, int k) {
  const int warps = blockDim.x / kWarpSize;
  if (warps > 1) {
    // In a sorted line the first threads have all the best. This deals them out to the warps.
    shared_at<Code>(0)[threadIdx.x] = own;
    __syncthreads();
    own = shared_at<Code>(0)[lane_id() * warps + threadIdx.x / kWarpSize];
  }
  Code bound = 0;
  for (int covered = 0; covered < k; covered += warps) {
    bound = warp_least(own);
    if (own == bound) own = ~Code{0};
  }
  return warps > 1 ? block_all_reduce(bound, CodeExtreme<Code, false>{}, blockDim.x) : bound;
}

}  // namespace cudacourse::kernels::selection
