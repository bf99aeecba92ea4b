// Reduces lines of any stride and dtype, such as the columns of a matrix.
//
// Threads along x take neighbouring lines, so that a warp's loads coalesce. Threads along y share
// one tile of those lines, and fold their totals through shared memory. The fewer the lines, the
// narrower and taller the block. Loads are one element wide, so it takes 16 in flight for each
// thread to reach read bandwidth. Where lines are too brief for that, a thread takes several.
#pragma once

#include "kernels/common/launch.cuh"
#include "kernels/common/types.cuh"
#include "kernels/reduce/reduce.h"
#include "knob.h"

namespace cudacourse::kernels {

struct ColumnTuning {
  static constexpr int kThreads = 256;
  static constexpr int kRound = 16;  // elements in flight for each thread
  static constexpr int kBrief = 4;   // the length up to which a thread takes that many lines
  static constexpr int kNarrowest = 32;
  static constexpr int kThreadsWanted = 1 << 20;
  static constexpr int kShortestShare = 32;  // elements of each thread, where there are tiles
  static constexpr int kUsualShare = 128;
  static constexpr int kLongestShare = 1024;
};

struct ColumnShape {
  dim3 block;
  int64_t tile_length;
};

// Whether the elements of a line lie closer together than the lines do.
inline bool runs_along_lines(const ReducePass& pass) {
  const auto wider = [](const ReducePass::Offsets& strides) {
    return std::max(strides[ReducePass::kIn], strides[ReducePass::kOther]);
  };
  const int64_t stride = wider(pass.strides);
  return stride == 1 || pass.lines.count == 1 || stride < wider(pass.lines.strides[0]);
}

inline ColumnShape column_shape(const ReducePass& pass) {
  using Tuning = ColumnTuning;
  const int64_t lines = pass.lines.count;
  const int64_t rounds = ceil_div(pass.length, Tuning::kRound);
  if (runs_along_lines(pass)) {
    // The number of lines has no say, so that a line gives the same bits in any batch.
    const unsigned height = round_up_bits(rounds, Tuning::kThreads);
    return {{Tuning::kThreads / height, height}, least(pass.length, height * Tuning::kUsualShare)};
  }

  // A block that spans all the lines reads memory without gaps.
  const int narrowest =
      lines <= Tuning::kThreads / 2 ? lines : knob("NARROWEST", Tuning::kNarrowest);
  const int64_t split = std::clamp(knob("WANTED", Tuning::kThreadsWanted) / lines,
                                   ceil_div(pass.length, Tuning::kLongestShare), rounds);
  const unsigned height = round_down_bits(split, Tuning::kThreads / narrowest);
  const dim3 block(least(lines, Tuning::kThreads / height), height);
  if (pass.length <= height * Tuning::kUsualShare) return {block, pass.length};
  const int64_t share = std::max<int64_t>(ceil_div(pass.length, split), Tuning::kShortestShare);
  return {block, least(pass.length, height * round_up(share, Tuning::kRound))};
}

// Calls `f.operator()<T>()` with the type that the pass reads.
template <class Op, class F>
__device__ void with_stored_type(const ReducePass& pass, F f) {
  if constexpr (kMerges<Op>) {
    f.template operator()<typename Op::Element>();
  } else {
    Types::all(pass.in_dtype, [&]<class T>() {
      if constexpr (Op::kConverts || std::is_same_v<Acc<T>, typename Op::Element>) {
        f.template operator()<T>();
      }
    });
  }
}

// A batch from each of a thread's lines: `counts` elements, from `first` on and `gap` apart. The
// dtype is looked at once for all of them, so their loads are in flight together.
template <class Op, int kDepth, size_t kLines>
__device__ auto load_batches(const ReducePass& pass,
                             const std::array<ReducePass::Offsets, kLines>& starts,
                             const std::array<int, kLines>& counts, int first, int gap) {
  using Element = typename Op::Element;
  std::array<Few<Element, kDepth, Op::kInputs>, kLines> batches;
  const auto each = [](auto visit) {
#pragma unroll
    for (int i = 0; i < kLines * Op::kInputs; ++i) {
#pragma unroll
      for (int k = 0; k < kDepth; ++k) visit(i / Op::kInputs, i % Op::kInputs, k);
    }
  };
  with_stored_type<Op>(pass, [&]<class T>() {
    T stored[kLines][Op::kInputs][kDepth]{};
    const T* address = nullptr;
    each([&](int j, int n, int k) {
      address = k == 0 ? static_cast<const T*>(pass.in[n]) + starts[j][n] + first * pass.strides[n]
                       : address + gap * pass.strides[n];
      if (k < counts[j]) stored[j][n][k] = *address;
    });
    each([&](int j, int n, int k) {
      if constexpr (kMerges<Op>) {
        batches[j].values[n][k] = stored[j][n][k];
      } else {
        batches[j].values[n][k] = cast<Element>(stored[j][n][k]);
      }
    });
  });
  return batches;
}

// At each level, the upper half of the remaining threads along y hands its totals to the lower
// half. Those with y = 0 have the result.
template <class Op>
__device__ typename Op::Value fold_height(typename Op::Value total, const Op& op) {
  auto* column = dynamic_shared<typename Op::Value>() + threadIdx.x;
  for (unsigned half = blockDim.y / 2; half > 0; half /= 2) {
    if (threadIdx.y >= half && threadIdx.y < 2 * half) column[threadIdx.y * blockDim.x] = total;
    __syncthreads();
    if (threadIdx.y < half) total = op(total, column[(threadIdx.y + half) * blockDim.x]);
  }
  return total;
}

template <class Op>
__global__ void __launch_bounds__(ColumnTuning::kThreads)
    reduce_columns(const __grid_constant__ ReducePass pass, Divider blocks_across, Op op) {
  constexpr int kBytes = sizeof(typename Op::Element) * Op::kInputs;
  constexpr int kDepth = least(ColumnTuning::kRound, 128 / kBytes);
  await_earlier_kernels();
  int64_t tile = blockIdx.x;
  const int64_t line = blocks_across.peel(tile) * blockDim.x + threadIdx.x;
  const auto at = pass.locate(line, tile);
  const int length = line < pass.lines.count ? pass.length_of(tile) : 0;
  const int gap = blockDim.y;

  auto total = Op::identity();
  for (int first = threadIdx.y; first < length; first += kDepth * gap) {
    const int count = ((length - first - 1) >> (__ffs(gap) - 1)) + 1;
    auto [batch] = load_batches<Op, kDepth, 1>(pass, {at}, {count}, first, gap);
    const auto index = [&](int k) {
      return at[ReducePass::kIndex] + (first + k * gap) * pass.strides[ReducePass::kIndex];
    };
    if (count >= kDepth) {
      total = op(total, op.of(batch, index));
    } else {
      batch.count = count;
      total = op(total, op.of(batch, index));
    }
  }
  total = fold_height(total, op);
  if (length > 0 && threadIdx.y == 0) pass.store<Types>(at[ReducePass::kOut], op, total);
}

template <class Op>
__global__ void __launch_bounds__(ColumnTuning::kThreads)
    reduce_brief_lines(const __grid_constant__ ReducePass pass, Op op) {
  constexpr int kLines = ColumnTuning::kBrief;
  std::array<ReducePass::Offsets, kLines> starts;
  std::array<int, kLines> counts;
#pragma unroll
  for (int j = 0; j < kLines; ++j) {
    const int64_t line = (int64_t{blockIdx.x} * kLines + j) * ColumnTuning::kThreads + threadIdx.x;
    starts[j] = pass.lines.offsets(line);
    counts[j] = line < pass.lines.count ? pass.length : 0;
  }
  auto batches = load_batches<Op, ColumnTuning::kBrief>(pass, starts, counts, 0, 1);
#pragma unroll
  for (int j = 0; j < kLines; ++j) {
    if (counts[j] == 0) return;
    batches[j].count = pass.length;
    const auto index = [&](int k) {
      return starts[j][ReducePass::kIndex] + k * pass.strides[ReducePass::kIndex];
    };
    pass.store<Types>(starts[j][ReducePass::kOut], op, op.of(batches[j], index));
  }
}

template <class Op>
cudaError_t launch_columns(const ReducePass& pass, const Op& op, cudaStream_t stream) {
  const dim3 block = column_shape(pass).block;
  const int64_t across = ceil_div(pass.lines.count, block.x);
  const Grid grid{across * pass.tiles(), block, block.x * block.y * sizeof(typename Op::Value),
                  /*starts_early=*/pass.merges && knob("EARLY", 1)};
  return launch(reduce_columns<Op>, grid, stream, pass, Divider(across), op);
}

template <class Op>
cudaError_t launch_brief_lines(const ReducePass& pass, const Op& op, cudaStream_t stream) {
  const int64_t blocks = ceil_div(pass.lines.count, ColumnTuning::kBrief * ColumnTuning::kThreads);
  return launch(reduce_brief_lines<Op>, {blocks, ColumnTuning::kThreads}, stream, pass, op);
}

}  // namespace cudacourse::kernels
