// The core of every compaction: from a tile's marks to the list of what it keeps.
//
// A block takes one tile, and each thread one word of marks. A block scan of the bit counts tells
// each thread where in the list its set bits go. After that the threads divide the list, not the
// tile, so every lane has work at any density and neighbouring lanes write neighbouring outputs.
#pragma once

#include "kernels/common/block.cuh"
#include "kernels/common/functors.h"
#include "kernels/common/launch.cuh"
#include "kernels/common/opaque.cuh"
#include "kernels/compact/compact.h"

namespace cudacourse::kernels::compact {

constexpr int kTileThreads = Marks::kWordsPerTile;

// Where this block's tile lies, among all elements and among the kept ones.
__device__ inline int64_t first_index() {
  return int64_t{blockIdx.x} * Marks::kTile;
}

__device__ inline int64_t first_rank(const Marks& marks) {
  return marks.starts[blockIdx.x];
}

// This thread's word of marks, and how many marks the tile has before it and in all. All threads of
// the block must construct it.
struct OwnWord {
  uint32_t bits;
  Prefix<int> ranks;

  __device__ explicit OwnWord(const Marks& marks) : bits(marks.words[global_thread()]) {
    ranks = block_scan(__popc(bits), Sum<int>{}, kTileThreads);
  }
};

// Where in the tile its kept elements lie, in order. All threads of the block must construct it.
class KeptList {
 public:
  static constexpr size_t kSharedBytes = Marks::kTile * sizeof(uint16_t);

  __device__ explicit KeptList(const Marks& marks) {
    auto [bits, ranks] = OwnWord(marks);
    count_ = ranks.total;
    for (int rank = ranks.before + __popc(bits); bits != 0;) {
      const int top = 31 - __clz(bits);
      entry(--rank) = 32 * threadIdx.x + top;
      bits ^= 1U << top;
    }
    __syncthreads();
  }

  __device__ int count() const { return count_; }
  __device__ unsigned operator[](unsigned rank) const { return entry(rank); }

 private:
  // Under a dense or regular mask, neighbouring lanes write a power of two apart. An XOR swizzle
  // puts those entries in different banks.
  static __device__ uint16_t& entry(unsigned rank) {
    return dynamic_shared<uint16_t>()[rank ^ (rank >> 5 & 0x3e)];
  }

  int count_;
};

// The block sets out[i] = value(i) for each i below `count`, with kBatch loads in flight for each
// thread. A warp's stores start on a multiple of 32 elements.
template <int kBatch, class T, class Value>
__device__ void fill(T* out, int count, Value value) {
  if (count <= 0) return;
  const int lead = reinterpret_cast<uintptr_t>(out) / sizeof(T) % kWarpSize;
#pragma unroll 1
  for (int at = static_cast<int>(threadIdx.x) - lead; at < count; at += kBatch * kTileThreads) {
    // To load the last value again costs less than a branch around each load.
    T values[kBatch];
#pragma unroll
    for (int k = 0; k < kBatch; ++k) {
      values[k] = value(opaque(umin(at + k * kTileThreads, count - 1)));
    }
#pragma unroll
    for (int k = 0; k < kBatch; ++k) {
      const int i = at + k * kTileThreads;
      if (static_cast<unsigned>(i) < static_cast<unsigned>(count))
        (out + at)[k * kTileThreads] = values[k];
    }
  }
}

}  // namespace cudacourse::kernels::compact
