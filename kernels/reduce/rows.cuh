// Reduces lines whose elements are adjacent in memory.
//
// A group of 1 to 256 threads takes one tile of one row. In each round a thread loads a few packs,
// a group apart, and folds them as one batch; then the group folds its threads as a tree. The group
// and tile sizes follow from the row's length and dtype, and a pack is 16 bytes of the row counted
// from its first element, wherever that lies. So a row gives the same bits in any batch and at any
// address. The limit is read bandwidth, which the loads of a round reach by being in flight
// together.
#pragma once

#include "kernels/common/block.cuh"
#include "kernels/common/launch.cuh"
#include "kernels/common/opaque.cuh"
#include "kernels/common/pack.cuh"
#include "kernels/common/types.cuh"
#include "kernels/reduce/reduce.h"
#include "knob.h"

namespace cudacourse::kernels {

// All of these are part of the order of the arithmetic. Lengths are in packs.
struct RowTuning {
  static constexpr int kThreads = 256;
  static constexpr int kRound = 4;   // for each thread, over all inputs
  static constexpr int kShare = 16;  // for each thread of a group that is larger than a warp
  static constexpr int kShortestTile = 2048;
  static constexpr int kLongestTile = 8192;
  static constexpr int kTilesWanted = 2048;  // enough for one row to fill a large GPU
};

inline int64_t row_tile_length(const ReducePass& pass) {
  const int64_t pack = kPackBytes / size_of(pass.in_dtype);
  const int64_t packs = ceil_div(pass.length, pack);
  if (packs <= RowTuning::kLongestTile) return pass.length;
  return pack * std::max(round_up_bits(packs / RowTuning::kTilesWanted,
                                       knob("LONGEST", RowTuning::kLongestTile)),
                         knob("SHORTEST", RowTuning::kShortestTile));
}

// Narrow integers stay in 32 bits within a batch.
template <class T>
using RowElement = std::conditional_t<!kIsFloat<T> && sizeof(T) <= 2, int, Acc<T>>;

// One input's tile. A fetch may run on past the tile, but not past the tensor's `extent`.
template <class T, bool kAligned>
class RowTile {
 public:
  static constexpr int kSize = kPackSize<T>;

  __device__ RowTile(const void* tensor, int64_t extent, int64_t offset, int length)
      : data_(opaque(static_cast<const T*>(tensor) + offset)),
        length_(length),
        fetchable_(least(length, extent - offset - (kAligned ? kSize : 2 * kSize) + 1)) {}

  __device__ void start(Fetch<T, kAligned>& fetch, int at) const {
    if (at < fetchable_) fetch.start(data_ + at);
  }

  __device__ bool ends_the_tensor() const { return fetchable_ < length_; }

  __device__ void mend(Fetch<T, kAligned>& fetch, int at) const {
    if (at >= fetchable_ && at < length_) fetch.read_exactly(data_ + at, min(kSize, length_ - at));
  }

 private:
  const T* data_;
  int length_;
  int fetchable_;
};

// The packs at `first`, `first + gap` and so on.
template <int kPacks, class T, bool kAligned, size_t kInputs>
__device__ auto load_round(const std::array<RowTile<T, kAligned>, kInputs>& tiles, int first,
                           int gap) {
  Fetch<T, kAligned> fetches[kInputs][kPacks];
  const auto each = [](auto visit) {
#pragma unroll
    for (int i = 0; i < kInputs * kPacks; ++i) visit(i / kPacks, i % kPacks);
  };
  each([&](int n, int k) { tiles[n].start(fetches[n][k], first + k * gap); });
  if (tiles.front().ends_the_tensor() || tiles.back().ends_the_tensor()) {
    each([&](int n, int k) { tiles[n].mend(fetches[n][k], first + k * gap); });
  }
  Few<RowElement<T>, kPacks * kPackSize<T>, kInputs> batch;
  each([&](int n, int k) {
    const Pack<T> pack = fetches[n][k].get();
#pragma unroll
    for (int i = 0; i < kPackSize<T>; ++i) {
      batch.values[n][k * kPackSize<T> + i] = cast<RowElement<T>>(pack[i]);
    }
  });
  return batch;
}

struct RowPlan {
  Divider tiles;
  int group_bits;
  std::array<int64_t, 2> extents;
};

template <class T, bool kAligned, class Op>
__global__ void __launch_bounds__(RowTuning::kThreads)
    reduce_rows(const __grid_constant__ ReducePass pass, const __grid_constant__ RowPlan plan,
                Op op) {
  constexpr int kSize = kPackSize<T>;
  constexpr int kPacks = RowTuning::kRound / Op::kInputs;
  await_earlier_kernels();
  const int group = 1 << plan.group_bits;
  const int thread = threadIdx.x & (group - 1);
  int64_t line = global_thread() >> plan.group_bits;
  const int64_t tile = plan.tiles.peel(line);
  const auto at = pass.locate(line, tile);
  const int length = line < pass.lines.count ? pass.length_of(tile) : 0;
  const auto tiles = [&]<size_t... n>(std::index_sequence<n...>) {
    return std::array{RowTile<T, kAligned>(pass.in[n], plan.extents[n], at[n], length)...};
  }(std::make_index_sequence<Op::kInputs>{});

  const int gap = group * kSize;
  auto total = Op::identity();
  for (int first = thread * kSize; first < length; first += kPacks * gap) {
    auto batch = load_round<kPacks>(tiles, first, gap);
    const auto index = [&](unsigned k) {
      const unsigned column = first + k / kSize * gap + k % kSize;
      return at[ReducePass::kIndex] + column * pass.strides[ReducePass::kIndex];
    };
    const int left = length - first;
    if (left >= (kPacks - 1) * gap + kSize) {
      total = op(total, op.of(batch, index));
    } else {
      batch.count = left / kSize >> plan.group_bits;
      batch.count = batch.count * kSize + min(left & (gap - 1), kSize);
      total = op(total, op.of(batch, index));
    }
  }
  total = block_reduce(total, op, group);
  if (length > 0 && thread == 0) pass.store<Types>(at[ReducePass::kOut], op, total);
}

template <class T, class Op>
cudaError_t launch_rows(const ReducePass& pass, const Op& op, cudaStream_t stream) {
  // Folding threads costs more than folding rounds, so a group outgrows a warp reluctantly.
  const int64_t packs = ceil_div(pass.tile_length, kPackSize<T>) * Op::kInputs;
  const unsigned group = std::max(
      round_up_bits(ceil_div(packs, knob("ROUND", RowTuning::kRound)), kWarpSize),
      round_up_bits(ceil_div(packs, knob("SHARE", RowTuning::kShare)), RowTuning::kThreads));
  RowPlan plan{Divider(pass.tiles()), std::countr_zero(group), {}};
  bool aligned = !knob("UNALIGNED", 0);
  for (int n = 0; n < Op::kInputs; ++n) {
    plan.extents[n] = pass.lines.extent(n) + pass.length - 1;
    aligned &= misalignment(pass.in[n]) == 0 && pass.lines.strides_divide(n, kPackSize<T>);
  }
  // Only floats have a kernel of their own for aligned rows. It gives the same bits.
  return launch(
      aligned ? reduce_rows<T, kIsFloat<T>, Op> : reduce_rows<T, false, Op>,
      {ceil_div(pass.lines.count * pass.tiles() * group, RowTuning::kThreads), RowTuning::kThreads},
      stream, pass, plan, op);
}

}  // namespace cudacourse::kernels
