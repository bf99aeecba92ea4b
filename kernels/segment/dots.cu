// The dot products of pairs of rows, which is the gradient of a reduction's weights.
//
// A group of threads takes a pair. Thread t has packs t, t + threads and so on of both rows,
// counted from their starts, so the order of the sum does not depend on the alignment. The limit is
// the bandwidth of gathered rows.
#include "kernels/common/block.cuh"
#include "kernels/common/launch.cuh"
#include "kernels/common/pack.cuh"
#include "kernels/common/types.cuh"
#include "kernels/segment/segment.h"

namespace cudacourse::kernels::segment {
namespace {

constexpr int kThreads = 256;
constexpr int kPacksForThread = 2;  // at least, if the row has that many

template <class T>
__device__ Acc<T> dot_of_packs(const RowDots& dots, const T* first, const T* second,
                               int64_t column) {
  using A = Acc<T>;
  constexpr int kSize = kPackSize<T>;
  const int64_t left = dots.columns.count - column;
  const bool are_aligned = misalignment(first) == 0 && misalignment(second) == 0;
  const bool can_fetch = dots.columns.rank == 1 && dots.columns.strides[0][0] == 1 &&
                         dots.columns.strides[0][1] == 1 && left >= (are_aligned ? 1 : 2) * kSize;
  Pack<T> a, b;
  if (can_fetch) {
    Fetch<T, false> fetches[2];
    fetches[0].start(first + column);
    fetches[1].start(second + column);
    a = fetches[0].get();
    b = fetches[1].get();
  } else {
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      const auto at = dots.columns.offsets(column + least(i, left - 1));
      a[i] = i < left ? first[at[0]] : T{};
      b[i] = second[at[1]];
    }
  }
  A sum = 0;
#pragma unroll
  for (int i = 0; i < kSize; ++i) sum += chained(cast<A>(a[i]), cast<A>(b[i]));
  return sum;
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    dot_pairs(const __grid_constant__ RowDots dots, int threads) {
  const int64_t pair = global_thread() >> (__ffs(threads) - 1);
  const int own = threadIdx.x & (threads - 1);
  const bool exists = pair < dots.index[0].count;
  await_earlier_kernels();
  Acc<T> sum = 0;
  if (const auto at = dots.locate(exists ? pair : 0); exists && at[0] >= 0) {
    const T* first = static_cast<const T*>(dots.in[0]) + at[0];
    const T* second = static_cast<const T*>(dots.in[1]) + at[1];
    for (int64_t c = own * kPackSize<T>; c < dots.columns.count; c += threads * kPackSize<T>) {
      sum += dot_of_packs(dots, first, second, c);
    }
  }
  sum = block_reduce(sum, Sum<Acc<T>>{}, threads);
  if (exists && own == 0) static_cast<Acc<T>*>(dots.out)[pair] = sum;
}

}  // namespace

cudaError_t dot_rows(const RowDots& dots, cudaStream_t stream) {
  return Types::floats(dots.dtype, [&]<class T>() {
    const int threads =
        round_up_bits(ceil_div(dots.columns.count, kPacksForThread * kPackSize<T>), kThreads);
    const int64_t blocks = ceil_div(dots.index[0].count, kThreads / threads);
    return launch(dot_pairs<T>, dependent_launch(blocks, kThreads), stream, dots, threads);
  });
}

}  // namespace cudacourse::kernels::segment
