// Reduces lines of any stride and dtype, such as the columns of a matrix.
//
// Threads along x take neighbouring lines, so that a warp's loads coalesce. Threads along y share
// one tile of those lines, and fold their totals through shared memory. The fewer the lines, the
// narrower and taller the block. It takes about 64 bytes in flight for each thread to reach read
// bandwidth, so a thread takes four lines where they lie side by side, or are very brief.
#pragma once

#include "kernels/common/launch.cuh"
#include "kernels/reduce/column_loads.cuh"

namespace cudacourse::kernels::reduce {

// At each level, the upper half of the remaining threads along y hands its totals to the lower
// half. Those with y = 0 have the result.
template <class Op, class Value, size_t kWidth>
__device__ void reduce_height(std::array<Value, kWidth>& totals, const Op& op) {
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
__global__ void __launch_bounds__(ColumnTuning::kThreads)
    reduce_columns(const __grid_constant__ ReducePass pass, Divider blocks_across, bool aligned,
                   Op op) {
  constexpr int kBytes = sizeof(typename Op::Element) * Op::kInputs * kWidth;
  constexpr int kDepth = round_down_bits(128 / kBytes, ColumnTuning::kRound);
  await_earlier_kernels();
  int64_t tile = blockIdx.x;
  const int64_t line = (blocks_across.divmod(tile) * blockDim.x + threadIdx.x) * kWidth;
  // A last quad that would be ragged overlaps the one before.
  const int overlap = line + kWidth - least(line + kWidth, pass.lines.count);
  const auto at = pass.locate(line - overlap, tile);
  const auto& steps = pass.lines.strides[0];
  const int length = line < pass.lines.count ? pass.length_of(tile) : 0;
  const int gap = blockDim.y;

  std::array<typename Op::Value, kWidth> totals;
  totals.fill(Op::identity());
  for (int first = threadIdx.y; first < length; first += kDepth * gap) {
    const int count = ((length - first - 1) >> (__ffs(gap) - 1)) + 1;
    auto batches = [&] {
      if constexpr (kWidth == 1) {
        return load_batches<Op, kDepth, 1>(pass, {at}, {count}, first, gap);
      } else {
        return load_quads<Op, kDepth>(pass, at, count, first, gap, aligned);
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
  reduce_height(totals, op);
  if (length == 0 || threadIdx.y > 0) return;
#pragma unroll
  for (int j = 0; j < kWidth; ++j) {
    if (j >= overlap)
      pass.store<Types>(at[ReducePass::kOut] + j * steps[ReducePass::kOut], op, totals[j]);
  }
}

template <class Op>
__global__ void __launch_bounds__(ColumnTuning::kThreads)
    reduce_brief_lines(const __grid_constant__ ReducePass pass, Op op) {
  constexpr int kLines = ColumnTuning::kQuad;
  std::array<ReducePass::Offsets, kLines> starts;
  std::array<int, kLines> counts;
#pragma unroll
  for (int j = 0; j < kLines; ++j) {
    const int64_t line = (int64_t{blockIdx.x} * kLines + j) * ColumnTuning::kThreads + threadIdx.x;
    starts[j] = pass.lines.offsets(line);
    counts[j] = line < pass.lines.count ? pass.length : 0;
  }
  auto batches = load_batches<Op, ColumnTuning::kBrief>(pass, starts, counts, 0, 1);
  with_count<ColumnTuning::kBrief>(pass.length, [&](int length) {
#pragma unroll
    for (int j = 0; j < kLines; ++j) {
      if (counts[j] == 0) return;
      batches[j].count = length;
      const auto index = [&](int k) { return pass.index(starts[j], k); };
      pass.store<Types>(starts[j][ReducePass::kOut], op, op.of(batches[j], index));
    }
  });
}

template <class Op>
cudaError_t launch_columns(const ReducePass& pass, const Op& op, cudaStream_t stream) {
  const ColumnShape shape = column_shape<Op>(pass);
  const int64_t across = ceil_div(pass.lines.count, shape.block.x * shape.width);
  const Grid grid{across * pass.tiles(), shape.block,
                  shape.block.x * shape.block.y * shape.width * sizeof(typename Op::Value),
                  /*is_dependent=*/pass.merges};
  auto* kernel = reduce_columns<Op, 1>;
  if constexpr (std::is_same_v<typename Op::Element, float> && !kMerges<Op>) {
    if (shape.width > 1) kernel = reduce_columns<Op, ColumnTuning::kQuad>;
  }
  const bool aligned = shape.width > 1 && are_quads_aligned(pass, Op::kInputs);
  return launch(kernel, grid, stream, pass, Divider(across), aligned, op);
}

template <class Op>
cudaError_t launch_brief_lines(const ReducePass& pass, const Op& op, cudaStream_t stream) {
  const int64_t blocks = ceil_div(pass.lines.count, ColumnTuning::kQuad * ColumnTuning::kThreads);
  return launch(reduce_brief_lines<Op>, {blocks, ColumnTuning::kThreads}, stream, pass, op);
}

}  // namespace cudacourse::kernels::reduce
