// A block's histogram, and the search for the bucket that a rank falls in. A rank is the weight of
// all the codes before one. If each weighs 1, that is its place in order.
#pragma once

#include "kernels/common/block.cuh"
#include "kernels/common/functors.h"
#include "kernels/selection/source.cuh"

namespace cudacourse::kernels::selection {

// Each thread adds its codes to the counters through one of these two, and ends with `flush`.
struct Counting {
  using Weight = uint32_t;
  __device__ void add(Weight* counter, auto /*code*/) const { atomicAdd(counter, 1); }
  __device__ void flush() const {}
};

// Shared memory has no atomic sum of 64 bits, so this carries by hand. Lanes that add to one
// counter take turns, so it first adds up a run of codes that fall in the same.
template <class Weigh>
struct Weighing {
  using Weight = uint64_t;

  __device__ void add(Weight* counter, auto code) {
    if (counter != last) flush();
    last = counter;
    run += weigh(code);
  }

  __device__ void flush() {
    if (run == 0) return;
    auto* words = reinterpret_cast<uint32_t*>(last);
    const auto low = static_cast<uint32_t>(run);
    const uint32_t high = (run >> 32) + (atomicAdd(words, low) + low < low);
    if (high != 0) atomicAdd(words + 1, high);
    run = 0;
  }

  Weigh weigh;
  Weight* last = nullptr;
  Weight run = 0;
};

struct One {
  __device__ int operator()(auto /*code*/) const { return 1; }
};

// The one of those that counts codes, in counters of that type.
template <class Weight>
using Counter = std::conditional_t<sizeof(Weight) == 4, Counting, Weighing<One>>;

template <class Weight>
struct Bucket {
  int digit;
  Weight rank;    // within it
  Weight weight;  // of all of it
};

// The counters are divided evenly among the stage's slots, one for each rank that is followed.
template <class Weight>
class Buckets {
  static constexpr int kEach = kCounterBytes / sizeof(Weight);  // these two of a thread
  static constexpr int kPacks = kCounterBytes / kPackBytes;

 public:
  __device__ explicit Buckets(const Stage& stage) : before_(shared_at<Weight>(stage.sums_at)) {}

  static __device__ Weight* counters() { return shared_at<Weight>(0); }
  static __device__ int size() { return kEach * blockDim.x; }
  static __device__ int bits(int slots = 1) { return __clz(slots) - __clz(size()); }

  // A barrier must follow.
  static __device__ void clear() {
#pragma unroll
    for (int i = 0; i < kPacks; ++i) shared_at<uint4>(0)[i * blockDim.x + threadIdx.x] = {};
  }

  // Prepares for `find`, and returns the total. All threads must call this, and it ends with a
  // barrier. Lanes start at different counters of their own, and so in different banks.
  __device__ Weight scan() const {
    Weight own = 0;
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      const int pack = threadIdx.x * kPacks + (i + threadIdx.x / 2) % kPacks;
      for (const Weight each : load_shared_pack(counters() + pack * kPackSize<Weight>).values)
        own += each;
    }
    const auto [before, total] = block_scan(own, Sum<Weight>{}, blockDim.x);
    before_[threadIdx.x] = before;
    __syncthreads();
    return total;
  }

  // A binary search finds the thread whose counters have that rank, and a walk the counter.
  __device__ Bucket<Weight> find(Weight rank, int slot = 0, int slots = 1) const {
    const int threads = blockDim.x >> (__ffs(slots) - 1);
    int thread = slot * threads;
    rank += before_[thread];
    for (int step = threads / 2; step > 0; step /= 2)
      thread += before_[thread + step] <= rank ? step : 0;
    rank -= before_[thread];
    int counter = thread * kEach;
    for (; counters()[counter] <= rank; ++counter) rank -= counters()[counter];
    return {counter - slot * threads * kEach, rank, counters()[counter]};
  }

 private:
  Weight* before_;  // the total of the earlier threads' counters
};

}  // namespace cudacourse::kernels::selection
