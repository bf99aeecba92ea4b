// Reduces rows: lines whose elements are adjacent in memory.
//
// A group of 1 to 512 threads takes one tile of one row. In each round a thread loads 64 bytes and
// reduces them as one batch. At the end the group combines its threads' totals as a tree. The sizes
// of the group and the tile follow from the row's length and dtype, and batches count from the
// row's first element. So a row gives the same bits among any other rows, and at any address. The
// limit is read bandwidth, which the loads of a round reach by being in flight together.
//
// For example, to sum rows of 1,000 floats, a group is one warp, and a block of 128 threads takes
// four rows. Thread 33 of block 0 is the second of the group for row 1. It adds up elements 16 to
// 31 in its first round, and 528 to 543 in its second. Thread 32 ends up with the row's sum.
#pragma once

#include "kernels/common/block.cuh"
#include "kernels/common/launch.cuh"
#include "kernels/reduce/plan.h"
#include "kernels/reduce/row_tile.cuh"

namespace cudacourse::kernels::reduce {

// One batch: kPacks packs of each input, from pack `first` of the tile on.
template <int kPacks, class T, size_t kInputs>
__device__ auto load_round(const std::array<RowTile<T>, kInputs>& tiles, unsigned first) {
  typename RowTile<T>::template Words<kPacks> words[kInputs];
#pragma unroll
  for (int n = 0; n < kInputs; ++n) words[n] = tiles[n].template start<kPacks>(first);

  RegisterBatch<RowElement<T>, kPacks * kPackSize<T>, kInputs> batch;
#pragma unroll
  for (int n = 0; n < kInputs; ++n) {
    tiles[n].template finish<kPacks>(words[n], first);
#pragma unroll
    for (int i = 0; i < kPacks * kPackSize<T>; ++i) {
      batch.values[n][i] = unpack<T>(words[n][i / kPackSize<T>], i % kPackSize<T>);
    }
  }
  return batch;
}

// With kIsShort, each thread takes a whole row, in smaller rounds. Instructions are the limit then.
template <class T, class Op, bool kIsShort>
__global__ void __launch_bounds__(kMostRowThreads)
    reduce_rows(const __grid_constant__ ReducePass pass, const __grid_constant__ RowPlan plan,
                Op op) {
  constexpr int kPacks = (kIsShort ? kShortRowPacks : kRowPacks) / Op::kInputs;
  constexpr int kBatch = kPacks * kPackSize<T>;
  // A plain sum does too little for each element to gain from a path for short batches.
  constexpr bool kSkipsUpperHalf = kIsShort || !std::is_arithmetic_v<typename Op::Value>;
  await_earlier_kernels();
  const int group = kIsShort ? 1 : 1 << plan.group_bits;
  const int thread = threadIdx.x & (group - 1);
  const Assignment own = kIsShort ? Assignment{global_thread(), 0} : plan.assign(global_thread());
  const auto at = pass.locate(own.line, own.tile);
  unsigned length = own.length(pass);
  const bool exists = length > 0;
  if (exists && !op.wants(pass.in[1], at[ReducePass::kOther])) length = 0;
  const auto tiles = [&]<size_t... n>(std::index_sequence<n...>) {
    return std::array{RowTile<T>(pass.in[n].data, plan.extents[n], at[n], length)...};
  }(std::make_index_sequence<Op::kInputs>{});

  auto total = Op::identity();
#pragma unroll 1
  for (unsigned first = thread * kBatch; first < length; first += group * kBatch) {
    auto batch = load_round<kPacks>(tiles, first / kPackSize<T>);
    with_count<kBatch, kSkipsUpperHalf>(length - first, [&](int count) {
      batch.count = count;
      total = op(total, op.of(batch, [&](unsigned k) { return pass.index(at, first + k); }));
    });
  }
  if (!kIsShort) total = block_reduce(total, op, group);
  if (exists && thread == 0) pass.store<Types>(at[ReducePass::kOut], op, total);
}

}  // namespace cudacourse::kernels::reduce
