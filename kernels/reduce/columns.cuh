// Reduces lines of any stride and dtype, such as the columns of a matrix.
//
// Threads along x take neighbouring lines, so that a warp's loads coalesce. Threads along y share
// one tile of those lines, and combine their totals through shared memory. The fewer the lines, the
// narrower and taller the block. Each thread needs about 64 bytes in flight to reach read
// bandwidth, so it takes four lines, a quad, where they lie side by side.
//
// For example, to sum the columns of a 4,096 x 1,024 matrix of floats, a block is 32 x 8 threads
// and a tile is 256 rows. Block 9 takes columns 128 to 255 of rows 256 to 511. Its thread (3, 2)
// takes columns 140 to 143 of rows 258, 266, ..., 506, eight rows in a round. Thread (3, 0)
// ends up with those columns' sums for the tile, and a second pass adds up the 16 tiles.
#pragma once

#include "kernels/common/launch.cuh"
#include "kernels/reduce/column_loads.cuh"

namespace cudacourse::kernels::reduce {

// At each level, the upper half of the remaining threads along y hands its totals to the lower
// half. Those with y = 0 have the result.
template <class Op, class Value, size_t kWidth>
__device__ void reduce_along_y(std::array<Value, kWidth>& totals, const Op& op) {
  auto* column = dynamic_shared<std::array<Value, kWidth>>() + threadIdx.x;
  for (unsigned half = blockDim.y / 2; half > 0; half /= 2) {
    if (threadIdx.y >= half && threadIdx.y < 2 * half) column[threadIdx.y * blockDim.x] = totals;
    __syncthreads();
    if (threadIdx.y >= half) continue;
#pragma unroll
    for (int j = 0; j < kWidth; ++j) {
      totals[j] = op(totals[j], column[(threadIdx.y + half) * blockDim.x][j]);
    }
  }
}

template <class Op, int kWidth>
__global__ void __launch_bounds__(kColumnThreads,
                                  kWidth == 1 ? 0 : resident_blocks(3, kColumnThreads))
    reduce_columns(const __grid_constant__ ReducePass pass, ColumnPlan plan, Op op) {
  // A round loads kDepth elements of each line, and at most 128 bytes in all.
  constexpr int kBytes =
      Op::kInputs * kWidth * (kWidth == 1 ? sizeof(typename Op::Element) : sizeof(float));
  constexpr int kDepth = round_down_bits(128 / kBytes, kColumnDepth);
  await_earlier_kernels();
  const Assignment own = plan.assign(pass, blockIdx.x, blockDim.x, threadIdx.x, kWidth);
  const auto at = pass.locate(own.line, own.tile);
  const auto& steps = pass.lines.strides[0];
  const int length = own.length(pass);
  const int gap = blockDim.y;  // a power of two

  std::array<typename Op::Value, kWidth> totals;
  totals.fill(Op::identity());
  for (int first = threadIdx.y; first < length; first += kDepth * gap) {
    // How many of this thread's elements are left: ceil_div(length - first, gap).
    const int count = ((length - first - 1) >> (__ffs(gap) - 1)) + 1;
    auto batches = [&] {
      if constexpr (kWidth == 1) {
        return load_batches<Op, kDepth, 1>(pass, {at}, {count}, first, gap);
      } else {
        return load_quads<Op, kDepth>(pass, at, count, first, gap, plan.aligned);
      }
    }();
    with_count<kDepth>(count, [&](int elements) {
#pragma unroll
      for (int j = 0; j < kWidth; ++j) {
        const auto index = [&](int k) {
          return pass.index(at, first + k * gap) + j * steps[ReducePass::kIndex];
        };
        batches[j].count = elements;
        totals[j] = op(totals[j], op.of(batches[j], index));
      }
    });
  }
  reduce_along_y(totals, op);
  if (length == 0 || threadIdx.y > 0) return;
#pragma unroll
  for (int j = 0; j < kWidth; ++j) {
    if (j >= own.overlap)
      pass.store<Types>(at[ReducePass::kOut] + j * steps[ReducePass::kOut], op, totals[j]);
  }
}

// For lines of at most kLongest elements. A thread reduces kQuad whole lines, 256 apart, by itself.
template <class Op, int kLongest>
__global__ void __launch_bounds__(kColumnThreads)
    reduce_brief_lines(const __grid_constant__ ReducePass pass, bool is_small_matrix, Op op) {
  std::array<ReducePass::Offsets, kQuad> starts;
  std::array<int, kQuad> counts;
#pragma unroll
  for (int j = 0; j < kQuad; ++j) {
    const int64_t line = brief_line(blockIdx.x, threadIdx.x, j);
    starts[j] = pass.lines.locate(line, is_small_matrix).offsets;
    counts[j] = line < pass.lines.count ? pass.length : 0;
  }
  auto batches = load_batches<Op, kLongest>(pass, starts, counts, 0, 1);
  with_count<kLongest>(pass.length, [&](int length) {
#pragma unroll
    for (int j = 0; j < kQuad; ++j) {
      if (counts[j] == 0) return;
      batches[j].count = length;
      const auto index = [&](int k) { return pass.index(starts[j], k); };
      pass.store<Types>(starts[j][ReducePass::kOut], op, op.of(batches[j], index));
    }
  });
}

}  // namespace cudacourse::kernels::reduce
