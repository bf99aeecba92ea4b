// A merge sort for the codes that have been selected. No two are equal, so in a run of 16 each
// finds its place by counting those that are less. Runs are then merged in pairs, along the merge
// path: a thread makes 8 codes of the result, and a binary search tells it where in each run to
// start.
#pragma once

#include "kernels/common/pack.cuh"
#include "kernels/selection/plan.h"

namespace cudacourse::kernels::selection {

constexpr int kFirstRun = 16;

// How many codes pass a test that holds only up to some place.
template <class Code, class Test>
__device__ int count_while(const Code* codes, int count, const Test& holds) {
  int passed = 0;
  for (int step = 1 << (31 - __clz(count | 1)); step > 0; step /= 2)
    passed += passed + step <= count && holds(codes[passed + step - 1]) ? step : 0;
  return passed;
}

// The piece from `first` on. `run` is a power of two. Codes past `count` mean nothing.
template <class Code, class Index>
__device__ std::array<Code, kPiece> merged_piece(const Code* codes, Index first, Index run,
                                                 Index count) {
  const Index start = first & -(2 * run);
  const Index middle = min(start + run, count);
  const Index end = min(middle + run, count);
  // Earlier pieces take the first run up to `a`, and so the second up to `sum - a`.
  const Index sum = first + middle;
  Index a = max(start, sum - end);
  for (Index most = min(first, middle); a < most;) {
    const Index guess = (a + most) >> 1;
    if (codes[guess] < codes[sum - 1 - guess])
      a = guess + 1;
    else
      most = guess;
  }
  Index b = sum - a;
  std::array<Code, kPiece> piece;
#pragma unroll
  for (int i = 0; i < kPiece; ++i) {
    const Code of_a = a < middle ? codes[a] : ~Code{0};
    const Code of_b = b < end ? codes[b] : ~Code{0};
    const bool takes_a = of_a < of_b;
    piece[i] = takes_a ? of_a : of_b;
    a += takes_a;
    b += !takes_a;
  }
  return piece;
}

// All threads must call this, after a barrier, and it ends with one. It returns whichever of the
// two buffers in shared memory has the result. Each has room for whole pieces.
template <class Code>
__device__ const Code* block_sort(Code* codes, Code* spare, int count) {
#pragma unroll 1
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    const Code code = codes[i];
    const int start = i & -kFirstRun;
    int place = start;
    if (start + kFirstRun <= count) {
#pragma unroll
      for (int j = 0; j < kFirstRun; ++j) place += codes[start + j] < code;
    } else {
#pragma unroll 1
      for (int j = start; j < count; ++j) place += codes[j] < code;
    }
    spare[place] = code;
  }
  __syncthreads();
  for (int run = kFirstRun; run < count; run *= 2) {
    Code* const runs = spare;
    spare = codes;
    codes = runs;
#pragma unroll 1
    for (int first = kPiece * threadIdx.x; first < count; first += kPiece * blockDim.x) {
      using Packs = std::array<uint4, kPiece / kPackSize<Code>>;
      *reinterpret_cast<Packs*>(spare + first) =
          same_bits<Packs>(merged_piece(runs, first, run, count));
    }
    __syncthreads();
  }
  return spare;
}

}  // namespace cudacourse::kernels::selection
