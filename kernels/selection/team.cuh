// The blocks that share a long line. They add up their histograms in global memory, wait for each
// other, and all read the sums back. So each comes to the same decision, and none has to tell the
// others. The launch is cooperative: all the blocks run at once, and the wait cannot deadlock.
//
// Three histograms take turns. While one is added to, a slow block may still read the one before,
// and the one after is cleared.
#pragma once

#include <cuda/atomic>

#include "kernels/common/launch.cuh"
#include "kernels/selection/plan.h"

namespace cudacourse::kernels::selection {

// What the first pass learns beside its histogram.
struct Census {
  unsigned long long nans;
  int open_bits;  // the last bits of the codes, past those that they all share
};

// All threads must make each call. A block that is alone does nothing.
class Team {
 public:
  Team() = default;
  __device__ Team(const Stage& stage, void* scratch) : blocks_(stage.blocks), part_(stage.part()) {
    const int64_t each = kTallyBytes + kCounterBytes * blockDim.x;
    memory_ = static_cast<char*>(scratch) + stage.task() * each;
    turn_bytes_ = stage.tasks * each;
  }

  // The counters and any census are in shared memory, and are complete. So are their sums
  // afterwards.
  template <class Weight>
  __device__ void add_up(Weight* counters, Census* census = nullptr) {
    constexpr int kPacks = kCounterBytes / kPackBytes;
    if (blocks_ == 1) return;
    Weight* sums = histogram<Weight>(turn_);
#pragma unroll
    for (int j = 0; j < kCounterBytes / sizeof(Weight); ++j) {
      const int i = j * blockDim.x + threadIdx.x;
      if (counters[i] != 0) on_device(sums[i]).fetch_add(counters[i], cuda::memory_order_relaxed);
    }
    for (int i = part_ * blockDim.x + threadIdx.x; i < kPacks * blockDim.x;
         i += blocks_ * blockDim.x)
      histogram<uint4>(turn_ + 1)[i] = {};
    if (census != nullptr && threadIdx.x == 0) {
      atomicAdd(&tally().census.nans, census->nans);
      atomicMax(&tally().census.open_bits, census->open_bits);
    }
    wait_for_all();
    uint4 packs[kPacks];
    for (int j = 0; j < kPacks; ++j)
      packs[j] = __ldcg(reinterpret_cast<uint4*>(sums) + j * blockDim.x + threadIdx.x);
    if (census != nullptr && threadIdx.x == 0)
      *census = {__ldcg(&tally().census.nans), __ldcg(&tally().census.open_bits)};
    for (int j = 0; j < kPacks; ++j)
      reinterpret_cast<uint4*>(counters)[j * blockDim.x + threadIdx.x] = packs[j];
    __syncthreads();
  }

  // The team's last step. Each block brings some codes in shared memory, and gets those of all.
  // They must fit a histogram.
  template <class Code>
  __device__ int pool(Code* codes, int count) {
    __shared__ int start;
    if (blocks_ == 1) return count;
    Code* all = histogram<Code>(turn_);
    if (threadIdx.x == 0 && count > 0) start = reserve(count);
    __syncthreads();
    for (int i = threadIdx.x; i < count; i += blockDim.x) all[start + i] = codes[i];
    wait_for_all();
    count = __ldcg(&tally().reserved);
    for (int i = threadIdx.x; i < count; i += blockDim.x) codes[i] = all[i];
    __syncthreads();
    return count;
  }

  // For one thread of each block: where that many of the team's results may go.
  __device__ int64_t reserve(int64_t count) const {
    return blocks_ == 1 ? 0 : atomicAdd(&tally().reserved, count);
  }

 private:
  struct Tally {
    Census census;
    unsigned long long reserved;
    unsigned arrivals;
  };
  static_assert(sizeof(Tally) <= kTallyBytes);

  template <class T>
  static __device__ cuda::atomic_ref<T, cuda::thread_scope_device> on_device(T& value) {
    return cuda::atomic_ref<T, cuda::thread_scope_device>(value);
  }

  __device__ Tally& tally() const { return *reinterpret_cast<Tally*>(memory_); }

  template <class Weight>
  __device__ Weight* histogram(unsigned turn) const {
    return reinterpret_cast<Weight*>(memory_ + turn % 3 * turn_bytes_ + kTallyBytes);
  }

  __device__ void wait_for_all() {
    ++turn_;
    __syncthreads();
    if (threadIdx.x == 0) {
      const auto arrivals = on_device(tally().arrivals);
      arrivals.fetch_add(1, cuda::memory_order_release);
      while (arrivals.load(cuda::memory_order_acquire) < turn_ * blocks_) {
      }
    }
    __syncthreads();
  }

  unsigned blocks_ = 1;
  unsigned part_ = 0;
  unsigned turn_ = 0;
  char* memory_ = nullptr;
  int64_t turn_bytes_ = 0;
};

}  // namespace cudacourse::kernels::selection
