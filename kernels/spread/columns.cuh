// Spreads over lines of any stride and dtype, such as the columns of a matrix.
//
// Threads along x take neighbouring lines, so that a warp's accesses coalesce. Threads along y
// share one part of those lines, and each holds up to 16 of its elements in registers, or 8 of
// float64. All of a thread's loads are in flight together, and memory bandwidth is the limit. A
// softmax takes whole lines, and combines its threads' totals through shared memory.
//
// For example, for a softmax over the 40 classes of [8, 40, 512, 512], a block is 64 x 4 threads.
// Thread (3, 2) of block 0 holds classes 2, 6, ..., 38 of pixel 3. All four threads of that pixel
// end up with its total.
#pragma once

#include "kernels/common/launch.cuh"
#include "kernels/common/opaque.cuh"
#include "kernels/spread/given.cuh"
#include "kernels/spread/plan.h"

namespace cudacourse::kernels::spread {

// A tree along y. Every thread has the result.
template <class Value, class Op>
__device__ Value all_reduce_along_y(Value total, const Op& op) {
  if (blockDim.y == 1) return total;
  Value* column = dynamic_shared<Value>() + threadIdx.x;
  column[threadIdx.y * blockDim.x] = total;
  for (unsigned half = blockDim.y / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.y >= half) continue;
    total = op(total, column[(threadIdx.y + half) * blockDim.x]);
    column[threadIdx.y * blockDim.x] = total;
  }
  __syncthreads();
  return column[0];
}

// `count` elements from `offset` on, `step` apart.
template <class A, size_t kDepth>
__device__ void load_column(Input in, int64_t offset, int64_t step, int count,
                            std::array<A, kDepth>& values) {
  Types::all(in.dtype, [&]<class T>() {
    const T* from = static_cast<const T*>(in.data) + offset;
    T stored[kDepth]{};
#pragma unroll
    for (int k = 0; k < kDepth; ++k, from = opaque(from + step)) {
      __builtin_assume(__isGlobal(from));
      if (k < count) stored[k] = *from;
    }
#pragma unroll
    for (int k = 0; k < kDepth; ++k) values[k] = cast<A>(stored[k]);
  });
}

template <class A, size_t kDepth>
__device__ void store_column(Output out, int64_t offset, int64_t step, int count,
                             const std::array<A, kDepth>& values) {
  Types::floats(out.dtype, [&]<class T>() {
    T* to = static_cast<T*>(out.data) + offset;
#pragma unroll
    for (int k = 0; k < kDepth; ++k, to = opaque(to + step)) {
      __builtin_assume(__isGlobal(to));
      if (k < count) *to = cast<T>(values[k]);
    }
  });
}

template <class Op, int kDepth>
__global__ void __launch_bounds__(kMostColumnThreads)
    spread_columns(const __grid_constant__ Spread spread, const __grid_constant__ Plan plan,
                   Op op) {
  using A = typename Op::Element;
  const Part part = plan.column_part(spread, blockIdx.x, threadIdx.x);
  const Spread::Offsets at = spread.lines.offsets(part.line);
  const int gap = blockDim.y;  // a power of two
  const int count = ((part.length - static_cast<int>(threadIdx.y) - 1) >> (__ffs(gap) - 1)) + 1;
  const int64_t first = part.first + threadIdx.y;
  const auto offset = [&](int n) { return at[n] + first * spread.strides[n]; };

  const Given<A> given{spread, at, part.first};
  const bool is_wanted = op.wants(given), reduces = kCanReduce<Op> && spread.reduces;
  typename Op::Line line{};
  if (!reduces) line = op.line(given);
  reduce::RegisterBatch<A, kDepth, Op::kInputs> batch;
#pragma unroll
  for (int n = 0; n < Op::kInputs; ++n)
    load_column(spread.in[n], offset(n), gap * spread.strides[n], is_wanted ? count : 0,
                batch.values[n]);

  if constexpr (kCanReduce<Op>) {
    if (reduces) {
      const auto reduction = op.reduction();
#pragma unroll
      for (int k = 0; k < kDepth; ++k) batch.values[0][k] = k < count ? batch.at(k) : Op::padding();
      line = op.line_of(all_reduce_along_y(reduction.of(batch, nullptr), reduction));
    }
  }

  std::array<A, kDepth> results;
#pragma unroll
  for (int k = 0; k < kDepth; ++k) {
    std::array<A, Op::kInputs> inputs;
#pragma unroll
    for (int n = 0; n < Op::kInputs; ++n) inputs[n] = batch.at(k, n);
    results[k] = is_wanted ? op.at(line, inputs, threadIdx.y + k * gap) : 0;
  }
  store_column(spread.out, offset(Spread::kOut), gap * spread.strides[Spread::kOut], count,
               results);
}

}  // namespace cudacourse::kernels::spread
