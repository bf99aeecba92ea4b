// Reduces lines whose elements are adjacent in memory.
//
// A group of 1 to 512 threads takes one tile of one row. In each round a thread loads 64 bytes and
// folds them as one batch; then the group folds its threads as a tree. The group and tile sizes
// follow from the row's length and dtype, and batches count from its first element. So a row gives
// the same bits in any batch and at any address. The limit is read bandwidth, which the loads of a
// round reach by being in flight together.
#pragma once

#include "kernels/common/block.cuh"
#include "kernels/common/launch.cuh"
#include "kernels/reduce/reduce.h"
#include "kernels/reduce/row_tile.cuh"

namespace cudacourse::kernels::reduce {

// All but kFewestThreads are part of the order of the arithmetic. Lengths are in packs.
template <class Op>
struct RowTuning {
  static constexpr int kFewestThreads = 128;
  static constexpr int kMostThreads = 512;
  static constexpr int kRound = 4;  // for each thread, over all inputs

  // A group of up to kSmallGroup gives each thread one round, and a larger one a share of several.
  // A Value of several fields is dear to fold across threads, so it gets fewer of them.
  static constexpr bool kDear = sizeof(typename Op::Value) >= 16;
  static constexpr int kSmallGroup = kDear ? 8 : kWarpSize;
  static constexpr int kShareInWarp = kDear ? 32 : 8;
  static constexpr int kShare = kDear ? 16 : 8;

  static constexpr int kLongestWhole = 24576;  // one block reads this as soon as two launches do
  static constexpr int kShortestTile = 256 * kShare;
  static constexpr int kLongestTile = 8192;
  static constexpr int kTilesWanted = 2048;  // enough for one row to fill a large GPU

  static int64_t tile_length(const ReducePass& pass) {
    const int64_t pack = kPackBytes / size_of(pass.in_dtype);
    const int64_t packs = ceil_div(pass.length, pack);
    if (packs <= kLongestWhole) return pass.length;
    return pack * std::max(round_up_bits(packs / kTilesWanted, kLongestTile), kShortestTile);
  }

  static unsigned group(int64_t packs) {
    const int share = packs <= kWarpSize * kShareInWarp ? kShareInWarp : kShare;
    const int most = packs <= kLongestTile ? kMostThreads / 2 : kMostThreads;
    return std::max(round_up_bits(ceil_div(packs, kRound), kSmallGroup),
                    round_up_bits(ceil_div(packs, share), most));
  }
};

template <int kPacks, class T, size_t kInputs>
__device__ auto load_round(const std::array<RowTile<T>, kInputs>& tiles, unsigned first) {
  typename RowTile<T>::template Words<kPacks> words[kInputs];
#pragma unroll
  for (int n = 0; n < kInputs; ++n) words[n] = tiles[n].template start<kPacks>(first);

  Few<RowElement<T>, kPacks * kPackSize<T>, kInputs> batch;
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

struct RowPlan {
  Divider tiles;
  int group_bits;
  std::array<int64_t, 2> extents;
};

template <class T, class Op>
__global__ void __launch_bounds__(RowTuning<Op>::kMostThreads)
    reduce_rows(const __grid_constant__ ReducePass pass, const __grid_constant__ RowPlan plan,
                Op op) {
  constexpr int kPacks = RowTuning<Op>::kRound / Op::kInputs;
  constexpr int kBatch = kPacks * kPackSize<T>;
  // A plain sum does too little for each element to gain from skipping any.
  constexpr bool kSkipsUpperHalf = !std::is_arithmetic_v<typename Op::Value>;
  await_earlier_kernels();
  const int group = 1 << plan.group_bits;
  const int thread = threadIdx.x & (group - 1);
  int64_t line = global_thread() >> plan.group_bits;
  const int64_t tile = plan.tiles.divmod(line);
  const auto at = pass.locate(line, tile);
  const unsigned length = line < pass.lines.count ? pass.length_of(tile) : 0;
  const auto tiles = [&]<size_t... n>(std::index_sequence<n...>) {
    return std::array{RowTile<T>(pass.in[n], plan.extents[n], at[n], length)...};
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
  total = block_reduce(total, op, group);
  if (length > 0 && thread == 0) pass.store<Types>(at[ReducePass::kOut], op, total);
}

template <class T, class Op>
cudaError_t launch_rows(const ReducePass& pass, const Op& op, cudaStream_t stream) {
  using Tuning = RowTuning<Op>;
  const unsigned group = Tuning::group(ceil_div(pass.tile_length, kPackSize<T>) * Op::kInputs);
  const unsigned threads = std::max<unsigned>(group, Tuning::kFewestThreads);
  RowPlan plan{Divider(pass.tiles()), std::countr_zero(group), {}};
  for (int n = 0; n < Op::kInputs; ++n) plan.extents[n] = pass.lines.extent(n) + pass.length - 1;
  const int64_t blocks = ceil_div(pass.lines.count * pass.tiles() * group, threads);
  return launch(reduce_rows<T, Op>, {blocks, threads}, stream, pass, plan, op);
}

}  // namespace cudacourse::kernels::reduce
