// Picks the block and the tile for the kernels of columns.cuh.
#pragma once

#include <vector_types.h>

#include "kernels/reduce/reduce.h"

namespace cudacourse::kernels::reduce {

// All of these are part of the order of the arithmetic. A share is in elements for each thread.
struct ColumnTuning {
  static constexpr int kThreads = 256;
  static constexpr int kRound = 16;  // the most elements of a line that a thread has in flight
  static constexpr int kQuad = 4;    // lines of a thread that takes several
  static constexpr int kBrief = 4;   // the length up to which every thread does
  static constexpr int kFewestForQuads = 32;  // lines side by side
  static constexpr int kNarrowest = 32;       // threads along x, if there are lines for them
  static constexpr int kNarrowestMerge = 4;
  static constexpr int kThreadsWanted = 1 << 19;
  static constexpr int kShortestShare = 32;  // where there are several tiles
  static constexpr int kUsualShare = 128;
  static constexpr int kLongestShare = 1024;
};

struct ColumnShape {
  dim3 block;
  int64_t tile_length;
  int width = 1;  // the lines of each thread
};

// Whether the elements of a line lie closer together than the lines do.
inline bool runs_along_lines(const ReducePass& pass) {
  const auto wider = [](const ReducePass::Offsets& strides) {
    return std::max(strides[ReducePass::kIn], strides[ReducePass::kOther]);
  };
  const int64_t stride = wider(pass.strides);
  return stride == 1 || pass.lines.count == 1 || stride < wider(pass.lines.strides[0]);
}

// Whether the pass reads floats that lie side by side in long runs.
template <class Op>
bool has_quads(const ReducePass& pass) {
  const Layout<4>& lines = pass.lines;
  const bool floats = std::is_same_v<typename Op::Element, float> && !pass.merges &&
                      is_float(pass.in_dtype) && pass.in_dtype != DType::kFloat64;
  return floats && lines.strides[0][ReducePass::kIn] == 1 &&
         lines.strides[0][Op::kInputs - 1] == 1 &&
         lines.row_length() >= ColumnTuning::kFewestForQuads &&
         (lines.rank == 1 || lines.row_length() % ColumnTuning::kQuad == 0);
}

template <class Op>
ColumnShape column_shape(const ReducePass& pass) {
  using Tuning = ColumnTuning;
  const int64_t length = pass.length;
  // A merge reads little, from L2. What matters there is that no thread has far to go.
  const int64_t rounds = ceil_div(length, pass.merges ? Tuning::kRound / 2 : Tuning::kRound);
  if (runs_along_lines(pass)) {
    // The number of lines has no say, so that a line gives the same bits in any batch.
    const unsigned height = round_up_bits(rounds, Tuning::kThreads);
    return {{Tuning::kThreads / height, height}, least(length, height * Tuning::kUsualShare)};
  }

  const int width = has_quads<Op>(pass) ? Tuning::kQuad : 1;
  const int64_t across = ceil_div(pass.lines.count, width);
  // A block that spans all the lines reads memory without gaps.
  int narrowest = across <= 2 * Tuning::kNarrowest ? across : Tuning::kNarrowest;
  if (pass.merges) narrowest = least(across, Tuning::kNarrowestMerge);
  const int64_t threads_per_line =
      std::clamp(Tuning::kThreadsWanted / across, ceil_div(length, Tuning::kLongestShare), rounds);
  const unsigned height = round_down_bits(threads_per_line, Tuning::kThreads / narrowest);
  const dim3 block(least(across, Tuning::kThreads / height), height);
  if (length * width <= height * Tuning::kUsualShare) return {block, length, width};
  const int64_t share =
      std::max<int64_t>(ceil_div(length, threads_per_line), Tuning::kShortestShare);
  return {block, least(length, height * round_up(share, Tuning::kRound)), width};
}

}  // namespace cudacourse::kernels::reduce
